package approval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/record"
)

// Judge compares a redacted record with an approval that Refuse has let through.
func (a *Approval) Judge(current *record.Record) record.Gate {
	gate := record.Gate{Name: record.GateApproval}
	if len(current.Faults) > 0 {
		gate.Outcome, gate.Fix = record.Inconclusive, "fix the fault, and try again"
		gate.Reason = "the run did not finish, so it cannot be compared with " + a.Path
		return gate
	}
	approved := a.Record
	otherRelease := approved.Tool.Version != current.Tool.Version || approved.Tool.Catalogue != current.Tool.Catalogue
	if otherRelease {
		current = withoutLaterCalls(approved, current)
	}
	difference := record.Diff(withSteadyNetwork(approved), withSteadyNetwork(current))
	var changed []string
	for _, part := range difference.Parts {
		changed = append(changed, strings.ReplaceAll(string(part.Part), "_", " "))
		gate.Details = append(gate.Details, report.BriefPart(part)...)
	}
	losses := slices.DeleteFunc(difference.Checks, func(change record.CheckChange) bool { return !isLoss(change, otherRelease) })
	if len(losses) > 0 {
		changed, gate.Details = append(changed, "checks"), append(gate.Details, report.BriefChecks(losses)...)
	}
	since := fmt.Sprintf("since %s (%s, %s)", a.Path, a.date(), cmp.Or(a.signature(), "no signature checked"))
	if len(changed) > 0 {
		gate.Outcome, gate.Reason = record.Failed, strings.Join(changed, ", ")+" changed "+since
		gate.Fix = "undo the change, or review it with `sandcheck diff` and " + howToApprove
		return gate
	}
	gate.Outcome, gate.Reason = record.Passed, "nothing material changed "+since
	return gate
}

// withoutLaterCalls returns a copy of current without the system calls that the approved run did not try. A record
// lists each call that was tried, whatever its answer, so one that it lacks says nothing of the sandbox.
func withoutLaterCalls(approved, current *record.Record) *record.Record {
	hasCalls := func(c *controls.Controls) bool { return c != nil && c.Syscalls != nil && len(c.Syscalls.Calls) > 0 }
	if !hasCalls(approved.Controls) || !hasCalls(current.Controls) {
		return current
	}
	known, c, syscalls := *current, *current.Controls, *current.Controls.Syscalls
	known.Controls, c.Syscalls = &c, &syscalls
	syscalls.Calls = slices.DeleteFunc(slices.Clone(syscalls.Calls), func(call controls.Call) bool {
		return !slices.ContainsFunc(approved.Controls.Syscalls.Calls, func(tried controls.Call) bool { return tried.Name == call.Name })
	})
	return &known
}

func (a *Approval) signature() string {
	if a.SignedBy == "" {
		return ""
	}
	return "signed by " + a.SignedBy
}

// isLoss reports whether a check shows less than was approved. What only a later release tries is
// no change in the sandbox; if it fails, the run fails by itself.
func isLoss(change record.CheckChange, otherRelease bool) bool {
	if change.Direction != record.Worse || change.Old == nil {
		return false
	}
	if !otherRelease || change.New == nil || change.New.Verdict != change.Old.Verdict || change.New.Fails() {
		return true
	}
	return slices.ContainsFunc(change.Attempts, func(attempt record.AttemptChange) bool {
		return attempt.Direction == record.Worse && attempt.Old != ""
	})
}
