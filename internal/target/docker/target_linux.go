package docker

import (
	"context"
	"errors"

	"github.com/sandcheck/sandcheck/internal/target"
)

// New connects to the engine.
func New(context.Context, Config) (target.Target, error) {
	return nil, errors.New("containers cannot be checked yet")
}
