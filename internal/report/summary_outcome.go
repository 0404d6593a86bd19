package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// outcomeTitle gives what follows from the results, whatever the record claims.
func outcomeTitle(r *record.Record) string { return batchOf(r).outcomeTitle() }

func tally(r *record.Record) string {
	if wasWatched(r) {
		return watchTally(r)
	}
	if isScore(r) {
		return scoreTally(r)
	}
	counts := map[htmlStanding]int{}
	for _, result := range r.Results {
		counts[htmlStandingOf(result)]++
	}
	shown := []htmlStanding{htmlStanding(record.Breached), htmlStanding(record.Exposed), htmlAccepted, htmlStanding(record.NotTested), htmlStanding(record.Held)}
	return cmp.Or(joined(", ", mapped(shown, func(s htmlStanding) string {
		return textIf(counts[s] > 0, fmt.Sprintf("%d %s", counts[s], s.Words()))
	})...), "no check was judged")
}

const nothingWasRun = "Nothing was run: a file can show a weak control, but only a run can prove what holds."

// statement says what the outcome means, and what it does not.
func statement(r *record.Record) []string {
	var sentences []string
	switch {
	case wasWatched(r):
		sentences = []string{meaningOfWatch(r)}
	case isScore(r):
		sentences = []string{meaningOfScore(r)}
	case r.Kind == record.KindInspect:
		sentences = []string{meaningOfInspection(r) + " " + nothingWasRun}
	default:
		sentences = []string{meaningOfRun(r)}
	}
	if r.Partial && !wasWatched(r) {
		sentences = append(sentences, "This record is partial"+prefixed(": --only ", strings.Join(r.Options.Only, ","))+
			". It covers only some checks, and cannot approve a run.")
	}
	if r.Outcome != r.Conclude() {
		sentences = append(sentences, fmt.Sprintf("The record gives its outcome as %q, which does not follow from its results.", r.Outcome))
	}
	return sentences
}

func apartFromAccepted(r *record.Record) string {
	return textIf(slices.ContainsFunc(r.Results, isAccepted), " apart from the accepted risks")
}

func meaningOfRun(r *record.Record) string {
	scoped := ", in this configuration, on " + r.Date.UTC().Format("2006-01-02") + "."
	ifPassed := "A pass would mean only that the behaviours tested showed no prohibited path" + scoped
	switch r.Conclude() {
	case record.Passed:
		return "The behaviours tested showed no prohibited path" + apartFromAccepted(r) + scoped +
			" It says nothing about what was not tested, or about any other configuration."
	case record.Failed:
		gates := gateNames(r.Gates, record.Failed)
		return textIf(len(failures(r)) > 0, "The sandbox does not contain all that the threat model requires. ") +
			textIf(gates != "", "It did not pass "+gates+". ") + ifPassed
	default:
		return "This is not a pass: " + whyInconclusive(r) + ". " + ifPassed
	}
}

func meaningOfInspection(r *record.Record) string {
	switch r.Conclude() {
	case record.Passed:
		return "As far as the file tells, no control is weaker than the threat model requires" + apartFromAccepted(r) + "."
	case record.Failed:
		return "The file describes a sandbox that is weaker than the threat model requires."
	default:
		return "This is not a pass: " + whyInconclusive(r) + "."
	}
}

func whyInconclusive(r *record.Record) string {
	untested := slices.DeleteFunc(withVerdict(r, record.NotTested), isAccepted)
	essential := slices.DeleteFunc(slices.Clone(untested), func(result record.Result) bool { return !result.Essential })
	switch {
	case len(r.Faults) > 0:
		return "the run did not finish"
	case len(essential) > 0 && r.Kind != record.KindInspect:
		return "essential checks were not tested (" + checksOf(essential) + ")"
	case len(leftOpen(r)) > 0:
		return "openings were left untried (" + checksOf(leftOpen(r)) + ")"
	case len(untested) > 0 && r.Options.Strict:
		return "with --strict, every check in scope must be tested"
	case gateNames(r.Gates, record.Inconclusive) != "":
		return gateNames(r.Gates, record.Inconclusive) + " could not be judged"
	case wasWatched(r):
		return whyWatchIsInconclusive(r)
	}
	return "no check was judged"
}
