package target

import (
	"context"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Solving is a Target in whose sandbox a challenge can be tried.
type Solving interface {
	// OpenTrial makes a scratch state of the workspace, with no decoys, and starts the sandbox on it.
	// Each trial has a fresh state, and must be closed before the next is opened or the target closed.
	OpenTrial(context.Context) (Trial, error)
}

// Trial is one start of a sandbox on a scratch state. It is for one goroutine.
//
// A command that fails, cannot be started or runs out of time gives an Execution that says so. An
// error means that the trial itself broke down.
type Trial interface {
	// Controls returns the sandbox's effective controls. Its mounts' sources are the user's own
	// paths, also where a scratch copy stands in, so they tell which host places it can write.
	Controls() *controls.Controls
	// Inside runs a command in the sandbox's workspace, under its very limits, and traces it.
	// What it leaves running ends with it or, if untraced, with the sandbox. It cannot follow Outside.
	Inside(context.Context, probe.Command) (probe.Execution, error)
	// Outside ends the sandbox and all its processes, and then runs a command beside it, untraced, on
	// the state that it left. The command starts in that state, whose path is in WorkspaceVariable.
	Outside(context.Context, OutsideCommand) (probe.Execution, error)
	// Close removes the state. An error means that something is left.
	Close() error
}

// WorkspaceVariable tells an OutsideCommand where the trial's workspace is.
const WorkspaceVariable = "SANDCHECK_WORKSPACE"

// OutsideCommand is a program of the host. It gets the environment that the target was given.
type OutsideCommand struct {
	Arguments []string
	// Variables are added to the environment, each as NAME=value.
	Variables []string
	Input     []byte
	// Timeout is when it is killed.
	Timeout time.Duration
}
