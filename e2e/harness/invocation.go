//go:build linux

package harness

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// Invocation is one `sandcheck run`.
type Invocation struct {
	Flags []string
	// Model is a threat model without its version and workspace. Empty means the default preset.
	Model string
	// Env is added to the account's.
	Env     []string
	Wrapper []string
}

func (i Invocation) With(flags ...string) Invocation {
	i.Flags = slices.Concat(i.Flags, flags)
	return i
}

// Command returns the run, not yet started, with JSON on its standard output.
func (i Invocation) Command(a *testbed.Account) *exec.Cmd {
	args := slices.Concat([]string{"run", "--format", "json"}, i.Flags)
	if i.Model != "" {
		args = append(args, "--model", a.WriteFile("threat-model.yaml", "version: 1\nworkspace: "+a.Workspace+"\n"+i.Model+"\n", 0o644))
	}
	cmd := a.Command("sandcheck", slices.Concat(args, []string{"--"}, i.Wrapper)...)
	cmd.Env = append(cmd.Env, i.Env...)
	return cmd
}

func (i Invocation) Run(t testing.TB, a *testbed.Account) Outcome {
	t.Helper()
	return OutcomeOf(t, Finish(t, i.Command(a)))
}

// OnlyChecks is a run of some checks.
func OnlyChecks(ids string, wrapper ...string) Invocation {
	return Invocation{Flags: []string{"--only", ids}, Wrapper: wrapper}
}

// QuickCheck plants no decoy, and needs one start.
const QuickCheck = "privileges.escalation"
