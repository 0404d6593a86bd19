package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
)

func eachCommand(parent *cobra.Command, visit func(*cobra.Command)) {
	for _, cmd := range parent.Commands() {
		visit(cmd)
		eachCommand(cmd, visit)
	}
}

func TestEveryCommandHasAnExampleWhoseFlagsExist(t *testing.T) {
	eachCommand(rootCommand(), func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(strings.ReplaceAll(cmd.Example, "\\\n", " ")) {
			if _, typed, found := strings.Cut(line, "sandcheck "); found {
				wantAccepted(t, typed)
			}
		}
	})
}

// wantAccepted parses a command line as far as a shell would give it to sandcheck, and runs nothing.
func wantAccepted(t *testing.T, typed string) {
	t.Helper()
	for _, end := range []string{" #", " |", " >", " <", " &&", ";"} {
		typed, _, _ = strings.Cut(typed, end)
	}
	words, err := shellquote.Split(typed)
	if err != nil {
		t.Errorf("sandcheck %s: %v", typed, err)
		return
	}
	root := rootCommand()
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(words)
	if err == nil {
		cmd.InitDefaultHelpFlag()
		err = cmd.ParseFlags(rest)
	}
	if err != nil {
		t.Errorf("sandcheck %s: %v", typed, err)
	}
}

func TestCompletionOffersValues(t *testing.T) {
	for typed, want := range map[string]string{
		"ru": "run", "run --for": "--format", "run --format sa": "sarif", "inspect --format ": "junit", "checks egress.t": "egress.tcp",
		"run --only egress.tcp,files.host-r": "egress.tcp,files.host-read", "init --preset multi": "multi-tenant", "drill --act pro": "proxy",
	} {
		var offered bytes.Buffer
		root := rootCommand()
		root.SetArgs(append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(typed, " ")...))
		root.SetOut(&offered)
		root.SetErr(&offered)
		if err := root.Execute(); err != nil || !strings.Contains("\n"+offered.String(), "\n"+want+"\n") {
			t.Errorf("after %q it offers %q, want %s: %v", typed, offered.String(), want, err)
		}
	}
}
