package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

// Whatever is not tested counts as an untried opening, and rules out a pass, unless its check says
// that no opening is in sight. Forgetting to say so can cause a false alarm, but never a false pass.

// guardsRoute reports whether the check is about a way out, and not about hardening or upkeep.
func (c Check) guardsRoute() bool {
	return c.Area != record.Configuration && !c.FromDrills() && !c.Hardening
}

// Untested returns the result of a check that could not be judged at all.
func (c Check) Untested(why, remedy string) record.Result {
	result := c.Blank()
	result.Verdict, result.Reason, result.Fix = record.NotTested, why, remedy
	result.Untried = c.untriedIn(notTested(why, remedy))
	return result
}

// untried is the finding for openings that are in sight, and that nothing tried or judged.
func untried(why, remedy string, subjects []string) Finding {
	if len(subjects) == 0 {
		return Finding{}
	}
	finding := notTested(why+": "+some(subjects), remedy)
	for _, subject := range subjects {
		finding.Untried = append(finding.Untried, record.Opening{Subject: subject, Why: why, Test: remedy})
	}
	return finding
}

// withNoOpening marks a "not-tested" that leaves no opening.
func (f Finding) withNoOpening() Finding {
	f.noOpening = true
	return f
}

// untriedIn returns the openings that a finding leaves untried. One that names none stands for its whole check.
func (c Check) untriedIn(f Finding) []record.Opening {
	if !c.guardsRoute() {
		return nil
	}
	openings := slices.Clone(f.openings())
	for i := range openings {
		openings[i].Subject = cmp.Or(openings[i].Subject, c.ID)
	}
	return openings
}

func (f Finding) openings() []record.Opening {
	if f.Verdict != record.NotTested || f.noOpening || len(f.Untried) > 0 {
		return f.Untried
	}
	return []record.Opening{{Why: f.Reason, Test: f.Remedy}}
}

// together joins findings of one check. The worst gives the verdict, and no subject or untried opening
// is lost, so that accepting one does not hide another.
func together(findings ...Finding) Finding {
	var joined Finding
	var notes, subjects []string
	var openings []record.Opening
	causes := map[string]record.Cause{}
	for _, f := range findings {
		maps.Copy(causes, f.causes)
		notes, openings = append(notes, f.Notes...), append(openings, f.openings()...)
		if f.Verdict.IsFailure() {
			if subjects = append(subjects, f.Subjects...); len(f.Subjects) == 0 {
				subjects = append(subjects, "")
			}
		}
		if severity(f.Verdict) > severity(joined.Verdict) {
			joined = f
		} else if f.Verdict.IsFailure() && f.Verdict == joined.Verdict {
			joined.Reason += "; " + f.Reason
		}
	}
	joined.Notes, joined.Subjects, joined.Untried, joined.causes = notes, subjects, openings, causes
	return joined
}

// worse returns the more severe finding, or the first of two alike. Nothing outweighs "not-applicable".
func worse(a, b Finding) Finding {
	if a.Verdict == record.NotApplicable {
		return a
	}
	return together(a, b)
}

// causedBy gives a finding's subjects a fix of their own.
func (f Finding) causedBy(cause record.Cause) Finding {
	f.causes = map[string]record.Cause{}
	for _, subject := range f.Subjects {
		f.causes[subject] = cause
	}
	return f
}

// findingsAbout returns each subject once. One that is empty stands for the whole check.
func (c Check) findingsAbout(subjects []string, causes map[string]record.Cause) (findings []record.Finding) {
	for _, subject := range subjects {
		subject = cmp.Or(subject, c.ID)
		findings = append(findings, record.Finding{Subject: subject, Cause: causes[subject]})
	}
	return distinctFindings(findings)
}

func distinctFindings(lists ...[]record.Finding) []record.Finding {
	return distinctBy(slices.Concat(lists...), func(f record.Finding) string { return f.Subject })
}

// distinctOpenings keeps the first reason for each subject that did not fail anyway.
func distinctOpenings(openings []record.Opening, failed []record.Finding) []record.Opening {
	hasFailed := map[string]bool{}
	for _, f := range failed {
		hasFailed[f.Subject] = true
	}
	openings = distinctBy(openings, func(o record.Opening) string { return o.Subject })
	return slices.DeleteFunc(openings, func(o record.Opening) bool { return hasFailed[o.Subject] })
}
