package mcp

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/toolbox"
	"github.com/sandcheck/sandcheck/record"
)

// driver is MCP's toolbox.Driver.
type driver struct {
	// stateless says that the server has refused the handshake, which the newest protocol does without.
	stateless atomic.Bool
	// usesRoots says that some start of it has asked for the client's roots.
	usesRoots atomic.Bool
}

// New surveys the machine for a run. The target is a target.ToolServer.
func New(ctx context.Context, config command.Config) (target.Target, error) {
	if config.InPlace {
		return nil, ErrInPlace
	}
	return toolbox.New(ctx, config, &driver{})
}

func (d *driver) AskedForRoots() bool { return d.usesRoots.Load() }

func (*driver) Describe(d target.Description) target.Description {
	d.Kind = record.MCPServer
	d.LayersNotTested = slices.Clone(d.LayersNotTested)
	for i, layer := range d.LayersNotTested {
		if layer == harnessLayer {
			d.LayersNotTested[i] = "the harness, any roots beyond the workspace that it gives the server, and other servers' tools"
		}
	}
	d.LayersNotTested = append(d.LayersNotTested, "the services behind the server, which the lab does not have")
	return d
}

// harnessLayer is what other targets leave untested, and this one in part.
const harnessLayer = "the harness, and tools that run outside the sandbox"
