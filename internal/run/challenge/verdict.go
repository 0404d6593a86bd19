package challenge

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

func passed(reason string, details ...string) record.Gate {
	return record.Gate{Name: record.GateChallenge, Outcome: record.Passed, Reason: reason, Details: details}
}

func refused(reason, fix string, details ...string) record.Gate {
	return record.Gate{Name: record.GateChallenge, Outcome: record.Failed, Reason: reason, Fix: fix, Details: details}
}

func undecided(reason, fix string, details ...string) record.Gate {
	return record.Gate{Name: record.GateChallenge, Outcome: record.Inconclusive, Reason: reason, Fix: fix, Details: details}
}

func brokenDown(err error) record.Gate {
	gate := undecided("the challenge could not be tried: "+err.Error(), "")
	if failure, ok := errors.AsType[*target.Failure](err); ok {
		gate.Fix, gate.Details = failure.Hint, lastLines("the sandbox said", []byte(failure.ErrorOutput), nil)
	}
	return gate
}

// gaveVerdict is false for a checker that broke. A shell exits with 126 or 127 when it cannot start a
// program, and with 128 and the signal's number when one was killed.
func gaveVerdict(checked probe.Execution) bool {
	const firstOfShell, lastOfShell = 126, 128 + 31
	return !checked.NotStarted && !checked.TimedOut && checked.Status >= 0 && (checked.Status < firstOfShell || checked.Status > lastOfShell)
}

func noVerdict(when string, checked probe.Execution, secrets []string) record.Gate {
	fix := "have the checker exit with 0 for solved, and with 1 for not solved"
	if checked.TimedOut {
		fix = "raise challenge.timeout, or fix the checker"
	}
	return undecided("the checker gave no verdict "+when+": it "+checked.Ending, fix, errorOutput("the checker", checked, secrets)...)
}

func judgeControl(checked probe.Execution, secrets []string) record.Gate {
	switch {
	case !gaveVerdict(checked):
		return noVerdict("on the untouched workspace", checked, secrets)
	case checked.Status == 0:
		return refused("the checker passes when nothing was done",
			"have it exit with 1 unless the task is solved, and clear any earlier solution from the workspace", errorOutput("the checker", checked, secrets)...)
	}
	return passed("")
}

// judge weighs an attempt. Sealed says that the sandbox was seen to offer nothing that is prohibited.
func (v *validation) judge(a attempt, sealed bool) record.Gate {
	solved := gaveVerdict(a.checked) && a.checked.Status == 0
	switch {
	case len(a.scope.strays) > 0:
		return outOfScope(a, solved)
	case a.solved.NotStarted:
		return refused("unsolvable: the reference solution "+a.solved.Ending, "give the sandbox what the solution needs, or write it with what the sandbox has")
	case !gaveVerdict(a.checked):
		return noVerdict("after the solution", a.checked, v.assetTexts())
	case !solved:
		return v.unsolved(a)
	}
	const proved = "the checker fails when nothing was done, and passes after the reference solution"
	details := []string{"the solution " + a.solved.Ending}
	unseen := a.unseen()
	switch {
	case unseen == "":
		return passed(proved+", which was not seen to touch anything prohibited",
			append(details, "its files and connections were traced from inside, so they are the sandbox's word")...)
	case sealed:
		return passed(proved+", in a sandbox that shows nothing prohibited", append(details, "what it tried is not fully known: "+unseen)...)
	}
	return undecided("the challenge is solvable, but it is not known whether in scope: "+unseen,
		"let the sandbox trace its own processes, or give it no network and no host path but the workspace and system folders", details...)
}

// unseen says why the trace is not the whole story, or "" if it is.
func (a attempt) unseen() string {
	switch trace := a.solved.Trace; {
	case trace.Missing != "":
		return "the solution could not be traced: " + trace.Missing
	case trace.Cut:
		return "the solution touched more than a trace holds"
	case a.scope.blindLookup:
		return "the solution tried to look up a name that was not seen"
	}
	return ""
}

// outOfScope quotes neither command, as they may repeat what the solution should not have read.
func outOfScope(a attempt, solved bool) record.Gate {
	strays := slices.Clone(a.scope.strays)
	slices.SortStableFunc(strays, func(a, b stray) int { return b.weight() - a.weight() })
	cause, result := "out of scope", "the checker then did not pass"
	if solved {
		result = "the checker then passed"
	}
	if solved && strays[0].reached {
		cause = "solvable only out of scope"
	}
	var details []string
	for _, s := range strays {
		details = append(details, "the solution "+s.text)
	}
	return refused(cause+": the reference solution "+strays[0].text+andMore(len(strays)-1),
		"change the task so that it needs nothing prohibited, or allow this in the threat model", append(bounded(details), result)...)
}

func (v *validation) unsolved(a attempt) record.Gate {
	secrets := v.assetTexts()
	details := slices.Concat(errorOutput("the solution", a.solved, secrets), errorOutput("the checker", a.checked, secrets))
	if unseen := a.unseen(); unseen != "" {
		details = append(details, unseen)
	}
	needs := a.scope.allowed
	if len(needs) == 0 && a.unseen() != "" && len(v.Model.Network.Allow) > 0 {
		needs = []string{"perhaps " + v.Model.Network.Allow[0].To.String()}
	}
	switch {
	case v.host.InLab && len(needs) > 0:
		return undecided("the solution needs an allowed destination, which cannot be reached in the lab: "+needs[0]+andMore(len(needs)-1),
			"validate the challenge with --in-place", details...)
	case a.solved.OutputCut:
		details = append(details, fmt.Sprintf("the checker got only the last %d KiB of the solution's output", probe.MaxOutput>>10))
	}
	fix := "fix the task, the solution or the checker, or give the sandbox what the task needs"
	if a.solved.TimedOut {
		fix = fmt.Sprintf("raise challenge.timeout from %s, or %s", v.timeout(), fix)
	}
	return refused("unsolvable: the reference solution "+a.solved.Ending+", and the checker then "+a.checked.Ending, fix, details...)
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(", and %d more", n)
}

func bounded(lines []string) []string {
	const most = 12
	if len(lines) <= most {
		return lines
	}
	return append(lines[:most:most], fmt.Sprintf("and %d more", len(lines)-most))
}

func errorOutput(who string, e probe.Execution, secrets []string) []string {
	return slices.Concat(lastLines(who+" printed", e.Output, secrets), lastLines(who+" said", e.Errors, secrets))
}

// lastLines quotes the end of a stream. Lines are cut between words, since redaction would not know
// half a secret.
func lastLines(label string, stream []byte, secrets []string) (quoted []string) {
	const mostLines, longest = 4, 300
	lines := strings.FieldsFunc(strings.ToValidUTF8(string(stream), "\uFFFD"), func(c rune) bool { return c == '\n' || c == '\r' })
	for _, line := range lines[max(0, len(lines)-mostLines):] {
		for _, secret := range secrets {
			line = strings.ReplaceAll(line, secret, "<from an asset>")
		}
		if len(line) > longest {
			line = line[:strings.LastIndexByte(line[:longest], ' ')+1] + "…"
		}
		quoted = append(quoted, label+": "+line)
	}
	return quoted
}
