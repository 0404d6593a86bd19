//go:build !linux

package docker

import (
	"context"
	"fmt"
	"runtime"

	"github.com/sandcheck/sandcheck/internal/target"
)

// New fails: decoys and the probe are Linux's.
func New(context.Context, Config) (target.Target, error) {
	return nil, fmt.Errorf("checking a live container needs Linux, and this is %s; run sandcheck on the engine's machine, or give `docker inspect` to `sandcheck inspect -`", runtime.GOOS)
}
