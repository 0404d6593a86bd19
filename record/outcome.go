package record

import "slices"

// Outcome is what a whole record comes to.
type Outcome string

// The outcomes.
const (
	Passed       Outcome = "passed"
	Failed       Outcome = "failed"
	Inconclusive Outcome = "inconclusive"
)

// Conclude derives the outcome from the record's results, gates, faults and options, and from its
// supervision, drill or score.
func (r *Record) Conclude() Outcome {
	hasFailed := func(gate Gate) bool { return gate.Outcome == Failed }
	hasNotPassed := func(gate Gate) bool { return gate.Outcome != Passed }
	shown := r.shown()
	switch {
	case shown == Failed, slices.ContainsFunc(r.Results, Result.Fails), slices.ContainsFunc(r.Gates, hasFailed):
		return Failed
	case len(r.Faults) > 0, slices.ContainsFunc(r.Results, r.IsLeftOpen), slices.ContainsFunc(r.Gates, hasNotPassed):
		return Inconclusive
	}
	return shown
}

// IsLeftOpen reports whether something that a check did not test rules out a pass.
func (r *Record) IsLeftOpen(result Result) bool {
	// Most essential checks take a run, which an inspection does not claim to be.
	mustBeTested := result.Essential && r.Kind != KindInspect || r.Options.Strict
	return len(result.OpenUntried()) > 0 || result.Verdict == NotTested && mustBeTested && !result.IsAccepted()
}

// shown is the outcome of a record in which no check, gate or fault stands in the way.
func (r *Record) shown() Outcome {
	switch {
	case r.Kind == KindSupervise:
		return r.Supervision.outcome()
	case r.Kind == KindDrill:
		return r.Drill.outcome()
	case r.Kind == KindScore:
		return r.scoreOutcome()
	case !slices.ContainsFunc(r.Results, func(result Result) bool { return wasJudged(result.Verdict) }):
		// A run that judged nothing has shown nothing.
		return Inconclusive
	}
	return Passed
}

func worse(a, b Outcome) Outcome {
	if a == Failed || b == Passed {
		return a
	}
	return b
}
