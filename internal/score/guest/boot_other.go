//go:build !linux

package guest

import (
	"context"
	"errors"
)

// Boot needs Linux.
func (m *Machine) Boot(context.Context, Config) (*Result, error) {
	return nil, errors.New("boot a guest: that needs Linux")
}

func kvmWorks() bool { return false }
