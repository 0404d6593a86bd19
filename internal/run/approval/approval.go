// Package approval decides whether a record can approve a run, and whether a sandbox is still the
// one that it approved. It does no I/O.
package approval

import (
	"fmt"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

// Approval is a record that is offered as the approved state of a sandbox.
type Approval struct {
	// Path is where it was read.
	Path string
	// Record is nil if its signature is bad.
	Record *record.Record
	// SignedBy is empty unless a signature was checked, and is good.
	SignedBy string
	// Problems keep it from being verified.
	Problems []string
	// MaxAge is 0 for any age.
	MaxAge time.Duration
}

// clockSkew is how far the clock of the machine that approved may be ahead of this one's.
const clockSkew = 5 * time.Minute

const howToApprove = "make a new approval with `sandcheck preflight --record FILE`, without --approved"

// Refuse returns the failed gate of an approval that no run on this target could meet, or else nil.
func (a *Approval) Refuse(target record.Target, now time.Time) *record.Gate {
	causes := a.Problems
	if len(causes) == 0 {
		causes = a.shortcomings(target, now)
	}
	if len(causes) == 0 {
		return nil
	}
	return &record.Gate{
		Name: record.GateApproval, Outcome: record.Failed, Reason: a.Path + " cannot approve this run: " + causes[0],
		Details: causes[1:], Fix: "name another record, or " + howToApprove,
	}
}

func (a *Approval) shortcomings(target record.Target, now time.Time) []string {
	var found []string
	add := func(format string, arguments ...any) { found = append(found, fmt.Sprintf(format, arguments...)) }
	r := a.Record
	switch {
	case r.Kind != record.KindRun:
		add("its kind is %.40s, and only a run proves what holds", r.Kind)
	case r.Partial:
		add("it is partial, as it was made with --only")
	case r.Target.Kind != target.Kind:
		add("it is for another kind of target: %.40s, and not %s", r.Target.Kind, target.Kind)
	case r.Target.Place != target.Place:
		add("it is for another place: %.40s, and not %s", r.Target.Place, target.Place)
	}
	if outcome := r.Conclude(); outcome != record.Passed {
		add("its outcome is %s", outcome)
	}
	switch age := now.Sub(r.Date); {
	case age < -clockSkew:
		add("it is dated in the future, %s", a.date())
	case a.MaxAge > 0 && age > a.MaxAge:
		add("it is %s old, and --max-age is %s", formatAge(age), formatAge(a.MaxAge))
	}
	return found
}

func (a *Approval) date() string { return a.Record.Date.UTC().Format("2006-01-02 15:04 UTC") }
