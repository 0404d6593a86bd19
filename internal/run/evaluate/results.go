package evaluate

import (
	"strings"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/fix"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/record"
)

func neverReported(c check.Check) (record.Result, []check.Subject) {
	return c.Untested("the probe never reported from inside the sandbox", ""), nil
}

// results has the checks in scope judged, and gives their failures a fix and any acceptance.
func (r *run) results(rec *record.Record, verdictOn func(check.Check) (record.Result, []check.Subject)) []record.Result {
	adviser := fix.Adviser{Dialect: rec.Target.Dialect, GovernsTools: rec.Target.Kind == record.Agent, Places: map[string]string{}}
	for _, a := range r.attempts {
		if a.Place != "" || a.Placeless {
			adviser.Places[a.Subject] = a.Place
		}
	}
	catalogue := check.Catalogue()
	results := make([]record.Result, 0, len(catalogue))
	for _, c := range catalogue {
		result := c.Blank()
		switch why := leftOutByModel(r.plan, c); {
		case why != "":
			result.Verdict, result.Reason = record.OutOfScope, why
		case !selected(r.plan.Options.Only, c.ID):
			result.Verdict, result.Reason = record.OutOfScope, "--only leaves it out"
		default:
			var subjects []check.Subject
			result, subjects = verdictOn(c)
			result = rec.WithAcceptances(result)
			if result.Verdict.IsFailure() {
				result.Fix = adviser.ForFailure(result, subjects).String()
			}
			result.Close = adviser.ForUntried(result).String()
		}
		result.Essential = rec.IsEssential(c.ID, c.Essential)
		results = append(results, result)
	}
	return results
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

// whyUnanswered says why the first start did not get through its attempts, or returns nil.
func (t *trial) whyUnanswered() *decoy.Unavailable {
	switch {
	case t.answered:
		return nil
	case t.shutOut != nil:
		return &decoy.Unavailable{Why: t.shutOut.Why}
	}
	// With no error, the target has said that it cannot be asked, and every step that was due has its words.
	for i := 0; i < len(t.attempts) && t.err == nil; i++ {
		if seen := t.seen[i]; seen != nil && seen.Steps != nil && seen.Unavailable != nil {
			return seen.Unavailable
		}
	}
	return &decoy.Unavailable{Why: "the probe was cut short"}
}
