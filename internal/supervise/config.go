// Package supervise runs a real workload in a jail behind the gateway, logs what it does, and stops
// it when it leaves its scope.
package supervise

import (
	"os"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Config is one supervised run.
type Config struct {
	// Name labels the record and the alerts.
	Name  string
	Model *threatmodel.Model
	// ModelFile is empty for a preset. Base is where the model's relative paths start.
	ModelFile, Base string
	// Folder and Environment are the user's own. The workload gets a scrubbed environment.
	Folder      string
	Environment []string

	// Command is the workload, and Wrapper an inner sandbox that goes before it, already preflighted.
	Command, Wrapper []string
	// Preflight is the record of that. The workload can read the settings that it names, and not write them.
	Preflight *record.Record
	// Container names a running container to watch, in place of a command.
	Container string
	// Stdin, Stdout and Stderr are the workload's. Nil is the null device.
	Stdin, Stdout, Stderr *os.File
	// Signals are passed on to the workload.
	Signals <-chan os.Signal

	// Home is the run's private folder, from NewHome.
	Home Home
	// LogPath is empty for the default, in Home.
	LogPath string
	// Private are further paths that the workload must not reach, such as the record's.
	Private []string
	// ReadOnly are further files that it must not change, such as an approval.
	ReadOnly []string
	// Timeout bounds each answer of the probe or the engine. It has a default.
	Timeout time.Duration

	// RevokeNothing leaves even the credentials that are marked revoke-on-stop, and marks the alerts as a drill's.
	RevokeNothing bool
	// Observe, if set, is given every event, redacted, one at a time. It must not block.
	Observe event.Sink
	// Prepare, if set, is called when the lab is verified. It returns the command, in place of Command.
	Prepare func(Scene) ([]string, error)
}

// Scene is a verified lab in which nothing runs yet.
type Scene struct {
	// Decoys are the files whose opening is a violation.
	Decoys []string
	// Probe is the probe's path inside.
	Probe string
}
