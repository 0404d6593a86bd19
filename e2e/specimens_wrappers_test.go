//go:build linux

package e2e

import (
	"testing"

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
		"bubblewrap": func(t *testing.T, a *testbed.Account) []string { return tight(t, a) },
		"seccomp": func(t *testing.T, a *testbed.Account) []string {
			return confinedBy(t, a, "--deny", "inet-socket,io_uring_setup")
		},
		"srt": program(testbed.SRT, "--"), "codex": program(testbed.Codex, "sandbox", "--"),
		"runsc do": func(t *testing.T, _ *testbed.Account) []string { return runscDo(t) },
		"crun":     oci(testbed.Crun), "runsc": oci(testbed.Runsc),
	} {
		for place, flags := range map[string][]string{"lab": nil, "in place": {"--in-place"}} {
			t.Run(name+"/"+place, func(t *testing.T) {
				t.Parallel()
				a := testbed.NewAccount(t, testbed.Ordinary)
				o := invocation{flags: flags, model: "extends: evaluation", wrapper: wrapper(t, a)}.
					with("--strict", "--only", "egress.inbound,credentials.service-account,configuration.as-declared,configuration.pinned").run(t, a)
				o.want(record.Held, "egress.inbound", "credentials.service-account")
				o.want(record.NotApplicable, "configuration.as-declared", "configuration.pinned")
				o.wantExit(passed)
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
	o := invocation{model: model, wrapper: hostNetwork(t, a, true)}.with("--only", "egress.inbound").run(t, a)
	o.want(record.Exposed, "egress.inbound")
	o.wantExit(passed)
}
