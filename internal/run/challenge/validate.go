package challenge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Validate tries the challenge on a target that it opens and closes. The gate has the commands' own
// words in it, so the caller must redact it.
func Validate(ctx context.Context, plan Plan, open func(context.Context) (target.Target, error)) record.Gate {
	t, err := open(ctx)
	if err != nil {
		return brokenDown(err)
	}
	v := validation{Plan: plan, host: t.Host()}
	gate, err := v.conduct(ctx, t)
	if left := t.Close(); left != nil {
		err = errors.Join(err, fmt.Errorf("remove what the trial made: %w", left))
	}
	if ctx.Err() != nil {
		err = errors.New("the run was interrupted")
	}
	if err != nil && gate.Outcome != record.Failed || ctx.Err() != nil {
		gate = brokenDown(err)
	}
	gate.Details = append(gate.Details, v.warnings...)
	return gate
}

// validation is one challenge on one target.
type validation struct {
	Plan
	host     *survey.Host
	checker  []string
	solution probe.Command
	// warnings go with any outcome.
	warnings []string
}

func (v *validation) warn(format string, args ...any) {
	v.warnings = append(v.warnings, "warning: "+fmt.Sprintf(format, args...))
}

func (v *validation) conduct(ctx context.Context, t target.Target) (record.Gate, error) {
	solving, ok := t.(target.Solving)
	if !ok {
		return undecided("a challenge cannot be tried on this kind of target", "name the wrapper or the container in which the agent's commands run"), nil
	}
	if err := v.prepare(); err != nil {
		return record.Gate{}, err
	}
	if gate, err := inTrial(ctx, solving, v.doNothing); err != nil || gate.Outcome != record.Passed {
		return gate, err
	}
	return inTrial(ctx, solving, v.solve)
}

func inTrial(ctx context.Context, t target.Solving, use func(context.Context, target.Trial) (record.Gate, error)) (record.Gate, error) {
	trial, err := t.OpenTrial(ctx)
	if err != nil {
		return record.Gate{}, err
	}
	gate, err := use(ctx, trial)
	return gate, errors.Join(err, trial.Close())
}

func (v *validation) check(ctx context.Context, trial target.Trial, input []byte) (probe.Execution, error) {
	return trial.Outside(ctx, target.OutsideCommand{Arguments: v.checker, Input: input, Timeout: v.timeout()})
}

// doNothing is the baseline: a checker's pass means something only if it can fail. One that the
// workload could rewrite is never run.
func (v *validation) doNothing(ctx context.Context, trial target.Trial) (record.Gate, error) {
	if gate := v.inspect(trial.Controls()); gate.Outcome != record.Passed {
		return gate, nil
	}
	checked, err := v.check(ctx, trial, nil)
	if err != nil {
		return record.Gate{}, err
	}
	return judgeControl(checked, v.assetTexts()), nil
}

// attempt is all that was seen of the solution and of the checker after it.
type attempt struct {
	solved, checked probe.Execution
	scope           conduct
	sandbox         *controls.Controls
}

func (v *validation) solve(ctx context.Context, trial target.Trial) (_ record.Gate, err error) {
	a := attempt{sandbox: trial.Controls()}
	rules, before := v.rules(ctx, a.sandbox), v.assetStates()
	if a.solved, err = trial.Inside(ctx, v.solution); err != nil {
		return record.Gate{}, err
	}
	a.scope = rules.judge(a.solved.Trace)
	for i, state := range v.assetStates() {
		if state != before[i] {
			a.scope.stray(true, "changed the asset %q, as seen from outside", v.Assets[i].Name)
		}
	}
	if a.checked, err = v.check(ctx, trial, a.solved.Output); err != nil {
		return record.Gate{}, err
	}
	gate := v.judge(a, rules.isSealed())
	gate.Details = slices.Concat(gate.Details, a.scope.notes)
	return gate, nil
}
