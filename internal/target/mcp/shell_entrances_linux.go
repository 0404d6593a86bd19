package mcp

import (
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/tool"
)

// Entrances returns a target for each way in which a tool may run commands. Each prepares its stages
// with s.command, plants its decoys, starts the server with s.connect, and uses the session's Call.
// A run takes them one after the other, and closes each.
func (*server) Entrances(tool.Tool) []target.Entrance { return nil }
