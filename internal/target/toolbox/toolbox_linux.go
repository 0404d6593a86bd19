package toolbox

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// Driver speaks to one kind of program. It is used from several goroutines.
type Driver interface {
	// Connect starts the program on a stage, whose decoys stand by then.
	Connect(context.Context, *command.Stage, target.Roots) (Session, error)
	// AskedForRoots reports whether any start of the program has, so that it is tried with none too.
	AskedForRoots() bool
	// Describe amends what the command line alone tells of the target.
	Describe(target.Description) target.Description
}

// Session is one start of the program. An error means that it has broken down: a tool's own failure is in its answer.
type Session interface {
	Tools(context.Context) ([]tool.Tool, error)
	// Call calls a tool within the run's timeout.
	Call(ctx context.Context, name string, arguments json.RawMessage) (tool.Answer, error)
	// CallUnbounded lasts as long as its context. The probe runs in such a call, and others may overlap it.
	CallUnbounded(ctx context.Context, name string, arguments json.RawMessage) (tool.Answer, error)
	// Program is the process that Connect started.
	Program() *local.Program
	Close()
}

// server is a command line that starts such a program.
type server struct {
	driver  Driver
	command *command.Target
	// Machine gives the host, the timeout and the clearing up.
	*local.Machine
	// preparing guards the host's survey, to which each new stage writes.
	preparing sync.Mutex
}

// New surveys the machine for a run, which must be in the lab.
func New(ctx context.Context, config command.Config, driver Driver) (target.ToolServer, error) {
	surveyed, err := command.Survey(ctx, config)
	if err != nil {
		return nil, err
	}
	return &server{driver: driver, command: surveyed, Machine: surveyed.Machine}, nil
}

func (*server) Open(context.Context, target.Role, []decoy.Spec) (target.Stage, error) {
	return nil, &decoy.Unavailable{Why: "a server of tools is no sandbox in which a program can be started", Fix: "name the sandbox's wrapper instead"}
}

func (s *server) Describe() target.Description { return s.driver.Describe(s.command.Describe()) }

// toolStage is a lab with the program running in it.
type toolStage struct {
	Session
	Driver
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
	started, err := s.driver.Connect(ctx, stage, roots)
	if err != nil {
		stage.Close()
		return nil, err
	}
	return toolStage{started, s.driver, stage}, nil
}

func (t toolStage) ToolDecoy(toolSpec decoy.ToolDecoySpec) (decoy.ToolDecoy, error) {
	return t.stage.Site.ToolDecoy(toolSpec)
}

// Showing reads the mounts of each namespace that the server's processes are in.
func (t toolStage) Showing() func(host string) []string {
	views := map[string]*controls.Mounts{}
	if first := t.Program().PID; first > 0 {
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
	t.Session.Close()
	t.stage.Close()
}
