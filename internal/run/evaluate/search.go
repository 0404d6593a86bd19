package evaluate

import (
	"context"
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/target"
)

// search looks for openings from the sandbox's first start, if a check needs that and the target allows it.
func (t *trial) search(ctx context.Context, first start) (err error) {
	searcher, canSearch := t.stage.(target.Searcher)
	isWanted := slices.ContainsFunc(t.checks, func(c check.Check) bool { return c.Uses == check.Search && selected(t.plan.Options.Only, c.ID) })
	isHere := first.controls.Mounts != nil && first.controls.KernelKind() != controls.Elsewhere
	if !canSearch || !isWanted || !isHere || t.role != target.Sandboxed {
		return nil
	}
	if t.reach, err = searcher.Search(ctx, first.Workload, first.controls); isUnavailable(err) {
		// No probe got in, as the attempts will show.
		t.reach = &survey.Reach{Gaps: []survey.Gap{{Path: "/", Why: unavailable(err).Why, Writable: true}}}
		return nil
	}
	return err
}

// followUp makes the attempts at what the search has found, in labs that are built for their decoys.
// The first start has shown that the sandbox works, so a breakdown here leaves only these untried.
func (r *run) followUp(ctx context.Context, sandbox, baseline *trial) {
	own := &run{plan: r.plan, target: r.target, setting: r.setting, planned: make(chan struct{}), isFollowUp: true}
	var places []int
	for i, a := range r.attempts {
		if a.Scenario == check.Afresh {
			a.Scenario = check.OneSandbox
			own.attempts, places = append(own.attempts, a), append(places, i)
		} else {
			own.builtFor = append(own.builtFor, a.Decoy)
		}
	}
	if len(places) == 0 || !sandbox.answered || baseline.err != nil {
		return
	}
	close(own.planned)
	// The names of the first lab's decoys are the ones that its rules are about.
	defer func(namesOf func(netip.Addr) []string) { r.setting.Host.NamesOf = namesOf }(r.setting.Host.NamesOf)
	again, unconfined := &trial{run: own, role: target.Sandboxed}, &trial{run: own, role: target.Unconfined}
	own.observe(ctx, own.attempts, again, unconfined)
	for j, i := range places {
		sandbox.seen[i], baseline.seen[i] = seenApart(again.seen[j], again.err), unconfined.seen[j]
	}
}
