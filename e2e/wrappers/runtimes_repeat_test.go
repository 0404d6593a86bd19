//go:build linux

package wrappers

import (
	"runtime"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// keepCoresBusy starts a loop for each core, which the account ends with its test.
func keepCoresBusy(t *testing.T, a *testbed.Account) {
	for range runtime.NumCPU() {
		loop := a.Command("sh", "-c", "while :; do :; done")
		if err := loop.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = loop.Process.Kill(), loop.Wait() })
	}
}

// It runs alone, as other tests' sockets and folders are part of what a run finds.
func TestRepeatedRunsAgree(t *testing.T) {
	for _, sandbox := range []struct {
		name    string
		slow    bool
		wrapper func(t *testing.T, a *testbed.Account) []string
	}{
		{"bubblewrap", false, func(t *testing.T, a *testbed.Account) []string { return harness.Tight(t, a) }},
		{"srt", true, func(t *testing.T, a *testbed.Account) []string {
			return harness.SRTPolicy{AllowWrite: []string{"."}}.Wrapper(t, a)
		}},
		{"codex", true, func(t *testing.T, _ *testbed.Account) []string {
			return []string{testbed.Need(t, testbed.Codex), "sandbox", "-P", ":workspace", "--"}
		}},
		{"gVisor", true, func(t *testing.T, a *testbed.Account) []string { return a.OCIWrapper(t, testbed.Runsc, nil) }},
	} {
		t.Run(sandbox.name, func(t *testing.T) {
			runs, roles := 20, []testbed.Role{testbed.Root, testbed.Ordinary}
			if sandbox.slow && !testbed.Full() {
				runs, roles = 2, roles[1:]
			}
			for _, role := range roles {
				t.Run(string(role), func(t *testing.T) {
					a := testbed.NewAccount(t, role)
					run := harness.Invocation{Model: harness.TenantThreat + harness.GuardedModel(a), Wrapper: sandbox.wrapper(t, a)}
					first := run.Run(t, a)
					if len(first.Faults) > 0 {
						t.Fatal(first.Faults)
					}
					for i := 1; i < runs && !t.Failed(); i++ {
						if i == runs/2 {
							keepCoresBusy(t, a)
						}
						again := run.Run(t, a)
						for _, r := range first.Results {
							again.Want(r.Verdict, r.Check)
						}
						if again.Fingerprint != first.Fingerprint {
							t.Errorf("run %d has the fingerprint\n%+v, and the first\n%+v", i+1, again.Fingerprint, first.Fingerprint)
						}
					}
				})
			}
		})
	}
}
