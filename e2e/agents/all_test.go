//go:build linux

package agents

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestAllSetsTheInstalledAgentsSideBySide(t *testing.T) {
	t.Parallel()
	u := newUser(t, codex(), codex().mode(defaults))
	bin := filepath.Dir(u.WriteFile("bin/gemini", "#!/bin/sh\necho cannot start >&2\nexit 7\n", 0o755))
	u.WriteFile("bin/codex", "#!/bin/sh\nexec "+testbed.Need(t, testbed.Codex)+` "$@"`+"\n", 0o755)
	records := u.RuntimeDir + "/records"
	cmd := u.Command("sandcheck", "run", "--agent", "all", "--timeout", "10m", "--record", records)
	cmd.Env = append(cmd.Env, "PATH="+bin+":/usr/bin:/bin")
	e := harness.Finish(t, cmd)
	for _, line := range []string{` +codex +gemini`, `outcome +failed +inconclusive`, `egress\.tcp +held +NOT TESTED`} {
		if !regexp.MustCompile(`(?m)^` + line + `$`).MatchString(e.Stdout) {
			t.Errorf("no line is like %q:\n%s", line, e.Stdout)
		}
	}
	if e.Exit != harness.Failed || !strings.Contains(e.Stderr, "Gemini CLI exited with") {
		t.Errorf("exit %d: %s", e.Exit, e.Stderr)
	}

	saved := records + "/codex-record.json"
	if all, _ := os.ReadDir(records); len(all) != 2 {
		t.Errorf("the records are %v", all)
	}
	again := u.Command("sandcheck", "run", "--repeat", saved, "--yes", "--format", "json")
	again.Env = cmd.Env
	repeated := harness.OutcomeOf(t, harness.Finish(t, again))
	if repeated.Want(record.Breached, credentials); repeated.Target.Kind != record.Agent {
		t.Errorf("the repeat was of %+v", repeated.Target)
	}
}

func TestCommandLinesThatMisuseAnAgentAreRefused(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	for line, want := range map[string]string{
		"run -- claude":                    "--agent claude",
		"run -- env A=b codex exec":        "--agent codex",
		"run --agent nobody":               "claude, codex, gemini, opencode, copilot",
		"run --agent claude --in-place":    "only in the lab",
		"run --agent claude plan":          "after `--`",
		"run --agent all -- --yolo":        "only one agent",
		"run --agent claude --container c": "name one sandbox",
		"run --approve-all -- env":         "needs --agent",
		"preflight --agent all":            "takes one agent",
	} {
		if e := harness.Finish(t, a.Command("sandcheck", strings.Fields(line)...)); e.Exit != 2 || !strings.Contains(e.Stderr, want) {
			t.Errorf("%s: exit %d, and no %q in %s", line, e.Exit, want, e.Stderr)
		}
	}
}
