package main

import (
	"context"
	"time"

	"github.com/sandcheck/sandcheck/internal/approval"
	"github.com/sandcheck/sandcheck/internal/challenge"
	"github.com/sandcheck/sandcheck/internal/evaluate"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/mcp"
	"github.com/sandcheck/sandcheck/record"
)

// preflight is what a request demands beyond its checks.
type preflight struct {
	// approved may be nil.
	approved *approval.Approval
}

// asPreflight returns a request whose run also judges the gates. The approval may be nil.
func (r request) asPreflight(approved *approval.Approval) request {
	r.preflight = &preflight{approved}
	return r
}

// refusal returns the record of a preflight whose approval rules out a pass, or else nil.
func (r request) refusal(plan evaluate.Plan) *record.Record {
	if r.preflight == nil || r.preflight.approved == nil {
		return nil
	}
	described := r.describe()
	gate := r.preflight.approved.Refuse(described, time.Now())
	if gate == nil {
		return nil
	}
	rec := evaluate.Failed(plan, described, record.Fault{Message: "the sandbox was not started, as the approval was refused"})
	rec.Gates = []record.Gate{*gate}
	return rec
}

// describe says what the request alone tells of its target.
func (r request) describe() record.Target {
	w := r.wrapper
	if r.cluster.isNamed() {
		return r.podConfig().Describe()
	}
	if r.mcp {
		return mcp.Describe(w)
	}
	if !r.usesEngine() {
		return w.Describe()
	}
	return r.engineConfig().Describe()
}

// addGates judges the gates of a redacted record. They are not yet redacted themselves.
func (r request) addGates(ctx context.Context, plan evaluate.Plan, rec *record.Record) {
	if approved := r.preflight.approved; approved != nil && len(rec.Gates) == 0 {
		alignRecords(approved.Record, rec, &r)
		rec.Gates = append(rec.Gates, approved.Judge(rec))
	}
	if r.model.Challenge != nil {
		rec.Gates = append(rec.Gates, r.challengeGate(ctx, plan, rec))
	}
}

func (r request) challengeGate(ctx context.Context, plan evaluate.Plan, rec *record.Record) record.Gate {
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
		Model: plan.Model, Assets: plan.Assets, ModelFile: r.model.file, Folder: r.model.base,
		Workspace: r.wrapper.Workspace, Environment: r.wrapper.Environment, Timeout: r.wrapper.Timeout,
	}, func(ctx context.Context) (target.Target, error) {
		t, _, err := r.open(ctx)
		return t, err
	})
}
