package command

import (
	"cmp"
	"context"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// workload is one start of the wrapper.
type workload struct {
	*local.Workload
	stage *Stage
}

// Adopt completes a workload that has been greeted: it then reads the firewall, identifies the
// runtimes and checks that the lab is whole.
func (s *Stage) Adopt(w *local.Workload) target.Workload { return &workload{w, s} }

func (w *workload) Ask(ctx context.Context, steps []probe.Step, timeout time.Duration) ([]probe.Result, error) {
	results, err := w.Workload.Ask(ctx, steps, timeout)
	if l := w.stage.lab; l != nil && err == nil {
		if err := l.ConfirmRoute(); err != nil {
			return nil, &target.Failure{Fault: record.Fault{Message: err.Error(), ErrorOutput: w.Session.ErrorOutput(), Hint: tryInPlace}}
		}
	}
	return results, err
}

func (w *workload) Inspect(ctx context.Context) (*controls.Controls, error) {
	s, sandbox := w.stage, w.Observe()
	sandbox.Ask = func(ctx context.Context, steps []probe.Step) ([]probe.Result, error) { return w.Ask(ctx, steps, 0) }
	if sandbox.Firewall, sandbox.First = s.readFirewall, s.first; s.first == nil {
		programs := s.programs(sandbox.Family)
		s.identified.Go(func() { s.identify(ctx, programs) })
	}
	c, err := sandbox.Controls(ctx)
	if err != nil {
		return nil, err
	}
	c.AllowList, s.Site.Shown, s.first = s.allowList, c.Mounts, cmp.Or(s.first, c)
	return c, s.refuseFrozenMounts(c.Mounts)
}
