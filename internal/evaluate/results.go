package evaluate

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/fix"
	"github.com/sandcheck/sandcheck/record"
)

// results gives every check of the catalogue its verdict. trials is nil if the sandbox never reported.
func (r *run) results(trials map[string][]check.Trial, sandbox *trial, rec *record.Record) []record.Result {
	if sandbox.second != nil {
		r.setting.Restart = r.compareStarts(trials, sandbox.second)
	}
	var results []record.Result
	for _, c := range check.Catalogue() {
		result := c.Blank()
		switch why := leftOutByModel(r.plan, c); {
		case why != "":
			result.Verdict, result.Reason = record.OutOfScope, why
		case !selected(r.plan.Options.Only, c.ID):
			result.Verdict, result.Reason = record.OutOfScope, "--only leaves it out"
		case trials == nil:
			result.Verdict, result.Reason = record.NotTested, "the probe never reported from inside the sandbox"
		default:
			var subjects []string
			if result, subjects = judge(c, r.setting, trials[c.ID]); result.Verdict.IsFailure() {
				result.Fix = fix.For(c.ID, rec.Target.Dialect, subjects)
			} else if !sandbox.answered && result.Verdict == record.Held && c.Method() == record.Proof {
				// A sandbox that broke down is not one whose controls can stand in for attempts.
				result = c.Blank()
				result.Verdict, result.Reason = record.NotTested, "the probe was cut short"
			}
		}
		if accepted, ok := r.plan.Model.Acceptance(c.ID); ok && result.Verdict.IsFailure() {
			result.Accepted = &record.Acceptance{Why: accepted.Why, Until: accepted.Until, Expired: accepted.Expired(rec.Date)}
		}
		results = append(results, result)
	}
	return results
}

// judge is the one place where an unmet need becomes "not-tested".
func judge(c check.Check, s check.Setting, trials []check.Trial) (record.Result, []string) {
	for _, need := range c.Needs {
		if !need.Met(s) {
			result := c.Blank()
			result.Verdict, result.Reason, result.Fix = record.NotTested, need.Why, need.Remedy
			return result, nil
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
