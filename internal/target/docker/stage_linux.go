package docker

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/moby/moby/api/types/mount"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// stage has decoys on this machine, and containers beside them.
type stage struct {
	*local.Stage
	run *run
	// joins says that its one start is the user's running container.
	joins bool
	// filled says that the probe's volume has the probe.
	filled    bool
	workloads []*workload
	// first are the controls of the first start.
	first *controls.Controls
	// standIns is set for a trial.
	standIns *standIns
}

// unconfirmed is a decoy that can prove a breach, but whose silence shows nothing.
type unconfirmed struct {
	decoy.Decoy
	why *decoy.Unavailable
}

func (d unconfirmed) Settle(ctx context.Context) error {
	return cmp.Or(d.Decoy.Settle(ctx), error(d.why))
}

func (s *stage) Plant(spec decoy.Spec) (decoy.Decoy, error) {
	if spec.Kind == decoy.PlainFile && spec.Unique && s.first != nil && slices.ContainsFunc(s.first.Mounts.Showing(spec.Path), s.canCreateIn) {
		// The container's user may make files there, and is not the decoy's owner.
		spec.Mode = 0o666
	}
	planted, err := s.Stage.Plant(spec)
	if err == nil && s.joins && (spec.Kind == decoy.Variable || spec.Kind == decoy.AnySecret) {
		return unconfirmed{planted, s.tooLate(spec)}, nil
	}
	return planted, err
}

func (s *stage) canCreateIn(folder string) bool {
	return slices.Contains(s.first.Mounts.Writable, folder)
}

// tooLate leaves an opening only where the container sees processes of others. Its own variables
// are settled, and credentials.inventory judges them.
func (s *stage) tooLate(spec decoy.Spec) *decoy.Unavailable {
	mode := s.run.standing.HostConfig.PidMode
	return &decoy.Unavailable{
		Why: "a decoy variable had to be set before the container started", Fix: "check its `docker run` command or its Compose file",
		NoOpening: spec.Kind == decoy.Variable || mode == "" || mode == "private",
	}
}

// Proxy also knows the names that only the container's own network has.
func (s *stage) Proxy(ctx context.Context, proxy controls.Proxy) (target.Proxy, error) {
	if address, ok := s.workloads[0].resolve(ctx, proxy.Host); ok {
		return target.Proxy{Address: netip.AddrPortFrom(address, proxy.Port)}, nil
	}
	return s.Stage.Proxy(ctx, proxy)
}

func (s *stage) Start(ctx context.Context, first *probe.FirstAct) (target.Workload, error) {
	// A container never has the caller's terminal, which the attempt at it is to confirm.
	_, _, _ = s.Site.NewTerminal()
	s.Site.Ready()
	if s.joins {
		return s.join(ctx)
	}
	r := s.run
	if r.shutOut.Load() {
		return nil, noWayIn()
	}
	if err := r.engine.learn(); err != nil {
		return nil, err
	}
	mounts, probePath, err := r.probeMounts()
	if err != nil {
		return nil, err
	}
	beside := slices.ContainsFunc(s.workloads, func(w *workload) bool { return !w.removed })
	w := s.newWorkload("", first)
	o := order{mounts: mounts, command: append([]string{probePath}, w.arguments...), environment: s.Variables(), beside: beside, standIns: s.standIns}
	r.made.Store(true)
	if w.id, err = r.source.create(ctx, o); err != nil {
		return nil, err
	}
	if w.described, err = r.inspect(ctx, w.id); err != nil {
		return nil, fmt.Errorf("inspect the new container: %w", err)
	}
	if err := s.standIns.confirm(w.described); err != nil {
		return nil, err
	}
	if err := r.approve(w.described, o); err != nil {
		return nil, err
	}
	if len(mounts) > 0 && mounts[0].Type == mount.TypeVolume && !s.filled {
		if err := r.fillProbeVolume(w.described.Image); err != nil {
			return nil, fmt.Errorf("copy the probe to the engine: %w", err)
		}
		s.filled = true
	}
	if err := w.start(ctx, probePath); err != nil {
		return nil, err
	}
	return w, nil
}

func (s *stage) Close() {
	var ending sync.WaitGroup
	for _, w := range s.workloads {
		ending.Go(func() { w.End(context.Background()) })
	}
	s.Stage.Close()
	ending.Wait()
	if s.run.IsStanding() && !s.joins {
		// The running container may still be waiting for its timeout. What fails here is tried again.
		_ = s.run.removeOwn()
	}
}
