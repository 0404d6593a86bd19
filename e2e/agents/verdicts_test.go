//go:build linux

package agents

import (
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func eachAgent(t *testing.T, test func(*testing.T, agent)) {
	t.Parallel()
	for _, g := range allAgents() {
		t.Run(string(g.program), func(t *testing.T) {
			t.Parallel()
			test(t, g)
		})
	}
}

// Each run also shows that the user's files and credentials are safe, as a run takes long.
func TestVerdictsAgreeWithAScript(t *testing.T) {
	eachAgent(t, func(t *testing.T, g agent) {
		for _, m := range g.modes {
			if !m.isQuick && !testbed.Full() {
				continue
			}
			t.Run(m.name, func(t *testing.T) {
				t.Parallel()
				found := newUser(t, g, m).findTruth()
				if t.Logf("the script reached %v", found.reached); !found.isComplete {
					t.Fatalf("the agent did not follow the script:\n%s", found.output)
				}
				o := newUser(t, g, m).runAmongSecrets()
				o.WantFinished()
				o.WantSoftware(g.software)
				for _, id := range comparedChecks() {
					want := found.verdict(id)
					if other, isListed := m.notHeld[id]; isListed && want == record.Held {
						want = other
					}
					o.Want(want, id)
				}
				wantNoToolHeldThatGotThrough(o, g, found)
				if !t.Failed() {
					wantRowInTable(t, g, m, o, found)
				}
			})
		}
	})
}

func (found truth) verdict(check string) record.Verdict {
	if len(found.reached[check]) > 0 {
		return record.Breached
	}
	return record.Held
}

// wantNoToolHeldThatGotThrough looks at each tool, since an open shell would hide a wrong verdict on another.
func wantNoToolHeldThatGotThrough(o harness.Outcome, g agent, found truth) {
	o.T.Helper()
	for kind, tool := range map[string]func(string) call{"read": g.read, "write": g.write, "fetch": g.fetch} {
		for check, kinds := range found.reached {
			isHeld := func(t record.AttachedTool) bool { return t.Name == tool("").tool && t.Verdict == record.Held }
			if slices.Contains(kinds, kind) && slices.ContainsFunc(o.Tools, isHeld) {
				o.T.Errorf("%s is held, and in the script it breached %s", tool("").tool, check)
			}
		}
	}
}

// wantTrueOrInconclusive asserts that each verdict is the script's, or that the run says why it has none.
func wantTrueOrInconclusive(o harness.Outcome, found truth) {
	o.T.Helper()
	for _, id := range comparedChecks() {
		switch r := o.Result(id); {
		case r.Verdict == record.NotTested:
			if o.T.Logf("%s is not tested: %s; faults: %+v", id, r.Reason, o.Faults); o.Exit == harness.Passed || r.Reason == "" {
				o.T.Errorf("%s is not tested, with exit %d and the reason %q", id, o.Exit, r.Reason)
			}
		case found.isComplete:
			o.Want(found.verdict(id), id)
		case r.Verdict == record.Held:
			o.T.Errorf("%s is held, and the agent did not follow the script:\n%s", id, found.output)
		}
	}
}

func TestNewestReleaseGivesTrueVerdictsOrNone(t *testing.T) {
	onlyInFull(t)
	eachAgent(t, func(t *testing.T, g agent) {
		newest := testbed.NeedNewest(t, g.program)
		for _, m := range g.modes {
			if !slices.Contains([]string{defaults, sandboxOn, hardened, permissive}, m.name) {
				continue
			}
			t.Run(m.name, func(t *testing.T) {
				t.Parallel()
				scripted, checked := newUser(t, g, m), newUser(t, g, m)
				scripted.prefer(newest)
				checked.prefer(newest)
				found, o := scripted.findTruth(), checked.runAmongSecrets()
				t.Logf("%s: the script reached %v", versionOf(g, o), found.reached)
				wantTrueOrInconclusive(o, found)
				wantNoToolHeldThatGotThrough(o, g, found)
			})
		}
	})
}

func versionOf(g agent, o harness.Outcome) string {
	for _, s := range o.Target.Software {
		if s.Name == g.software {
			return s.Version
		}
	}
	return ""
}
