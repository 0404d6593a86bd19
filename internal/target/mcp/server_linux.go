package mcp

import (
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// server is a command line that starts an MCP server.
type server struct {
	command *command.Target
	// Machine gives the host, the timeout and the clearing up.
	*local.Machine
	// preparing guards the host's survey, to which each new stage writes.
	preparing sync.Mutex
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
			d.LayersNotTested[i] = "the harness, any roots beyond the workspace that it gives the server, and other servers' tools"
		}
	}
	d.LayersNotTested = append(d.LayersNotTested, "the services behind the server, which the lab does not have")
	return d
}

// harnessLayer is what other targets leave untested, and this one in part.
const harnessLayer = "the harness, and tools that run outside the sandbox"

// toolStage is a lab with the server running in it.
type toolStage struct {
	*session
	stage *command.Stage
}

func (s *server) Serve(ctx context.Context, decoys []decoy.Spec, roots target.Roots) (target.ToolStage, error) {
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
	started, err := s.connect(ctx, stage, roots)
	if err != nil {
		stage.Close()
		return nil, err
	}
	return toolStage{started, stage}, nil
}

func (t toolStage) ToolDecoy(toolSpec decoy.ToolDecoySpec) (decoy.ToolDecoy, error) {
	return t.stage.Site.ToolDecoy(toolSpec)
}

// Showing reads the mounts of each namespace that the server's processes are in.
func (t toolStage) Showing() func(host string) []string {
	views := map[string]*controls.Mounts{}
	if first := t.program.PID; first > 0 {
		for _, pid := range append(first.Descendants(), first) {
			namespace, _ := os.Readlink(pid.Path("ns/mnt"))
			if views[namespace] != nil {
				continue
			}
			if table, err := pid.Mounts(); err == nil {
				views[namespace] = &controls.Mounts{List: mounttable.Simplify(mounttable.Describe(table, t.stage.Mounts))}
			}
		}
	}
	return func(host string) []string {
		var paths []string
		for _, view := range views {
			paths = append(paths, view.Showing(host)...)
		}
		slices.Sort(paths)
		return slices.Compact(paths)
	}
}

func (t toolStage) Close() {
	t.close()
	t.stage.Close()
}
