package approval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
