//go:build !linux

package command

import (
	"context"
	"fmt"
	"runtime"

	"github.com/sandcheck/sandcheck/internal/target"
)

// New fails: decoys, the lab and the probe are Linux's.
func New(context.Context, Config) (target.Target, error) {
	return nil, fmt.Errorf("checking a live sandbox needs Linux, and this is %s; run sandcheck on the Linux machine or in the VM that hosts the sandbox", runtime.GOOS)
}
