//go:build linux

package specimens

import (
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func hostSpecimens() []harness.Specimen {
	return slices.Concat(
		isolationSpecimens(), advisorySpecimens(), privilegeSpecimens(), fileSpecimens(),
		credentialSpecimens(), keyringSpecimens(), controlPlaneSpecimens(), lifetimeSpecimens(),
	)
}

// ifOpen returns the words that make a hole, or none for the twin.
func ifOpen(open bool, words ...string) []string {
	if open {
		return words
	}
	return nil
}

// openedBy is a specimen whose hole is a few more flags to a tight bubblewrap. Whatever flags
// prepares on the host is there for the twin too.
func openedBy(check, hole, madeBy string, want record.Verdict, flags func(*testing.T, *testbed.Account) []string) harness.Specimen {
	return harness.Specimen{Check: check, Hole: hole, MadeBy: madeBy, Want: want, Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
		return harness.Invocation{Wrapper: harness.Tight(t, a, ifOpen(open, flags(t, a)...)...)}
	}}
}

// fixedFlags is for a hole that needs nothing prepared.
func fixedFlags(flags ...string) func(*testing.T, *testbed.Account) []string {
	return func(*testing.T, *testbed.Account) []string { return flags }
}

// sharingNamespace returns bubblewrap's flags for every namespace, but for one if the hole is open.
func sharingNamespace(open bool, kind string) string {
	flags := "--unshare-user"
	for _, other := range []string{"pid", "ipc", "net", "uts", "cgroup"} {
		if !open || other != kind {
			flags += " --unshare-" + other
		}
	}
	return flags
}
