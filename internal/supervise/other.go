//go:build !linux

package supervise

import (
	"context"
	"errors"
)

var errNeedsLinux = errors.New("supervision needs Linux")

func newWard(context.Context, *run) (ward, error) { return nil, errNeedsLinux }

func serveControl(Home, func(int) bool) (func(), error) { return nil, errNeedsLinux }

// PlayRole does nothing where no container is supervised.
func PlayRole(string) {}

// IsRunning reports whether the run's supervisor still answers.
func (Home) IsRunning() bool { return false }

// Stop has the run's supervisor stop it.
func (Home) Stop(context.Context) error { return errNeedsLinux }
