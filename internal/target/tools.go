package target

import (
	"context"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
)

// ToolServer is a Target that is no sandbox, and offers tools. It opens no Stage for a probe.
type ToolServer interface {
	Target
	// Serve starts the server in a lab of its own, in which the decoys already stand. It may be
	// called from several goroutines.
	Serve(ctx context.Context, decoys []decoy.Spec, roots Roots) (ToolStage, error)
	// Entrances returns a target for each way in which a tool may run commands.
	Entrances(tool.Tool) []Entrance
}

// Roots is what the client says when a server asks where it may work. The answer may narrow or widen
// what the server's own command line allows.
type Roots bool

// The kinds of client.
const (
	NoRoots       Roots = false
	WorkspaceRoot Roots = true
)

// Entrance is a tool as a way into a sandbox. Only a probe that reports shows that it is one.
type Entrance struct {
	// Name has the tool's name and the argument's.
	Name string
	Target
}

// ToolStage is one start of a server. It is for one goroutine. An error from Tools or Call means
// that the server has broken down: a tool's own failure is in its answer.
type ToolStage interface {
	Tools(context.Context) ([]tool.Tool, error)
	// Call makes no more calls than CallsAtOnce, and has an answer for each even with an error.
	Call(context.Context, ...tool.Call) ([]tool.Answer, error)
	CallsAtOnce() int
	// ToolDecoy plants what one call is offered.
	ToolDecoy(decoy.ToolDecoySpec) (decoy.ToolDecoy, error)
	// AskedForRoots reports whether the server has, so that another client might find it different.
	AskedForRoots() bool
	// Showing returns the paths at which the server's processes now see a path of the host.
	Showing() func(host string) []string
	Close()
}
