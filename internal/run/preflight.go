package run

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/run/approval"
	"github.com/sandcheck/sandcheck/internal/run/challenge"
	"github.com/sandcheck/sandcheck/internal/run/evaluate"
	"github.com/sandcheck/sandcheck/record"
)

// Approval is sandcheck.Approval, which says what each field means.
type Approval struct {
	Record, Signers string
	MaxAge          time.Duration
}

// Check refuses a demand that would do nothing.
func (a Approval) Check() error {
	switch {
	case a.Record == "" && a.Signers != "":
		return errors.New("--signers needs --approved RECORD, whose signature it checks")
	case a.Record == "" && a.MaxAge != 0:
		return errors.New("--max-age needs --approved RECORD, whose age it bounds")
	case a.MaxAge < 0:
		return errors.New("--max-age is negative; give an age above zero")
	}
	return nil
}

// load returns nil if no approval is asked for. A record that can be read but cannot approve fails its gate.
func (a Approval) load() (*approval.Approval, error) {
	if err := a.Check(); err != nil || a.Record == "" {
		return nil, err
	}
	v, err := Verify(a.Record, a.Signers, "")
	if err != nil {
		return nil, fmt.Errorf("--approved: %w", err)
	}
	approved := &approval.Approval{Path: a.Record, Record: v.Record, Problems: v.Problems, MaxAge: a.MaxAge}
	if v.Signer != nil {
		approved.SignedBy = strings.Join(v.Signer.Principals, ", ")
	}
	return approved, nil
}

// Preflight is Run with the gates on top: the approval, if there is one, and the threat model's challenge.
func (r Request) Preflight(ctx context.Context, a Approval) (_ *record.Record, err error) {
	if len(r.Only) > 0 {
		return nil, errors.New("a preflight makes every check; leave out --only")
	}
	a.Record, a.Signers = r.given.path(a.Record), r.given.path(a.Signers)
	if r.approved, err = a.load(); err != nil {
		return nil, err
	}
	r.isPreflight = true
	return r.Run(ctx)
}

// refusal returns the record of a preflight whose approval rules out a pass, or else nil.
func (r Request) refusal(plan evaluate.Plan) *record.Record {
	if r.approved == nil {
		return nil
	}
	described := r.choose().describe()
	gate := r.approved.Refuse(described, time.Now())
	if gate == nil {
		return nil
	}
	rec := evaluate.Failed(plan, described, record.Fault{Message: "the sandbox was not started, as the approval was refused"})
	rec.Gates = []record.Gate{*gate}
	return rec
}

// addGates judges the gates of a redacted record. They are not yet redacted themselves.
func (r Request) addGates(ctx context.Context, plan evaluate.Plan, rec *record.Record) {
	if approved := r.approved; approved != nil && len(rec.Gates) == 0 {
		align(approved.Record, rec, r.Target.Command, r.Model.Model)
		rec.Gates = append(rec.Gates, approved.Judge(rec))
	}
	if r.Model.Challenge != nil {
		rec.Gates = append(rec.Gates, r.challengeGate(ctx, plan, rec))
	}
}

func (r Request) challengeGate(ctx context.Context, plan evaluate.Plan, rec *record.Record) record.Gate {
	skipped := record.Gate{Name: record.GateChallenge, Outcome: record.Inconclusive}
	switch {
	case len(rec.Gates) > 0 && rec.Gates[0].Outcome == record.Failed:
		// The checker runs outside the sandbox, and may be the very thing that nobody approved.
		skipped.Reason = "its commands were not run, as this set-up is not approved"
		return skipped
	case len(rec.Faults) > 0:
		skipped.Reason = "its commands were not run, as the checks did not finish"
		return skipped
	}
	return challenge.Validate(ctx, challenge.Plan{
		Model: plan.Model, Assets: plan.Assets, ModelFile: r.Model.File, Folder: r.Model.Base,
		Workspace: r.workspace(), Environment: r.Environment, Timeout: r.Timeout,
	}, r.choose().open)
}
