//go:build !linux

package score

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/sandcheck/sandcheck/internal/score/guest"
)

var errNotLinux = errors.New("payloads are scored only on Linux")

func (*bench) runInLab(context.Context, *guest.Files, []byte, time.Duration) (*guest.Result, error) {
	return nil, errNotLinux
}

func labIdentity() string { return "" }

func lock(context.Context, *os.File) error { return errNotLinux }
