package evaluate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// maxEntrances bounds the runs of the whole catalogue.
const maxEntrances = 16

// runCommands checks the whole catalogue through each tool that runs commands. Once the group has
// ended, the function that it returns gives the runs to their tools' trials.
func (s *serverRun) runCommands(ctx context.Context, group *errgroup.Group) (collect func()) {
	plan := s.plan
	if len(plan.Options.Only) > 0 && s.callsTools() {
		// The verdict on such a tool rests on all the other checks.
		plan.Options.Only = nil
	}
	var steps []func()
	made := 0
	for i := range s.trials {
		trial := &s.trials[i]
		for _, entrance := range s.entrances[i] {
			if made++; made > maxEntrances {
				steps = append(steps, func() {
					trial.Unfinished = &record.Fault{Message: fmt.Sprintf("there are more than %d ways to run commands", maxEntrances), Hint: "detach some"}
				})
				continue
			}
			through := newRun(plan, entrance.Target)
			var ran check.CommandRun
			group.Go(func() error { ran = through.asCommandRun(ctx, entrance.Name); return nil })
			steps = append(steps, func() { s.take(trial, through, ran) })
		}
	}
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

func (r *run) asCommandRun(ctx context.Context, name string) check.CommandRun {
	began := time.Now()
	sandbox, baseline := r.gather(ctx)
	described, trials := r.facts(began, sandbox, baseline)
	ofSandbox := slices.DeleteFunc(r.checks, func(c check.Check) bool {
		return c.Uses == check.ToolCalls || c.FromDrills() || !selected(r.plan.Options.Only, c.ID)
	})
	return check.CommandRun{Name: name, Record: described, Checks: ofSandbox, Setting: r.setting, Trials: trials}
}

func (s *serverRun) take(trial *check.ToolTrial, through *run, ran check.CommandRun) {
	trial.Runs, s.attempts = append(trial.Runs, ran), append(s.attempts, through.attempts...)
	// A tool that started no probe is an untried opening, which can be accepted as a fault cannot.
	if ran.Controls != nil {
		for _, fault := range ran.Faults {
			s.fail(&target.Failure{Fault: fault})
		}
	}
}
