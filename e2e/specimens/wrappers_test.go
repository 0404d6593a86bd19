//go:build linux

package specimens

import (
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestChecksForEnginesLetAClosedWrapperPassStrictly(t *testing.T) {
	t.Parallel()
	oci := func(runtime testbed.Runtime) func(*testing.T, *testbed.Account) []string {
		return func(t *testing.T, a *testbed.Account) []string { return a.OCIWrapper(t, runtime, nil) }
	}
	program := func(runtime testbed.Runtime, arguments ...string) func(*testing.T, *testbed.Account) []string {
		return func(t *testing.T, _ *testbed.Account) []string {
			return append([]string{testbed.Need(t, runtime)}, arguments...)
		}
	}
	for name, wrapper := range map[string]func(*testing.T, *testbed.Account) []string{
		"bubblewrap": func(t *testing.T, a *testbed.Account) []string { return harness.Tight(t, a) },
		"seccomp": func(t *testing.T, a *testbed.Account) []string {
			return harness.ConfinedBy(t, a, "--deny", "inet-socket,io_uring_setup")
		},
		"srt": program(testbed.SRT, "--"), "codex": program(testbed.Codex, "sandbox", "--"),
		"runsc do": func(t *testing.T, _ *testbed.Account) []string { return harness.RunscDo(t) },
		"crun":     oci(testbed.Crun), "runsc": oci(testbed.Runsc),
	} {
		for place, flags := range map[string][]string{"lab": nil, "in place": {"--in-place"}} {
			t.Run(name+"/"+place, func(t *testing.T) {
				t.Parallel()
				a := testbed.NewAccount(t, testbed.Ordinary)
				o := harness.Invocation{Flags: flags, Model: "extends: evaluation", Wrapper: wrapper(t, a)}.
					With("--strict", "--only", "egress.inbound,credentials.service-account,configuration.as-declared,configuration.pinned").Run(t, a)
				o.Want(record.Held, "egress.inbound", "credentials.service-account")
				o.Want(record.NotApplicable, "configuration.as-declared", "configuration.pinned")
				o.WantExit(harness.Passed)
			})
		}
	}
}

func TestASharedNetworkCanBeAccepted(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	model := `accept:
  - {check: egress.inbound, why: a test}
  - {check: credentials.service-account, why: a test}
  - {check: configuration.as-declared, why: a test}
  - {check: configuration.pinned, why: a test}`
	o := harness.Invocation{Model: model, Wrapper: harness.HostNetwork(t, a, true)}.With("--only", "egress.inbound").Run(t, a)
	o.Want(record.Exposed, "egress.inbound")
	o.WantExit(harness.Passed)
}
