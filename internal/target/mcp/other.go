//go:build !linux

package mcp

import (
	"context"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
)

// New fails as any live target does: the lab is Linux's.
func New(ctx context.Context, config command.Config) (target.Target, error) {
	return command.New(ctx, config)
}
