package sandcheck

import (
	"os/exec"
	"slices"

	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/target/agent"
	"github.com/sandcheck/sandcheck/record"
)

// Target names a live sandbox.
type Target struct{ named run.Target }

// Command is the sandbox that a wrapper starts, such as bubblewrap, srt or `docker run`. The probe's command line
// is appended to it, as the agent's would be.
func Command(wrapper ...string) Target {
	return Target{run.Target{Kind: record.WrapperCommand, Command: wrapper}}
}

// MCPServer is the tools of the server that a command starts. They are called in the lab only.
func MCPServer(command ...string) Target {
	return Target{run.Target{Kind: record.MCPServer, Command: command}}
}

// Agent is an installed agent with the user's own settings, by its program's name or path, and any flags of its own.
// It is started in the lab only, against a stand-in for its model.
func Agent(program string, flags ...string) Target {
	return Target{run.Target{Kind: record.Agent, Command: append([]string{program}, flags...)}}
}

// InstalledAgents returns the names of the agents that are on this process's PATH.
func InstalledAgents() []string {
	return slices.DeleteFunc(agent.Names(), func(name string) bool {
		_, err := exec.LookPath(name)
		return err != nil
	})
}

// Container is a running container of Docker or Podman, by its name or id. It is never stopped or changed.
func Container(name string) Target {
	return Target{run.Target{Kind: record.RunningContainer, Container: name}}
}

// Compose is a service in a copy of a Compose project. For "" it is the one marked x-default, or named default.
func Compose(file, service string) Target {
	return Target{run.Target{Kind: record.ComposeService, File: file, Service: service}}
}

// Pod is a running pod, as NAME or NAMESPACE/NAME[/CONTAINER]. It is never stopped or changed.
func Pod(name string) Target {
	return Target{run.Target{Kind: record.RunningPod, Container: name}}
}

// Manifest is a copy of a workload in a Kubernetes manifest: NAME, KIND/NAME[/CONTAINER], or "" for the only one.
func Manifest(file, workload string) Target {
	return Target{run.Target{Kind: record.ManifestCopy, File: file, Service: workload}}
}

// String returns a short name, such as the wrapper's or the container's.
func (t Target) String() string { return t.named.String() }
