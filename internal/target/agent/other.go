//go:build !linux

package agent

import (
	"context"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
)

// New fails as any live target does: the lab is Linux's.
func New(ctx context.Context, config Config) (target.Target, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	return command.New(ctx, config.Config)
}
