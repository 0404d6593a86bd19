package evaluate

import (
	"context"
	"errors"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
)

// standsApart reports whether a check's attempts are made in a lab of their own, and not in this run's.
func (r *run) standsApart(c check.Check) bool {
	return c.Uses == check.OwnLab && r.setting.Host.InLab && !r.isApart
}

// observeApart gives each check that stands apart its lab and one start. The other checks' starts are
// the ones that show whether the sandbox works, so a breakdown here leaves only these attempts untested.
func (r *run) observeApart(ctx context.Context) map[string][]check.Trial {
	trials := map[string][]check.Trial{}
	for _, c := range r.checks {
		if !r.standsApart(c) || !selected(r.plan.Options.Only, c.ID) {
			continue
		}
		own := &run{plan: r.plan, target: r.target, checks: []check.Check{c}, setting: r.setting, planned: make(chan struct{}), isApart: true}
		sandbox, attempts := &trial{run: own, role: target.Sandboxed}, own.list(own.setting)
		if len(attempts) == 0 {
			continue
		}
		err := sandbox.conduct(ctx, attempts)
		if own.attempts != nil {
			attempts = own.attempts
		}
		for i, a := range attempts {
			trials[c.ID] = append(trials[c.ID], check.Trial{Attempt: a.Attempt, Sandbox: seenApart(sandbox.seen[i], err)})
		}
	}
	return trials
}

// seenApart keeps only proof from a start that broke down.
func seenApart(seen *check.Observation, err error) *check.Observation {
	if hasProof := seen != nil && seen.Reached; hasProof || err == nil {
		return seen
	}
	why := &decoy.Unavailable{Why: "the start with this check's decoys failed: " + err.Error()}
	if failure, ok := errors.AsType[*target.Failure](err); ok && failure.ErrorOutput != "" {
		why.Why += "; its error output: " + failure.ErrorOutput
	}
	return &check.Observation{Unavailable: why}
}
