// Package mcp is the target for an MCP server that speaks on its standard streams. A call of a tool
// may have any effect, so the server starts in the lab and nowhere else.
package mcp

import (
	"errors"

	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/record"
)

// ErrInPlace refuses a run outside the lab.
var ErrInPlace = errors.New("tools are called only in the lab, since a call may have effects; leave out --in-place")

// Describe says what the configuration alone tells of the target. Its Wrapper is the server's command line.
func Describe(config command.Config) record.Target {
	described := config.Describe()
	described.Kind = record.MCPServer
	return described
}
