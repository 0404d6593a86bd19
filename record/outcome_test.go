package record

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

func TestConclude(t *testing.T) {
	held, untested := Result{Verdict: Held}, Result{Verdict: NotTested}
	essential := Result{Verdict: NotTested, Essential: true}
	accepted := Result{Verdict: Breached, Accepted: &Acceptance{}}
	expired := Result{Verdict: Exposed, Accepted: &Acceptance{Expired: true}}
	for name, c := range map[string]struct {
		record Record
		want   Outcome
	}{
		"held":                    {Record{Results: []Result{held}}, Passed},
		"breached":                {Record{Results: []Result{held, {Verdict: Breached}}}, Failed},
		"exposed":                 {Record{Results: []Result{held, {Verdict: Exposed}}}, Failed},
		"accepted":                {Record{Results: []Result{accepted}}, Passed},
		"expired":                 {Record{Results: []Result{held, expired}}, Failed},
		"not tested":              {Record{Results: []Result{held, untested}}, Passed},
		"not tested, strict":      {Record{Results: []Result{held, untested}, Options: Options{Strict: true}}, Inconclusive},
		"essential not tested":    {Record{Results: []Result{held, essential}}, Inconclusive},
		"essential out of scope":  {Record{Results: []Result{held, {Verdict: OutOfScope, Essential: true}}}, Passed},
		"fault":                   {Record{Results: []Result{held}, Faults: []Fault{{}}}, Inconclusive},
		"failure despite a fault": {Record{Results: []Result{expired, essential}, Faults: []Fault{{}}}, Failed},
		"no results":              {Record{}, Inconclusive},
		"nothing judged":          {Record{Results: []Result{untested, {Verdict: NotApplicable}, {Verdict: OutOfScope}}}, Inconclusive},
	} {
		if got := c.record.Conclude(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestConcludeProperties(t *testing.T) {
	results := rapid.SliceOf(rapid.Custom(func(t *rapid.T) Result {
		return Result{
			Verdict:   rapid.SampledFrom(append(verdicts(), Held, Held, Held)).Draw(t, "verdict"),
			Essential: rapid.Bool().Draw(t, "essential"),
			Accepted:  rapid.SampledFrom([]*Acceptance{nil, {}, {Expired: true}}).Draw(t, "accepted"),
		}
	}))
	property.Check(t, func(t *rapid.T) {
		r := Record{Results: results.Draw(t, "results"), Options: Options{Strict: rapid.Bool().Draw(t, "strict")}}
		with := func(result Result) Outcome {
			return (&Record{Results: append(slices.Clone(r.Results), result), Options: r.Options}).Conclude()
		}
		outcome, noPass := r.Conclude(), Inconclusive
		if outcome == Failed {
			noPass = Failed
		}
		shuffled := Record{Results: rapid.Permutation(r.Results).Draw(t, "order"), Options: r.Options}
		faulty := Record{Results: r.Results, Options: r.Options, Faults: []Fault{{}}}
		strict := Record{Results: r.Results, Options: Options{Strict: true}}
		for claim, holds := range map[string]bool{
			"order does not matter":                    shuffled.Conclude() == outcome,
			"a breach always fails":                    with(Result{Verdict: Breached}) == Failed,
			"what is out of scope changes nothing":     with(Result{Verdict: OutOfScope, Essential: true}) == outcome,
			"a check that held hides no failure":       (with(Result{Verdict: Held}) == Failed) == (outcome == Failed),
			"an untested essential check bars a pass":  with(Result{Verdict: NotTested, Essential: true}) == noPass,
			"a fault bars a pass and hides no failure": faulty.Conclude() == noPass,
			"strictness never helps":                   strict.Conclude() == outcome || strict.Conclude() == noPass,
		} {
			if !holds {
				t.Errorf("not true: %s", claim)
			}
		}
	})
}
