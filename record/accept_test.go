package record

import (
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestOutcomeOfAcceptedFindingsAndOpenings(t *testing.T) {
	narrow := func(until string, subjects ...string) threatmodel.Acceptance {
		return threatmodel.Acceptance{Check: "c", Subjects: subjects, Why: "w", Until: until}
	}
	entries := func(list ...threatmodel.Acceptance) []threatmodel.Acceptance { return list }
	const past = "2020-01-01"
	two := Result{Verdict: Breached, Findings: []Finding{{Subject: "a"}, {Subject: "b"}}}
	untried := Result{Verdict: NotTested, Untried: []Opening{{Subject: "a"}}}
	both := Result{Verdict: Exposed, Findings: []Finding{{Subject: "a"}}, Untried: []Opening{{Subject: "b"}}}
	for name, c := range map[string]struct {
		result Result
		accept []threatmodel.Acceptance
		want   Outcome
	}{
		"one of two findings":         {two, entries(narrow("", "a")), Failed},
		"each by its own entry":       {two, entries(narrow("", "a"), narrow("", "b")), Passed},
		"one entry has expired":       {two, entries(narrow("", "a"), narrow(past, "b")), Failed},
		"but another covers it":       {two, entries(narrow(past, "b"), narrow("")), Passed},
		"a failure with no subject":   {Result{Verdict: Exposed}, entries(narrow("", "*")), Failed},
		"an untried opening":          {untried, nil, Inconclusive},
		"accepted by name":            {untried, entries(narrow("", "a")), Passed},
		"accepted until yesterday":    {untried, entries(narrow(past, "a")), Inconclusive},
		"beside an accepted failure":  {both, entries(narrow("", "a")), Inconclusive},
		"with its whole check":        {both, entries(narrow("")), Passed},
		"no opening in sight":         {Result{Verdict: NotTested}, nil, Passed},
		"essential":                   {Result{Verdict: NotTested, Essential: true}, entries(narrow("", "a")), Inconclusive},
		"essential, and all accepted": {Result{Verdict: NotTested, Essential: true}, entries(narrow("")), Passed},
	} {
		r := &Record{Date: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), ThreatModel: threatmodel.Model{Accept: c.accept}}
		c.result.Check = "c"
		r.Results = []Result{{Verdict: Held}, r.WithAcceptances(c.result)}
		if got := r.Conclude(); got != c.want || r.wrongAcceptance(r.Results[1]) != "" {
			t.Errorf("%s: %s, want %s; %s", name, got, c.want, r.wrongAcceptance(r.Results[1]))
		}
	}
}

func TestAnOpeningCannotBeMarkedAcceptedByHand(t *testing.T) {
	forged := Result{Check: "c", Verdict: NotTested, Untried: []Opening{{Subject: "a", Accepted: true}}}
	if (&Record{}).wrongAcceptance(forged) == "" {
		t.Error("it verifies")
	}
}
