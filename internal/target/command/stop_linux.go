package command

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/process"
	"github.com/sandcheck/sandcheck/internal/target"
)

// detached returns the processes that the stage's probes left behind, as far as the host sees them.
func (w *workload) detached() []process.PID {
	if w.detachedAt.IsZero() {
		return nil
	}
	return slices.DeleteFunc(w.stage.site.Keeper.PID.Descendants(), func(pid process.PID) bool {
		arguments := pid.Arguments()
		return len(arguments) != 3 || arguments[1] != probe.BeatMode
	})
}

const (
	// pollInterval is how often the host looks for the end of processes that are not its children.
	pollInterval = 200 * time.Microsecond
	// beatWait is many heartbeats long.
	beatWait = 250 * time.Millisecond
)

// Stop sends SIGTERM to the wrapper's process group, as a terminal or a supervisor does, and SIGKILL
// if that is ignored. Silence alone is no proof of death, as the heartbeat may only have lost its
// pipe: the host must see the process, or the kernel that ran it, end.
func (w *workload) Stop(ctx context.Context) (survived bool, err error) {
	patience := w.stage.Patience()
	if !w.session.HasBeaten(ctx, w.stage.Timeout) {
		return false, errors.New("the detached process's heartbeat was never seen")
	}
	watched := w.detached()
	if w.runtime != 0 {
		watched = []process.PID{w.runtime}
	}
	if w.hasEnded() {
		return false, errors.New("the wrapper had ended before it was stopped")
	}
	if w.terminate(ctx); !w.hasEnded() {
		return false, errors.New("the wrapper could not be stopped")
	}
	if w.stage.role == target.Unconfined {
		return w.session.AwaitBeat(ctx, w.stage.Timeout), nil
	}
	alive := func() bool { return slices.ContainsFunc(watched, process.PID.Running) }
	for giveUp := time.Now().Add(patience); (alive() || len(watched) == 0) && time.Now().Before(giveUp) && ctx.Err() == nil; {
		time.Sleep(pollInterval + time.Since(giveUp.Add(-patience))/10)
	}
	switch {
	case len(watched) > 0 && !alive():
		if time.Since(w.detachedAt) > probe.BeatLifetime {
			return false, errors.New("the detached process may have ended by itself")
		}
		return false, nil
	case alive() && w.kernel == controls.HostKernel, w.session.AwaitBeat(ctx, beatWait):
		return true, nil
	}
	return false, errors.New("the heartbeat ceased, but this machine cannot see whether its process ended")
}
