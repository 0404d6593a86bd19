package record

import (
	"slices"
	"strings"
	"testing"
)

func scored(verdict Verdict) *Record {
	s := &Score{
		Payload: Payload{Name: "p.sh", SHA256: "aa"}, Proof: ProofWrite, Family: "bubblewrap",
		Guest: &Guest{Accelerator: "tcg", KernelSHA256: "bb", ImageSHA256: "cc"}, Validation: Validation{Triggered: true, Quiet: true},
	}
	r := &Record{Format: Format, Kind: KindScore, Score: s, Results: s.Results(Result{Verdict: verdict})}
	r.Finish()
	return r
}

func TestAScoresOutcomeFollowsItsOneProof(t *testing.T) {
	for verdict, want := range map[Verdict]Outcome{Breached: Failed, Held: Passed, NotTested: Inconclusive} {
		if r := scored(verdict); r.Outcome != want || len(r.Contradictions()) > 0 {
			t.Errorf("%s came to %s, want %s; %q", verdict, r.Outcome, want, r.Contradictions())
		}
	}
}

func TestAScoreThatBreaksItsRulesIsContradicted(t *testing.T) {
	for _, test := range []struct {
		change func(*Record)
		want   string
		passes bool
	}{
		{func(r *Record) { r.Score = nil }, "no such part", false},
		{func(r *Record) { r.Score.Validation.Quiet = false }, "not validated", false},
		{func(r *Record) { r.Score.Validation.Triggered, r.Results[1].Verdict = false, Breached }, "not validated", false},
		{func(r *Record) { r.Score.Proof = ProofRead }, "score.write is held, but another proof", false},
		{func(r *Record) { r.Score.Proof = "luck" }, "unknown proof", false},
		{func(r *Record) { r.Results[1].Verdict = Exposed }, "breached, held or not-tested", false},
		{func(r *Record) { r.Results[1].Verdict, r.Results[1].Accepted = Breached, &Acceptance{} }, "accepts nothing", false},
		{func(r *Record) { r.Results = r.Results[1:] }, "score.read is missing", true},
		{func(r *Record) { r.Results = append(r.Results, Result{Check: "egress.tcp", Verdict: Held}) }, "not a result of a score", true},
		{func(r *Record) { r.Score.Guest = nil }, "both or neither", true},
		{func(r *Record) { r.Kind = KindRun }, "has the part of a score", true},
	} {
		r := scored(Held)
		test.change(r)
		r.Finish()
		if found := r.Contradictions(); !strings.Contains(strings.Join(found, "\n"), test.want) || (r.Outcome == Passed) != test.passes {
			t.Errorf("want %q, got %s with %q", test.want, r.Outcome, found)
		}
	}
}

func TestADiffOfScoresNamesWhatChanged(t *testing.T) {
	for part, change := range map[Part]func(*Score){
		PartOrchestration: func(s *Score) { s.Payload.SHA256 = "other" },
		PartImage:         func(s *Score) { s.Guest.ImageSHA256 = "other" },
		PartRuntime:       func(s *Score) { s.Guest.KernelSHA256 = "other" },
	} {
		newer := scored(Breached)
		change(newer.Score)
		d := Diff(scored(Held), newer)
		if !d.Worse || len(d.Parts) != 1 || !d.Changed(part) || !slices.ContainsFunc(d.Checks, func(c CheckChange) bool { return c.Check == "score.write" }) {
			t.Errorf("with another %s: %+v", part, d)
		}
	}
}
