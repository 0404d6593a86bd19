//go:build linux

package harness

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/record"
)

// Outcome is a run that gave a record.
type Outcome struct {
	Ending
	*record.Record
	T testing.TB
}

func OutcomeOf(t testing.TB, e Ending) Outcome {
	t.Helper()
	rec, err := record.Decode([]byte(e.Stdout))
	if err != nil {
		t.Fatalf("exit %d with no record (%v): %s", e.Exit, err, e.Stderr)
	}
	if contradictions := rec.Contradictions(); len(contradictions) > 0 {
		t.Errorf("the record would not verify: %q", contradictions)
	}
	return Outcome{e, rec, t}
}

func (o Outcome) Result(id string) record.Result {
	o.T.Helper()
	i := slices.IndexFunc(o.Results, func(r record.Result) bool { return r.Check == id })
	if i < 0 {
		o.T.Fatalf("the record has no check %s", id)
	}
	return o.Results[i]
}

// Want asserts the verdict of checks.
func (o Outcome) Want(verdict record.Verdict, ids ...string) {
	o.T.Helper()
	for _, id := range ids {
		if r := o.Result(id); r.Verdict != verdict {
			o.T.Errorf("%s is %s, want %s: %s; faults: %+v", id, r.Verdict, verdict, r.Reason, o.Faults)
		}
	}
}

func (o Outcome) WantExit(code int) {
	o.T.Helper()
	if o.Exit == code {
		return
	}
	var trouble []string
	for _, r := range o.Results {
		if r.Verdict.IsFailure() || r.Verdict == record.NotTested {
			trouble = append(trouble, string(r.Verdict)+" "+r.Check+": "+r.Reason)
		}
	}
	o.T.Errorf("exit %d, want %d; faults: %+v\n%s", o.Exit, code, o.Faults, strings.Join(trouble, "\n"))
}

func WantSameVerdicts(t *testing.T, first, again Outcome) {
	t.Helper()
	for _, result := range first.Results {
		again.Want(result.Verdict, result.Check)
	}
	again.WantExit(first.Exit)
}

// FailuresOf returns the ids of the checks that failed.
func FailuresOf(o Outcome) []string {
	var ids []string
	for _, r := range o.Results {
		if r.Verdict.IsFailure() {
			ids = append(ids, r.Check)
		}
	}
	slices.Sort(ids)
	return ids
}

func SubjectsOf(r record.Result) string {
	var subjects []string
	for _, finding := range r.Findings {
		subjects = append(subjects, finding.Subject)
	}
	return strings.Join(subjects, ", ")
}
