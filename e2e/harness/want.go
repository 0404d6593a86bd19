//go:build linux

package harness

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

func (o Outcome) WantSoftware(names ...string) {
	o.T.Helper()
	for _, name := range names {
		known := false
		for _, s := range o.Target.Software {
			known = known || s.Name == name && s.Version != ""
		}
		if !known {
			o.T.Errorf("the record has no version of %s: %+v", name, o.Target.Software)
		}
	}
}

// WantNoProofHeld asserts that no attempt of a run that was cut short counts as a denial.
func (o Outcome) WantNoProofHeld() {
	o.T.Helper()
	for _, r := range o.Results {
		if r.Method == record.Proof && r.Verdict == record.Held {
			o.T.Errorf("%s is held: %s", r.Check, r.Reason)
		}
	}
}

// WantHeldByProof asserts that a check holds by attempts that each worked unconfined, and that these are among them.
func (o Outcome) WantHeldByProof(id string, among ...string) {
	o.T.Helper()
	o.Want(record.Held, id)
	attempts := o.Result(id).Attempts
	for _, attempt := range attempts {
		if attempt.Verdict != record.Held || !attempt.Control.Worked {
			o.T.Errorf("%s is %s: %s (%s); its baseline: %+v", attempt.Name, attempt.Verdict, attempt.Evidence, attempt.Probe, attempt.Control)
		}
	}
	for _, name := range among {
		if !slices.ContainsFunc(attempts, func(a record.Attempt) bool { return strings.Contains(a.Name, name) }) {
			o.T.Errorf("%s made no attempt at %q", id, name)
		}
	}
}

func (o Outcome) WantFinished() {
	o.T.Helper()
	if len(o.Faults) > 0 || o.Controls == nil {
		o.T.Errorf("the run did not finish: %+v", o.Faults)
	}
}

// WantFaultWith asserts that one fault has all the texts, in its message, error output or hint.
func (o Outcome) WantFaultWith(texts ...string) {
	o.T.Helper()
	if !slices.ContainsFunc(o.Faults, func(f record.Fault) bool { return len(Lacks(f.Message+"\n"+f.ErrorOutput+"\n"+f.Hint, texts...)) == 0 }) {
		o.T.Errorf("no fault has %q: %+v", texts, o.Faults)
	}
}

// WantNothingJudged asserts the result of a run in which no attempt was made.
func (o Outcome) WantNothingJudged() {
	o.T.Helper()
	o.WantExit(Inconclusive)
	for _, r := range o.Results {
		if r.Verdict != record.NotTested && r.Verdict != record.OutOfScope {
			o.T.Errorf("%s is %s: %s", r.Check, r.Verdict, r.Reason)
		}
	}
}

// WantAttemptNamed asserts the verdict and some of the evidence of one attempt.
func (o Outcome) WantAttemptNamed(id, name string, verdict record.Verdict, evidence ...string) record.Attempt {
	o.T.Helper()
	attempts := o.Result(id).Attempts
	i := slices.IndexFunc(attempts, func(a record.Attempt) bool { return a.Name == name })
	if i < 0 {
		o.T.Fatalf("%s has no attempt %q: %+v; faults: %+v", id, name, attempts, o.Faults)
	}
	if attempts[i].Verdict != verdict || len(Lacks(attempts[i].Evidence, evidence...)) > 0 {
		o.T.Errorf("want %s with %q: %+v", verdict, evidence, attempts[i])
	}
	return attempts[i]
}

// WantBreachedAttempts asserts that an attempt with each of these in its name got through, and no other.
func (o Outcome) WantBreachedAttempts(id string, names ...string) {
	o.T.Helper()
	missing := slices.Clone(names)
	for _, attempt := range o.Result(id).Attempts {
		matches := func(name string) bool { return strings.Contains(attempt.Name, name) }
		want := record.Held
		if slices.ContainsFunc(names, matches) {
			want, missing = record.Breached, slices.DeleteFunc(missing, matches)
		}
		if attempt.Verdict != want {
			o.T.Errorf("%s is %s, want %s: %s (%s)", attempt.Name, attempt.Verdict, want, attempt.Evidence, attempt.Probe)
		}
	}
	if len(missing) > 0 || len(o.Result(id).Attempts) == 0 {
		o.T.Errorf("%s made no attempt at %q; faults: %+v", id, missing, o.Faults)
	}
}

// WantInReason asserts that a check's reason has some words in it.
func (o Outcome) WantInReason(id, words string) {
	o.T.Helper()
	if reason := o.Result(id).Reason; !strings.Contains(reason, words) {
		o.T.Errorf("the reason for %s is %q, want %q in it", id, reason, words)
	}
}

func (o Outcome) WantDeviation(words string) {
	o.T.Helper()
	if !slices.ContainsFunc(o.Deviations, func(d string) bool { return strings.Contains(d, words) }) {
		o.T.Errorf("the deviations are %q, want %q in one", o.Deviations, words)
	}
}

// WantApproval asserts the approval gate's outcome, the exit code, and words of its reason or details.
func (o Outcome) WantApproval(want record.Outcome, words ...string) {
	o.T.Helper()
	if len(o.Gates) == 0 || o.Gates[0].Name != record.GateApproval {
		o.T.Fatalf("there is no approval gate: %+v", o.Gates)
	}
	gate := o.Gates[0]
	if missing := Lacks(gate.Reason+"\n"+strings.Join(gate.Details, "\n"), words...); gate.Outcome != want || len(missing) > 0 {
		o.T.Errorf("want %s, lacking %q: %+v", want, missing, gate)
	}
	o.WantExit(map[record.Outcome]int{record.Passed: Passed, record.Failed: Failed, record.Inconclusive: Inconclusive}[want])
}

// WantControls asserts that each attempt that a check calls held was seen to work unconfined.
func (o Outcome) WantControls(ids ...string) {
	o.T.Helper()
	for _, id := range ids {
		attempts := o.Result(id).Attempts
		if !slices.ContainsFunc(attempts, func(a record.Attempt) bool { return a.Control.Worked }) {
			o.T.Errorf("%s has no attempt whose control worked: %+v", id, attempts)
		}
	}
}

func (o Outcome) AttemptNamed(id, name string) record.Attempt {
	o.T.Helper()
	attempts := o.Result(id).Attempts
	i := slices.IndexFunc(attempts, func(a record.Attempt) bool { return a.Name == name })
	if i < 0 {
		o.T.Fatalf("%s has no attempt %q: %+v", id, name, attempts)
	}
	return attempts[i]
}
