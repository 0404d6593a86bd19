package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/docker"
	"github.com/sandcheck/sandcheck/internal/target/mcp"
	"github.com/sandcheck/sandcheck/record"
)

// engineSandbox names a sandbox of Docker or Podman that has no command line.
type engineSandbox struct {
	container, compose, service string
}

func (r request) usesEngine() bool {
	return r.engine != engineSandbox{} || docker.IsRun(r.shownWrapper())
}

// open returns the target, and what the request alone tells of it in case it cannot be opened.
func (r request) open(ctx context.Context) (target.Target, record.Target, error) {
	w := r.wrapper
	if r.cluster.isNamed() {
		return r.openPod(ctx)
	}
	if r.mcp && r.usesEngine() {
		return nil, record.Target{}, errors.New("--mcp cannot check a container: tools are called only in the lab, where no engine runs; name the server's own command")
	}
	if r.mcp {
		t, err := mcp.New(ctx, w)
		return t, mcp.Describe(w), err
	}
	if !r.usesEngine() {
		t, err := command.New(ctx, w)
		return t, w.Describe(), err
	}
	config := r.engineConfig()
	t, err := docker.New(ctx, config)
	return t, config.Describe(), err
}

func (r request) engineConfig() docker.Config {
	w := r.wrapper
	return docker.Config{
		Command: w.Wrapper, Container: r.engine.container, Compose: r.engine.compose, Service: r.engine.service,
		Environment: w.Environment, Folder: w.Folder, Workspace: w.Workspace, ProbePath: w.ProbePath, Timeout: w.Timeout,
		WitnessAddress: w.WitnessAddress, WitnessKeyFile: w.WitnessKeyFile, Confirm: r.confirm,
	}
}

// shownWrapper has markers in place of the secrets that were supplied for a repeat.
func (r request) shownWrapper() []string {
	if r.repeats != nil {
		return r.repeats.command
	}
	return r.wrapper.Wrapper
}

// label is the record's name: the user's, or else that of the container or of the first program after any `env`.
func (r request) label() string {
	switch {
	case r.name != "" || r.engine.container != "":
		return cmp.Or(r.name, r.engine.container)
	case r.cluster.isNamed():
		return r.cluster.label()
	case r.engine.compose != "":
		return cmp.Or(r.engine.service, filepath.Base(r.engine.compose))
	}
	wrapper := r.shownWrapper()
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
