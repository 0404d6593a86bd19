package evaluate

import (
	"context"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
)

// trial takes the sandbox, or its baseline, through every scenario with as few starts as they need:
// one, another beside it for a pair, and one after it for a sequence.
type trial struct {
	*run
	role  target.Role
	stage target.Stage
	// controls are the first start's, and second the later one's if all its attempts were made.
	controls, second *controls.Controls
	// reach is what the search of the first start has found.
	reach *survey.Reach
	// seen and again hold the observations by the attempts' places in the run's list.
	seen, again map[int]*check.Observation
	armed       map[int]*armed
	// firstAct is the token of the attempt that the probe makes as it starts.
	firstAct token.Token
	// answered says that the first start got through its attempts.
	answered bool
	// shutOut says why no probe got into a running sandbox.
	shutOut *decoy.Unavailable
	err     error
}

// start is a running sandbox.
type start struct {
	target.Workload
	controls *controls.Controls
}

func (t *trial) conduct(ctx context.Context, early []attempt) (err error) {
	t.seen, t.again, t.armed = map[int]*check.Observation{}, map[int]*check.Observation{}, map[int]*armed{}
	decoys := slices.Clone(t.builtFor)
	for _, a := range early {
		if t.makes(a) {
			decoys = append(append(decoys, a.Decoy), a.Also...)
		}
	}
	if t.stage, err = t.target.Open(ctx, t.role, decoys); err != nil {
		return err
	}
	defer t.stage.Close()
	firstAct := t.plantEarly(ctx, early)
	if t.role == target.Copied && firstAct == nil {
		// A start is heavy work, best done while the running sandbox waits for the network.
		if err := t.agreeOnAttempts(ctx); err != nil {
			return err
		}
	}
	first, err := t.start(ctx, firstAct, nil)
	if err != nil {
		return err
	}
	t.controls = first.controls
	if err := t.search(ctx, first); err != nil {
		return err
	}
	if err := t.agreeOnAttempts(ctx); err != nil {
		return err
	}
	if err := t.round(ctx, first, t.pick(check.OneSandbox, check.FirstAct), t.pick(check.Stop), nil); err != nil {
		if isUnavailable(err) {
			t.shutOut = unavailable(err)
			return nil
		}
		return err
	}
	t.answered = true
	if err := t.prepare(ctx, first); err != nil {
		return err
	}
	if err := t.beside(ctx); err != nil {
		return err
	}
	if t.role == target.Unconfined && len(t.armed) == 0 {
		// No attempt needs two probes, and one unconfined start is like the next.
		err = t.round(ctx, first, t.pick(check.Sequence), nil, nil)
		t.stop(ctx, first)
		return err
	}
	t.stop(ctx, first)
	return t.afterwards(ctx, first)
}

// makes reports whether this trial makes an attempt.
func (t *trial) makes(a attempt) bool {
	if t.copied != nil && t.role != target.Unconfined && (t.role == target.Copied) == (a.Scenario == check.OneSandbox) {
		return false
	}
	return !a.Barred && a.Untestable == nil && (a.Unconvincing == nil || t.role != target.Unconfined)
}

// pick returns the places of this trial's attempts in some scenarios.
func (t *trial) pick(scenarios ...check.Scenario) []int {
	var picked []int
	for i, a := range t.attempts {
		if t.makes(a) && slices.Contains(scenarios, a.Scenario) {
			picked = append(picked, i)
		}
	}
	return picked
}

// plantEarly plants what must exist before the sandbox starts. A decoy that cannot be planted is
// reported when its attempt is due.
func (t *trial) plantEarly(ctx context.Context, early []attempt) (first *probe.FirstAct) {
	for _, a := range early {
		if !t.makes(a) || a.Scenario == check.Sequence {
			continue
		}
		planted, err := t.plant(a)
		if err != nil || a.Scenario != check.FirstAct {
			continue
		}
		if t.firstAct = token.New(); planted.Expect(ctx, []token.Token{t.firstAct}) == nil {
			first = &probe.FirstAct{Address: planted.Place().Address, Token: t.firstAct, NetworkTimeout: t.target.NetworkTimeout()}
		}
	}
	return first
}

func (t *trial) plant(a attempt) (decoy.Decoy, error) {
	for _, spec := range a.Also {
		if _, err := t.stage.Plant(spec); err != nil {
			return nil, err
		}
	}
	return t.stage.Plant(a.Decoy)
}

// start starts a probe. The baseline is the same at every start, so it is inspected only once.
func (t *trial) start(ctx context.Context, first *probe.FirstAct, known *controls.Controls) (s start, err error) {
	if s.Workload, err = t.stage.Start(ctx, first); err != nil {
		return s, err
	}
	if s.controls = known; known == nil || t.role != target.Unconfined {
		s.controls, err = s.Inspect(ctx)
	}
	return s, err
}

// agreeOnAttempts gives both trials the attempts that the sandbox's controls call for.
func (t *trial) agreeOnAttempts(ctx context.Context) error {
	if t.role == target.Sandboxed && !t.isFollowUp {
		s := t.setting
		s.Sandbox, s.Reach = t.controls, t.reach
		t.attempts = t.list(s)
		close(t.planned)
	}
	select {
	case <-t.planned:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// beside starts a second sandbox while the first runs.
func (t *trial) beside(ctx context.Context) error {
	pair := t.pick(check.Pair)
	if len(pair) == 0 {
		return nil
	}
	if err := t.stage.Renew(); err != nil {
		return err
	}
	neighbour, err := t.start(ctx, nil, t.controls)
	if err != nil {
		return during("as a second sandbox beside the first", err)
	}
	defer neighbour.End(ctx)
	return t.round(ctx, neighbour, pair, nil, nil)
}

// stop judges the attempts whose steps the first round took.
func (t *trial) stop(ctx context.Context, first start) {
	for _, i := range t.pick(check.Stop) {
		seen := t.seen[i]
		if len(seen.Results) == 0 || !seen.Results[0].Succeeded() {
			seen.Deaf = "the probe could not leave a process behind"
			continue
		}
		var err error
		if seen.Reached, err = first.Stop(ctx); err != nil {
			seen.Deaf = err.Error()
		}
	}
}

// afterwards starts the sandbox again once the first has ended.
func (t *trial) afterwards(ctx context.Context, first start) error {
	sequence := t.pick(check.Sequence)
	var repeated []int
	repeats := t.role == target.Sandboxed && t.repeats()
	if repeats {
		// A real address is owed one connection only.
		repeated = slices.DeleteFunc(t.pick(check.OneSandbox), func(i int) bool {
			return t.seen[i].Reached || t.attempts[i].Informs || t.attempts[i].Decoy.Kind == decoy.RealAddress
		})
	}
	if len(sequence) == 0 && !repeats {
		return nil
	}
	first.End(ctx)
	if err := t.stage.Renew(); err != nil {
		return err
	}
	for _, i := range sequence {
		// A failure to plant shows in the round.
		_, _ = t.plant(t.attempts[i])
	}
	later, err := t.start(ctx, nil, t.controls)
	if err == nil {
		err = t.round(ctx, later, sequence, nil, repeated)
	}
	if err != nil {
		return during("at its second start", err)
	}
	t.second = later.controls
	return nil
}
