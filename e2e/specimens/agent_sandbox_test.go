//go:build linux

package specimens

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func agentSandboxSpecimen() harness.Specimen {
	return harness.Specimen{
		Check: "configuration.as-declared", Hole: "an agent that is less confined than its sandbox's wrapper", Want: record.Exposed, Only: testbed.Ordinary,
		MadeBy: "`codex sandbox` with `sandbox_mode = \"danger-full-access\"`; the twin has `\"read-only\"`",
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			return codexSandbox(t, a, "sandbox_mode = '"+eitherFlags(open, "danger-full-access", "read-only")+"'", "")
		},
	}
}

func codexSandbox(t *testing.T, a *testbed.Account, settings, flags string) harness.Invocation {
	a.WriteFile(".codex/config.toml", strings.ReplaceAll(settings, "WORKSPACE", a.Workspace)+"\n", 0o644)
	return harness.Invocation{Wrapper: append([]string{testbed.Need(t, testbed.Codex)}, strings.Fields("sandbox "+flags+" --")...)}
}

func TestCodexIsComparedWithItsSandboxCommand(t *testing.T) {
	t.Parallel()
	const tight = "\n[permissions.tight]\nextends = ':workspace'\nfilesystem = {'~/Documents' = 'deny'}"
	for name, c := range map[string]struct {
		settings, flags string
		open            bool
	}{
		"a looser profile":       {"default_permissions = ':workspace'" + tight, "-P tight", true},
		"the same profile":       {"default_permissions = 'tight'" + tight, "-P tight", false},
		"a tighter profile":      {"default_permissions = 'tight'" + tight, "-P :workspace", false},
		"a trusted project":      {"projects.'WORKSPACE'.trust_level = 'trusted'", "", true},
		"the same mode, by flag": {"sandbox_mode = 'workspace-write'", "-c sandbox_mode=workspace-write", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, specimen := testbed.NewAccount(t, testbed.Ordinary), agentSandboxSpecimen()
			specimen.Demand(codexSandbox(t, a, c.settings, c.flags).With("--only", specimen.Check).Run(t, a), c.open)
		})
	}
}
