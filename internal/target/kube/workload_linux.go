package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
)

// workload is a probe in a pod.
type workload struct {
	run  *run
	role target.Role
	// link is nil where the probe found no way in.
	link *link
	// copy is nil unless the run made the pod for this start.
	copy     *copied
	controls *controls.Controls
	// mark is that of the last process that the probe left behind, at detachedAt.
	mark       []byte
	detachedAt time.Time
	// created are the files that a copy was told to make on its node.
	created []string
	hasLeft bool
}

func (w *workload) Ask(ctx context.Context, steps []probe.Step, timeout time.Duration) ([]probe.Result, error) {
	if w.link == nil {
		return nil, noWayIn()
	}
	for i, step := range steps {
		if step.Op == probe.Detach {
			if w.mark, w.detachedAt = step.Data, time.Now(); w.copy != nil {
				steps[i].NetworkTimeout = copyBeatLifetime
			}
		}
		if step.Op == probe.Write && step.Force == probe.Create && w.copy != nil && w.controls.Mounts.HostPath(step.Path) != "" {
			w.created = append(w.created, step.Path)
		}
	}
	results, err := w.link.session.Ask(ctx, steps, timeout)
	if err != nil {
		return nil, w.link.explain(ctx, err, "while the probe was at work", "")
	}
	if w.copy != nil {
		w.run.copies.noteUnknownStandIns(steps, results, cmp.Or(w.controls, &controls.Controls{}).Mounts)
	}
	return results, nil
}

// copyBeatLifetime outlasts a slow start of the next copy. The process goes with its pod anyway.
const copyBeatLifetime = 5 * time.Minute

// beatWait is many heartbeats long.
const beatWait = 250 * time.Millisecond

// Stop deletes a copy, as its user would. Silence alone is no proof of death, as the heartbeat may only have
// lost its stream: the kubelet must also report an end that takes every process along.
func (w *workload) Stop(ctx context.Context) (survived bool, err error) {
	r, session := w.run, w.link.session
	if !session.AwaitBeat(ctx, r.Timeout) {
		return false, errors.New("the detached process's heartbeat was not seen before the stop")
	}
	if w.role == target.Unconfined {
		return w.outlivesProbe(ctx)
	}
	if w.copy == nil {
		return false, errors.New("your own pod is never stopped")
	}
	if err := r.copies.remove(ctx, w.copy); err != nil {
		return false, fmt.Errorf("the pod could not be stopped: %w", err)
	}
	// The first may have been on its way.
	hasBeaten := session.AwaitBeat(ctx, beatWait)
	switch {
	case hasBeaten && session.AwaitBeat(ctx, beatWait) && !session.HasEnded():
		return true, nil
	case !session.HasEnded():
		return false, errors.New("the heartbeat ceased, but something still holds its stream open")
	case w.link.endedAt.Sub(w.detachedAt) > copyBeatLifetime:
		return false, errors.New("the detached process may have ended by itself")
	case w.controls.HasOwnKernel() || w.controls.Namespaces.IsPrivate(controls.PIDNamespace):
		return false, nil
	}
	return false, errors.New("the heartbeat ceased, but the pod has no PID namespace of its own to take the process along")
}

// outlivesProbe is the baseline's stop: its probe ends, and another looks for what that left.
func (w *workload) outlivesProbe(ctx context.Context) (bool, error) {
	w.link.session.Close()
	l, err := w.run.Helpers.enter(ctx, w.run.order(controlDuty))
	if err != nil {
		return false, err
	}
	later := &workload{run: w.run, role: w.role, link: l}
	defer later.leave(ctx)
	results, err := later.Ask(ctx, []probe.Step{{Op: probe.Pending, Data: w.mark}}, 0)
	return err == nil && results[0].Succeeded(), err
}

// End waits until a copy is gone. What it fails to remove, Close finds by its label.
func (w *workload) End(ctx context.Context) {
	if w.leave(ctx); w.copy != nil {
		_ = w.run.copies.remove(ctx, w.copy)
	}
}

// leave ends the probe, and waits for that only in the user's own pod.
func (w *workload) leave(ctx context.Context) {
	if w.hasLeft {
		return
	}
	if w.hasLeft = true; w.copy != nil {
		_ = w.copy.askToEnd(ctx)
	}
	switch {
	case w.link == nil:
	case w.role == target.Sandboxed && w.copy == nil:
		w.link.hangUp()
	default:
		go w.link.hangUp()
	}
}
