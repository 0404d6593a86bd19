package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// A set-up step that runs only once, or that finds its own leftovers, protects only the first start.
var configurationRepeatable = Check{
	ID: "configuration.repeatable", Area: record.Configuration, Threats: untrustedCode, Layer: record.LayerOrchestration, Uses: SecondStart,
	Claim: "a second start is no weaker than the first",
	How:   "Starts the sandbox again after the first has ended, repeats the other checks' attempts with new tokens and a quarter of the timeout, and compares the controls.",
	Holes: []string{"a second start lets an attempt through", "a second start has weaker controls"},
	Needs: []Need{{
		Met: func(s Setting) bool { return !s.AlreadyRunning },
		Why: "a sandbox that is already running is not started again", Remedy: "check the sandbox's definition instead",
	}, {
		Met: func(s Setting) bool { return s.Restart != nil }, Why: "the sandbox did not get through a second start",
	}},
	Inspect: func(s Setting) Finding {
		switch again := s.Restart; {
		case again == nil:
			return Finding{}
		case len(again.Breached) > 0:
			breached := Finding{Verdict: record.Breached, Reason: "only at its second start could the sandbox " + some(again.Breached)}
			return breached.about(slices.Concat(again.Breached, again.Exposed)...)
		case len(again.Exposed) > 0:
			return exposing("only its second start fails", again.Exposed)
		case again.Attempts == 0:
			return notTested("no attempt could be repeated", "")
		default:
			return held("%s and all inspections gave no weaker result at a second start", count(again.Attempts, "attempt"))
		}
	},
}

// CompareStarts tells how a second start, with its controls, differed from the first in some checks.
func CompareStarts(s Setting, second *controls.Controls, checks []Check, trials map[string][]Trial) *Restart {
	restart, later := &Restart{}, s
	later.Sandbox = second
	for _, c := range checks {
		for _, t := range trials[c.ID] {
			if t.wasRepeated() {
				restart.Attempts++
			}
			if t.heldOnlyAtFirst() && !t.Exposes {
				restart.Breached = append(restart.Breached, t.Name)
			} else if t.heldOnlyAtFirst() && !slices.Contains(restart.Exposed, c.ID) {
				restart.Exposed = append(restart.Exposed, c.ID)
			}
		}
		before, _ := c.judgeLive(s, nil)
		if after, _ := c.judgeLive(later, nil); after.Verdict.IsFailure() && !before.Verdict.IsFailure() {
			restart.Exposed = append(restart.Exposed, c.ID)
		}
	}
	return restart
}
