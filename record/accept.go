package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/threatmodel"
)

// Acceptance gives the terms on which the threat model accepts a result. Where that takes several
// of its entries, it has all their reasons and the earliest end.
type Acceptance struct {
	Why   string `json:"why"`
	Until string `json:"until,omitempty"`
	// Expired means that the finding counts again.
	Expired bool `json:"expired,omitempty"`
}

// IsAccepted reports whether a current acceptance covers the result's verdict.
func (r Result) IsAccepted() bool { return r.Accepted != nil && !r.Accepted.Expired }

// Fails reports whether the result is a failure that no current acceptance covers.
func (r Result) Fails() bool { return r.Verdict.IsFailure() && !r.IsAccepted() }

// OpenSubjects returns the subjects of a failure that no current acceptance covers.
func (r Result) OpenSubjects() (subjects []string) {
	for _, f := range r.Findings {
		if !f.Accepted {
			subjects = append(subjects, f.Subject)
		}
	}
	return subjects
}

// OpenUntried returns the untried openings that no current acceptance covers.
func (r Result) OpenUntried() []Opening {
	return slices.DeleteFunc(slices.Clone(r.Untried), func(o Opening) bool { return o.Accepted })
}

// WithAcceptances returns a result in which all that the threat model accepts is marked, and nothing else.
func (r *Record) WithAcceptances(result Result) Result {
	var entries []acceptanceEntry
	for _, a := range r.ThreatModel.Acceptances(result.Check) {
		entries = append(entries, acceptanceEntry{a, a.Coverage(r.Target.Workspace, r.Target.Home), a.Expired(r.Date)})
	}
	result.Accepted, result.Findings, result.Untried = nil, slices.Clone(result.Findings), slices.Clone(result.Untried)
	var failed, untried []string
	for i, f := range result.Findings {
		failed, result.Findings[i].Accepted = append(failed, f.Subject), isCovered(entries, f.Subject)
	}
	for i, o := range result.Untried {
		untried, result.Untried[i].Accepted = append(untried, o.Subject), isCovered(entries, o.Subject)
	}
	if result.Verdict.IsFailure() {
		result.Accepted = termsFor(entries, failed)
	} else if result.Verdict == NotTested {
		result.Accepted = termsFor(entries, untried)
	}
	return result
}

type acceptanceEntry struct {
	threatmodel.Acceptance
	covers  func(subject string) bool
	expired bool
}

// entryFor prefers a current entry to one that has expired. It returns -1 if none covers the subject,
// and only one for the whole check covers a finding that has no subject.
func entryFor(entries []acceptanceEntry, subject string) int {
	found := -1
	for i, entry := range entries {
		if subject == "" && len(entry.Subjects) > 0 || !entry.covers(subject) {
			continue
		}
		if !entry.expired {
			return i
		}
		found = i
	}
	return found
}

func isCovered(entries []acceptanceEntry, subject string) bool {
	i := entryFor(entries, subject)
	return i >= 0 && !entries[i].expired
}

// termsFor returns nil unless each subject has an entry.
func termsFor(entries []acceptanceEntry, subjects []string) *Acceptance {
	if len(subjects) == 0 {
		subjects = []string{""}
	}
	var terms Acceptance
	var reasons []string
	for _, subject := range subjects {
		i := entryFor(entries, subject)
		if i < 0 {
			return nil
		}
		entry := entries[i]
		if !slices.Contains(reasons, entry.Why) {
			reasons = append(reasons, entry.Why)
		}
		if terms.Until == "" || entry.Until != "" && entry.Until < terms.Until {
			terms.Until = entry.Until
		}
		terms.Expired = terms.Expired || entry.expired
	}
	terms.Why = strings.Join(reasons, "; ")
	return &terms
}

func (r *Record) wrongAcceptance(result Result) string {
	due := r.WithAcceptances(result)
	switch got := result.Accepted; {
	case got == nil && due.Accepted != nil && result.Verdict.IsFailure():
		return "is not marked as accepted, but the threat model accepts it"
	case got == nil:
		// To leave a check that was not tested unaccepted can only make the outcome stricter.
	case due.Accepted == nil:
		return "is marked as accepted, but is no failure that the threat model accepts"
	case got.Why != due.Accepted.Why || got.Until != due.Accepted.Until:
		return "is accepted on other terms than the threat model's"
	case got.Expired != due.Accepted.Expired:
		return fmt.Sprintf("is accepted with expired set to %t, which does not follow from the record's date", got.Expired)
	}
	if !slices.Equal(result.Findings, due.Findings) || !slices.Equal(result.Untried, due.Untried) {
		return "marks other subjects as accepted than the threat model does"
	}
	return ""
}
