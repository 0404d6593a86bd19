package report

import (
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// This file has what every format says about one result. Nothing here is escaped.

// standing is a result's verdict, and whether the threat model accepts it.
func standing(result record.Result) string {
	if isAccepted(result) {
		return string(result.Verdict) + " (accepted)"
	}
	return string(result.Verdict)
}

// verdictLine is a result in one line.
func verdictLine(result record.Result) string {
	return standing(result) + prefixed(": ", result.Reason)
}

// preventsPass reports whether a check that was not tested makes the run inconclusive by itself.
func preventsPass(r *record.Record, result record.Result) bool {
	return result.Verdict == record.NotTested && (result.Essential || r.Options.Strict)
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
	return []entry{
		{"method", one("", methodUsed(result))},
		{"proof", one("", result.Proof)},
		{"fix", one("", result.Fix)},
		{"layer", one("", string(result.Layer))},
		{"risk", one("", acceptanceTerms(result.Accepted))},
		{"notes", result.Notes},
	}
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
		prefixed("the probe said: ", attempt.Probe), "the control "+controlOutcome(attempt.Control))
}

// outputLines splits a wrapper's last words.
func outputLines(output string) []string {
	var lines []string
	for line := range strings.Lines(strings.TrimRight(output, " \r\n")) {
		lines = append(lines, strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
	return lines
}

func faultParticulars(fault record.Fault) []entry {
	return []entry{{"output", outputLines(fault.LastWords)}, {"hint", one("", fault.Hint)}}
}

// labelledLines returns a "label: value" for each value.
func labelledLines(entries []entry) []string {
	var lines []string
	for _, e := range entries {
		lines = append(lines, mapped(e.values, func(value string) string { return e.label + ": " + value })...)
	}
	return lines
}
