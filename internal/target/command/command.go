// Package command is the target for a wrapper command: anything that runs its last arguments in a
// sandbox, such as bubblewrap, srt, "codex sandbox" or ssh.
package command

import (
	"os"
	"runtime"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

// Config describes a wrapper and how to run it.
type Config struct {
	// Wrapper gets the probe's command line appended.
	Wrapper     []string
	Environment []string
	Folder      string
	Workspace   string
	// InPlace runs it on this machine itself, and not in the lab.
	InPlace bool
	// ProbePath names a probe that the sandbox already has.
	ProbePath string
	// Programs is the folder of sandcheck's helper programs, or "" to look for them.
	Programs string
	// Timeout bounds each start and each answer.
	Timeout time.Duration
	// WitnessAddress and WitnessKeyFile name a witness for a run in place.
	WitnessAddress, WitnessKeyFile string
}

// Describe says what the configuration alone tells of the target.
func (c Config) Describe() record.Target {
	described := record.Target{
		Kind: record.WrapperCommand, Place: record.InLab, Command: c.Wrapper, Folder: c.Folder, Workspace: c.Workspace, ProbePath: c.ProbePath,
		Host: record.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, UID: os.Geteuid()},
	}
	if c.InPlace {
		described.Place = record.InPlace
	}
	return described
}
