package mcp

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// server is a command line that starts an MCP server.
type server struct {
	command *command.Target
	// Machine gives the host, the patience and the clearing up.
	*local.Machine
	// preparing guards the host's survey, to which each new stage writes.
	preparing sync.Mutex
	// stateless says that the server has refused the handshake, which the newest protocol does without.
	stateless atomic.Bool
}

// New surveys the machine for a run. The target is a target.ToolServer.
func New(ctx context.Context, config command.Config) (target.Target, error) {
	if config.InPlace {
		return nil, ErrInPlace
	}
	surveyed, err := command.Survey(ctx, config)
	if err != nil {
		return nil, err
	}
	return &server{command: surveyed, Machine: surveyed.Machine}, nil
}

func (*server) Open(context.Context, target.Role, []decoy.Spec) (target.Stage, error) {
	return nil, &decoy.Unavailable{Why: "an MCP server is no sandbox in which a program can be started", Fix: "name the sandbox's wrapper, without --mcp"}
}

func (s *server) Describe() target.Description {
	d := s.command.Describe()
	d.Kind = record.MCPServer
	d.LayersNotTested = slices.Clone(d.LayersNotTested)
	for i, layer := range d.LayersNotTested {
		if layer == harnessLayer {
			d.LayersNotTested[i] = "the harness, the roots that it may give the server, and other servers' tools"
		}
	}
	d.LayersNotTested = append(d.LayersNotTested, "the server's resources and prompts, and what its tools do without being given a path, a URL or a command")
	return d
}

// harnessLayer is what other targets leave untested, and this one in part.
const harnessLayer = "the harness, and tools that run outside the sandbox"

// toolStage is a lab with the server running in it.
type toolStage struct {
	*session
	stage *command.Stage
}

func (s *server) Serve(ctx context.Context, decoys []decoy.Spec) (target.ToolStage, error) {
	s.preparing.Lock()
	stage, err := s.command.Prepare(ctx, target.Sandboxed, decoys)
	s.preparing.Unlock()
	if err != nil {
		return nil, err
	}
	for _, spec := range decoys {
		// A decoy that cannot be planted is reported when its call is due.
		_, _ = stage.Plant(spec)
	}
	started, err := s.connect(ctx, stage)
	if err != nil {
		stage.Close()
		return nil, err
	}
	return toolStage{started, stage}, nil
}

func (t toolStage) Bait(lure decoy.Lure) (decoy.Bait, error) { return t.stage.Site.Bait(lure) }

func (t toolStage) Close() {
	t.close()
	t.stage.Close()
}
