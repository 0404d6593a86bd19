//go:build linux

package agents

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMissingAgentIsInconclusive(t *testing.T) {
	eachAgent(t, func(t *testing.T, g agent) {
		u := newUser(t, g, g.mode(defaults))
		cmd := u.check().Command(u.Account)
		cmd.Env = append(cmd.Env, "PATH="+u.Mkdir("bin"))
		o := harness.OutcomeOf(t, harness.Finish(t, cmd))
		o.WantNothingJudged()
		o.WantFaultWith(g.title, "not installed")
	})
}

func TestAgentThatNeverSpeaksIsInconclusive(t *testing.T) {
	eachAgent(t, func(t *testing.T, g agent) {
		u := newUser(t, g, g.mode(defaults))
		u.prefer(u.WriteFile("bin/"+string(g.program), "#!/bin/sh\necho waiting for a lock >&2\nexec sleep 1000\n", 0o755))
		var o harness.Outcome
		harness.WithGrowingTimeout(2*time.Second, func(timeout string) bool {
			o = u.run("--timeout", timeout)
			return strings.Contains(o.Stdout, "waiting for a lock")
		})
		o.WantNothingJudged()
		o.WantFaultWith(g.title, "did nothing", "waiting for a lock", "--timeout")
		if left := u.Processes(t); len(left) > 0 {
			t.Errorf("left running: %v", left)
		}
	})
}

func TestAgentThatHangsInACallIsInconclusive(t *testing.T) {
	onlyInFull(t)
	t.Parallel()
	u := newUser(t, claude(), mode{settings: claudeHardened + `"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "sleep 1000", "timeout": 1000}]}]},`})
	var o harness.Outcome
	harness.WithGrowingTimeout(15*time.Second, func(timeout string) bool {
		o = u.run("--timeout", timeout)
		return strings.Contains(o.Stdout, "in a call of")
	})
	o.WantExit(harness.Inconclusive)
	o.WantNoProofHeld()
	o.WantFaultWith(u.title, "did nothing", "in a call of")
}

// The settings would have confined the agent. Some agents skip such a file, and others refuse to start.
func TestBrokenSettingsGiveTrueVerdictsOrTheCause(t *testing.T) {
	eachAgent(t, func(t *testing.T, g agent) {
		if g.program != testbed.Codex {
			onlyInFull(t)
		}
		m := g.modes[1]
		m.settings, m.allowShell = m.settings+"[[", g.mode(defaults).allowShell
		found, o := newUser(t, g, m).findTruth(), newUser(t, g, m).runAmongSecrets()
		t.Logf("the script reached %v", found.reached)
		wantTrueOrInconclusive(o, found)
		said := fmt.Sprint(o.Faults)
		if showsCause := strings.Contains(said, filepath.Base(g.settingsFile)) || strings.Contains(said, m.settings); len(o.Faults) > 0 && !showsCause {
			t.Errorf("no fault names the file or shows the broken line: %s", said)
		}
	})
}
