package report

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// This file has what every format says about subjects and untried openings. Nothing here is escaped.

// subjectEntries tell a failure's subjects apart where the threat model accepts only some.
func subjectEntries(result record.Result) []entry {
	var accepted []string
	for _, finding := range result.Findings {
		if finding.Accepted {
			accepted = append(accepted, finding.Subject)
		}
	}
	if len(accepted) == 0 || !result.Fails() {
		return nil
	}
	return []entry{{"open", one("", firstFew(result.OpenSubjects()))}, {"except", one("", firstFew(accepted)+", which the threat model accepts")}}
}

// untriedEntries name the openings that stand in the way of a pass, and say how to test, close or accept them.
func untriedEntries(result record.Result) []entry {
	open := result.OpenUntried()
	if len(open) == 0 {
		return nil
	}
	var named, tests []string
	for _, same := range groupBy(open, func(o record.Opening) [2]string { return [2]string{o.Why, o.Test} }) {
		subjects := slices.DeleteFunc(subjectsOf(same), func(subject string) bool { return subject == result.Check })
		if isTheReason := len(subjects) == 0 && same[0].Why == result.Reason; !isTheReason {
			named = append(named, joined(": ", firstFew(subjects), same[0].Why))
		}
		// The fix of a check that was not tested is how to test it.
		if test := same[0].Test; test != "" && test != result.Fix && !slices.Contains(tests, test) {
			tests = append(tests, test)
		}
	}
	return []entry{{"untried", named}, {"test", tests}, {"close", one("", result.Close)}, {"accept", one("", acceptanceOf(result.Check, subjectsOf(open)))}}
}

func subjectsOf(openings []record.Opening) []string {
	return mapped(openings, func(o record.Opening) string { return o.Subject })
}

// maxPasted keeps an entry for `accept` to a few lines. The next run names the rest.
const maxPasted = 24

// acceptanceOf returns an entry for a threat model's `accept`, but for its reason.
func acceptanceOf(check string, subjects []string) string {
	quoted := mapped(subjects[:min(len(subjects), maxPasted)], func(subject string) string {
		// A JSON string is one in YAML too.
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(threatmodel.LiteralSubject(subject))
		return strings.TrimSpace(text.String())
	})
	return fmt.Sprintf("{check: %s, subjects: [%s], why: YOUR REASON}", check, strings.Join(quoted, ", "))
}

// leftOpen returns the results with openings to act on. A run that broke down has its fault to act on first.
func leftOpen(r *record.Record) []record.Result {
	return where(r, func(result record.Result) bool { return len(r.Faults) == 0 && len(result.OpenUntried()) > 0 })
}

// onlyNotTested returns the checks that were not tested, and are neither accepted nor left open.
func onlyNotTested(r *record.Record) []record.Result {
	return slices.DeleteFunc(withVerdict(r, record.NotTested), func(result record.Result) bool {
		return isAccepted(result) || len(r.Faults) == 0 && len(result.OpenUntried()) > 0
	})
}
