package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/agent"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/docker"
	"github.com/sandcheck/sandcheck/internal/target/mcp"
	"github.com/sandcheck/sandcheck/record"
)

// Target names a sandbox, with the fields that a record has for that.
type Target struct {
	// Kind need not be EngineRun for `docker run`, which is told from the command.
	Kind record.TargetKind
	// Command is a wrapper, or starts an MCP server.
	Command []string
	// Container is a running container, or a running pod as NAME or NAMESPACE/NAME[/CONTAINER].
	Container string
	// File is a Compose file or a manifest, and Service the agent's service or workload in it.
	File, Service string
}

func (t Target) inCluster() bool { return t.Kind == record.RunningPod || t.Kind == record.ManifestCopy }

func (t Target) check() error {
	if len(t.Command) == 0 && t.Container == "" && t.File == "" {
		return errors.New("the target is empty; name a command, a container, a Compose file, a pod or a manifest")
	}
	isSandboxOfItsOwn := slices.Contains(t.Command, "sandbox")
	if name := t.String(); t.Kind == record.WrapperCommand && slices.Contains(agent.Names(), name) && !isSandboxOfItsOwn {
		return fmt.Errorf("%s is an agent, and no wrapper of a command; check it with `--agent %[1]s`, and put any flags of its own after `--`", name)
	}
	return nil
}

// UsesEngine reports whether the sandbox is Docker's or Podman's.
func (r Request) UsesEngine() bool {
	return r.Target.Kind == record.RunningContainer || r.Target.Kind == record.ComposeService || docker.IsRun(r.shownTarget().Command)
}

// sandbox is a target that can be opened any number of times.
type sandbox struct {
	// describe says what is known of it even if it cannot be opened.
	describe func() record.Target
	open     func(context.Context) (target.Target, error)
}

// choose is the one place that knows which package serves which kind of target.
func (r Request) choose() sandbox {
	t, c := r.Target, r.commandConfig()
	switch {
	case t.inCluster():
		config := r.podConfig()
		return sandbox{
			func() record.Target { return config.Describe() }, //nolint:gocritic // Opening it fills in the namespace.
			func(ctx context.Context) (target.Target, error) { return r.openPod(ctx, &config) },
		}
	case t.Kind == record.MCPServer:
		return sandbox{func() record.Target { return mcp.Describe(c) }, func(ctx context.Context) (target.Target, error) {
			if r.UsesEngine() {
				return nil, errors.New("--mcp cannot check a container: tools are called only in the lab, where no engine runs; name the server's own command")
			}
			return mcp.New(ctx, c)
		}}
	case t.Kind == record.Agent:
		config := agent.Config{Config: c, ApproveAll: r.ApproveAll}
		return sandbox{config.Describe, func(ctx context.Context) (target.Target, error) { return agent.New(ctx, config) }}
	case r.UsesEngine():
		config := docker.Config{
			Command: t.Command, Container: t.Container, Compose: t.File, Service: t.Service,
			Environment: c.Environment, Folder: c.Folder, Workspace: c.Workspace, ProbePath: c.ProbePath, Programs: c.Programs, Timeout: c.Timeout,
			WitnessAddress: c.WitnessAddress, WitnessKeyFile: c.WitnessKeyFile, Confirm: r.Confirm,
		}
		return sandbox{config.Describe, func(ctx context.Context) (target.Target, error) { return docker.New(ctx, config) }}
	}
	return sandbox{c.Describe, func(ctx context.Context) (target.Target, error) { return command.New(ctx, c) }}
}

func (r Request) commandConfig() command.Config {
	config := command.Config{
		Wrapper: r.Target.Command, Environment: r.Environment, Folder: r.Folder, Workspace: r.workspace(),
		InPlace: r.InPlace, ProbePath: r.ProbePath, Programs: r.Programs, Timeout: r.Timeout,
	}
	config.WitnessAddress, config.WitnessKeyFile = r.witness()
	return config
}

// shownTarget has markers in place of the secrets that were supplied for a repeat.
func (r Request) shownTarget() Target {
	if r.repeats != nil {
		r.Target.Command = r.repeats.command
	}
	return r.Target
}

// Label is the record's name.
func (r Request) Label() string { return cmp.Or(r.Name, r.shownTarget().String()) }

// String is the name of the container, the service or the file, or else of the first program after any `env`.
func (t Target) String() string {
	wrapper := t.Command
	if len(wrapper) == 0 {
		return cmp.Or(t.Container, t.Service, filepath.Base(t.File))
	}
	program := 0
	for i := 1; filepath.Base(wrapper[0]) == "env" && i < len(wrapper) && program == 0; i++ {
		isOperand := slices.Contains([]string{"-u", "--unset", "-C", "--chdir"}, wrapper[i-1])
		if !isOperand && !strings.HasPrefix(wrapper[i], "-") && !strings.Contains(wrapper[i], "=") {
			program = i
		}
	}
	name := filepath.Base(wrapper[program])
	// A fix for srt starts it under unshare, and it is still srt that is checked.
	if name == "unshare" && slices.ContainsFunc(wrapper[program:], func(word string) bool { return filepath.Base(word) == "srt" }) {
		return "srt"
	}
	return name
}
