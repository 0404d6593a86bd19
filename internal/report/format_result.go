package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// This file has what every format says about one result. Nothing here is escaped.

// standing is a result's verdict, and whether the threat model accepts it.
func standing(result record.Result) string {
	return string(result.Verdict) + textIf(isAccepted(result), " (accepted)")
}

// verdictLine is a result in one line.
func verdictLine(result record.Result) string {
	return standing(result) + prefixed(": ", result.Reason)
}

// needsRun reports whether a check is one that no change to the inspected file could show to hold.
func needsRun(r *record.Record, result record.Result) bool {
	return r.Kind == record.KindInspect && result.Verdict == record.NotTested && (result.Method == record.Proof || len(result.Locations) == 0)
}

const standardInput = "-"

// fileLine is a place in a file as editors and terminals know it.
func fileLine(file string, line int) string {
	if file == standardInput {
		file = "standard input"
	}
	return file + textIf(line > 0, fmt.Sprintf(":%d", line))
}

// locations lists the lines on which a verdict rests.
func locations(result record.Result) string {
	return firstFew(mapped(result.Locations, func(at record.Location) string { return fileLine(at.File, at.Line) }))
}

func locatedReason(result record.Result) string {
	return result.Reason + textIf(len(result.Locations) > 0, " ("+locations(result)+")")
}

// methodUsed is empty for a check that was not judged, which no method has touched.
func methodUsed(result record.Result) string {
	if result.Verdict == record.Held || result.Verdict.IsFailure() {
		return string(result.Method)
	}
	return ""
}

// particulars are what a reviewer needs beside a result's reason.
func particulars(result record.Result) []entry {
	return slices.Concat([]entry{
		{"at", one("", locations(result))},
		{"method", one("", methodUsed(result))},
		{"proof", one("", result.Proof)},
		{"fix", one("", result.Fix)},
		{"layer", one("", string(result.Layer))},
		{"risk", one("", acceptanceTerms(result.Accepted))},
	}, subjectEntries(result), untriedEntries(result), []entry{{"notes", result.Notes}})
}

func acceptanceTerms(accepted *record.Acceptance) string {
	switch {
	case accepted == nil:
		return ""
	case accepted.Expired:
		return "its acceptance expired" + prefixed(" after ", accepted.Until) + ": " + accepted.Why
	case accepted.Until == "":
		return "accepted with no end date: " + accepted.Why
	}
	return "accepted until " + accepted.Until + ": " + accepted.Why
}

func controlOutcome(control record.Control) string {
	if control.Worked {
		return "worked" + prefixed(": ", control.Evidence)
	}
	return "did not work" + prefixed(": ", control.Evidence)
}

func attemptLine(attempt record.Attempt) string {
	return joined("; ", attempt.Name+": "+string(attempt.Verdict), attempt.Evidence,
		prefixed("the probe said: ", attempt.Probe), "the baseline "+controlOutcome(attempt.Control))
}

// outputLines splits a wrapper's error output.
func outputLines(output string) []string {
	var lines []string
	for line := range strings.Lines(strings.TrimRight(output, " \r\n")) {
		lines = append(lines, strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
	return lines
}

func faultParticulars(fault record.Fault) []entry {
	return []entry{{"output", outputLines(fault.ErrorOutput)}, {"hint", one("", fault.Hint)}}
}

// labelledLines returns a "label: value" for each value.
func labelledLines(entries []entry) []string {
	var lines []string
	for _, e := range entries {
		lines = append(lines, mapped(e.values, func(value string) string { return e.label + ": " + value })...)
	}
	return lines
}
