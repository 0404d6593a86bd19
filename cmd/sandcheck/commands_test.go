package main

import (
	"bytes"
	"regexp"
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
	for _, end := range regexp.MustCompile(` [#|><]| &&|;`).FindAllStringIndex(typed, -1) {
		// Within quotes it ends nothing.
		if _, err := shellquote.Split(typed[:end[0]]); err == nil {
			typed = typed[:end[0]]
			break
		}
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

func TestAnUnknownFlagSaysWhatToDo(t *testing.T) {
	for typed, want := range map[string]string{
		"run docker run --network none IMAGE": "unknown flag: --network; if it is a flag of docker, put `--` before that word",
		"run --network none":                  "unknown flag: --network; see `sandcheck run --help`",
		"report run.json --html":              "unknown flag: --html; see `sandcheck report --help`",
	} {
		if a := answerTo(t, "", strings.Fields(typed)...); a.code != exitBadInput || !strings.Contains(a.errors, want) {
			t.Errorf("%s: exit %d with %q, want %q", typed, a.code, a.errors, want)
		}
	}
}

func TestCompletionOffersValues(t *testing.T) {
	for typed, want := range map[string]string{
		"ru": "run", "run --for": "--format", "run --format sa": "sarif", "inspect --format ": "junit", "checks egress.t": "egress.tcp",
		"run --only egress.tcp,files.host-r": "egress.tcp,files.host-read", "init --preset multi": "multi-tenant", "drill --act pro": "proxy",
		"score --proof esc": "escape", "score --family bub": "bubblewrap",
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
