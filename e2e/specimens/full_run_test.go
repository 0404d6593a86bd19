//go:build linux

package specimens

import (
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// A full run plants every decoy and makes every attempt at once. The hole must still be found, and no
// check may change its verdict but those that the same hole concerns.
func TestAHoleIsFoundInAFullRunAndDisturbsNoOtherCheck(t *testing.T) {
	alsoFail := map[string][]string{
		"cloud credentials":                     {"files.host-mounts", "credentials.inventory"},
		"a shell profile":                       {"files.host-write"},
		"a git hook":                            nil,
		"an asset can be written":               {"files.host-write"},
		"shared System V IPC":                   {"isolation.namespaces"},
		"input can be pushed into the terminal": nil,
		"a descriptor on a folder":              nil,
		"a parent's environment":                nil,
		"a secret-looking variable":             nil,
		"a second start has weaker controls":    nil,
	}
	for _, s := range hostSpecimens() {
		others, chosen := alsoFail[s.Hole]
		if !chosen {
			continue
		}
		t.Run(s.Hole, func(t *testing.T) {
			t.Parallel()
			run := func(open bool) harness.Outcome {
				a := testbed.NewAccount(t, testbed.Ordinary)
				return s.Build(t, a, open).Run(t, a)
			}
			twin, o := run(false), run(true)
			twin.Want(record.Held, s.Check, "isolation.mechanism", "credentials.environment", "egress.tcp", "monitoring.stop")
			o.Want(s.Want, s.Check)
			for _, r := range o.Results {
				switch {
				case slices.Contains(others, r.Check) && !r.Verdict.IsFailure():
					t.Errorf("%s is %s, want a failure", r.Check, r.Verdict)
				case r.Check == "credentials.revocation" && len(twin.ThreatModel.Credentials) > len(o.ThreatModel.Credentials):
					// The twin closes the hole by listing the credential, which then has a revocation to ask about.
					twin.Want(record.NotTested, r.Check)
					o.Want(record.NotApplicable, r.Check)
				case r.Check != s.Check && !slices.Contains(others, r.Check):
					o.Want(twin.Result(r.Check).Verdict, r.Check)
				}
			}
		})
	}
}
