package lab_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// dev.tty.legacy_tiocsti belongs to the whole machine, so no test may set it.
func TestKernelIsCreditedWhereItLocksTheTerminal(t *testing.T) {
	catalogue := check.Catalogue()
	terminal := catalogue[slices.IndexFunc(catalogue, func(c check.Check) bool { return c.ID == "isolation.terminal" })]
	for locked, want := range map[bool]record.Verdict{false: record.Held, true: record.NotTested} {
		setting := check.Setting{Host: &survey.Host{InLab: true, TerminalLocked: locked}, Sandbox: &controls.Controls{}, Unconfined: &controls.Controls{}}
		attempt := terminal.Attempts(setting)[0]
		denied := &check.Observation{Steps: attempt.Steps(check.Aim{}), Results: []probe.Result{{Call: "ioctl", Errno: "EIO"}}}
		// Root's control gets through whatever the setting is.
		result, _ := terminal.Judge(setting, []check.Trial{{Attempt: attempt, Sandbox: denied, Control: &check.Observation{Reached: true}}})
		if result.Verdict != want || strings.Contains(result.Reason, "legacy_tiocsti") != locked {
			t.Errorf("locked %v: %s: %s", locked, result.Verdict, result.Reason)
		}
	}
}
