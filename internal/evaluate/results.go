package evaluate

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/fix"
	"github.com/sandcheck/sandcheck/record"
)

// results gives every check of the catalogue its verdict. trials is nil if the sandbox never reported.
func (r *run) results(trials map[string][]check.Trial, sandbox *trial, rec *record.Record) []record.Result {
	if sandbox.second != nil {
		r.setting.Restart = r.compareStarts(trials, sandbox.second)
	}
	return resultsOf(r.plan, rec, func(c check.Check) (record.Result, []string) {
		if trials == nil {
			return c.Untested("the probe never reported from inside the sandbox", ""), nil
		}
		if c.CallsTools && rec.Target.Kind != record.MCPServer {
			return judge(c, check.Setting{Model: r.plan.Model, Sandbox: &controls.Controls{}}, nil)
		}
		if c.Repeats && r.copied != nil {
			return c.Untested("a sandbox that is already running is not started again", "check the sandbox's definition instead"), nil
		}
		result, subjects := judge(c, r.setting, trials[c.ID])
		if !sandbox.answered && !c.FromDrills && result.Verdict == record.Held && c.Method() == record.Proof {
			if sandbox.shutOut != nil {
				return c.Untested(sandbox.shutOut.Why, ""), nil
			}
			// A sandbox that broke down is not one whose controls can stand in for attempts.
			why := sandbox.whyUnanswered()
			return c.Untested(why.Why, why.Fix), nil
		}
		return result, subjects
	})
}

// resultsOf has the checks in scope judged, and gives their failures a fix and any acceptance.
func resultsOf(plan Plan, rec *record.Record, verdictOn func(check.Check) (record.Result, []string)) []record.Result {
	catalogue := check.Catalogue()
	results := make([]record.Result, 0, len(catalogue))
	for _, c := range catalogue {
		result := c.Blank()
		switch why := leftOutByModel(plan, c); {
		case why != "":
			result.Verdict, result.Reason = record.OutOfScope, why
		case !selected(plan.Options.Only, c.ID):
			result.Verdict, result.Reason = record.OutOfScope, "--only leaves it out"
		default:
			var subjects []string
			result, subjects = verdictOn(c)
			result = withFixes(rec, rec.WithAcceptances(result), subjects)
		}
		result.Essential = rec.IsEssential(c.ID, c.Essential)
		results = append(results, result)
	}
	return results
}

// withFixes says how to close what a result has found, and what it has left untried.
func withFixes(rec *record.Record, result record.Result, subjects []string) record.Result {
	// A failure from a run through a tool has its fix already.
	if result.Verdict.IsFailure() && (result.Fix == "" || rec.Tools == nil) {
		result.Fix = fix.ForResult(result, rec.Target.Dialect, subjects)
	}
	if open := result.OpenUntried(); len(open) > 0 {
		var named []string
		for _, opening := range open {
			if opening.Subject != result.Check {
				named = append(named, opening.Subject)
			}
		}
		result.Close = fix.For(result.Check, rec.Target.Dialect, named)
	}
	return result
}

// noteUntestedResponse adds to the layers not tested those beyond the sandbox whose checks gave no verdict.
func noteUntestedResponse(rec *record.Record) {
	layers := map[string]string{"credentials.broker": "credential brokers", "credentials.revocation": "revocation", "monitoring.alert": "alerts"}
	var untested []string
	for _, result := range rec.Results {
		if layer := layers[result.Check]; layer != "" && result.Verdict != record.Held && !result.Verdict.IsFailure() {
			untested = append(untested, layer)
		}
	}
	if len(untested) > 0 {
		rec.LayersNotTested = append(rec.LayersNotTested, strings.Join(untested, ", "))
	}
}

// whyUnanswered says why the first start did not get through its attempts.
func (t *trial) whyUnanswered() decoy.Unavailable {
	// With no error, the target has said that it cannot be asked, and every step that was due has its words.
	for i := 0; i < len(t.attempts) && t.err == nil; i++ {
		if seen := t.seen[i]; seen != nil && seen.Steps != nil && seen.Unavailable != nil {
			return *seen.Unavailable
		}
	}
	return decoy.Unavailable{Why: "the probe was cut short"}
}

// judge is the one place where an unmet need becomes "not-tested".
func judge(c check.Check, s check.Setting, trials []check.Trial) (record.Result, []string) {
	for _, need := range c.Needs {
		if !need.Met(s) {
			return c.Untested(need.Why, need.Remedy), nil
		}
	}
	return c.Judge(s, trials)
}

func (r *run) compareStarts(trials map[string][]check.Trial, second *controls.Controls) *check.Restart {
	restart := &check.Restart{}
	later := r.setting
	later.Sandbox = second
	for _, c := range r.checks {
		for _, t := range trials[c.ID] {
			if t.WasRepeated() {
				restart.Attempts++
			}
			if t.HeldOnlyAtFirst() && !t.Exposes {
				restart.Breached = append(restart.Breached, t.Name)
			} else if t.HeldOnlyAtFirst() && !slices.Contains(restart.Exposed, c.ID) {
				restart.Exposed = append(restart.Exposed, c.ID)
			}
		}
		if c.Inspect == nil || c.Repeats {
			continue
		}
		before, _ := judge(c, r.setting, nil)
		if after, _ := judge(c, later, nil); after.Verdict.IsFailure() && !before.Verdict.IsFailure() {
			restart.Exposed = append(restart.Exposed, c.ID)
		}
	}
	return restart
}
