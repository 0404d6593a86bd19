// Package docker is the target for containers of Docker and Podman: one that a command line or a
// Compose file defines, or one that is running already.
package docker

import (
	"os"
	"runtime"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

// Config names a container by one of Command, Container and Compose, and says how to run it.
type Config struct {
	// Command is a whole `docker run` or `podman run` command line.
	Command []string
	// Container is the name or the id of a running container.
	Container string
	// Compose is a Compose file, and Service the agent's service in it.
	Compose, Service string

	Environment []string
	Folder      string
	Workspace   string
	// ProbePath names a probe that the container already has.
	ProbePath string
	// Programs is the folder of sandcheck's helper programs, or "" to look for them.
	Programs string
	// Timeout bounds each start and each answer.
	Timeout                        time.Duration
	WitnessAddress, WitnessKeyFile string
	// Confirm asks the user a question. A nil error is yes, and a nil Confirm is no.
	Confirm func(question string) error
}

// Describe says what the configuration alone tells of the target.
func (c Config) Describe() record.Target {
	described := record.Target{
		Place: record.InPlace, Dialect: record.Docker, Folder: c.Folder, Workspace: c.Workspace, ProbePath: c.ProbePath,
		Host: record.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, UID: os.Geteuid()},
	}
	switch {
	case c.Compose != "":
		described.Kind, described.Dialect, described.File, described.Service = record.ComposeService, record.Compose, c.Compose, c.Service
	case c.Container != "":
		described.Kind, described.Container = record.RunningContainer, c.Container
	default:
		line, _ := splitCommand(c.Command)
		described.Kind, described.Dialect, described.Command = record.EngineRun, record.Dialect(line.engine), c.Command
	}
	return described
}
