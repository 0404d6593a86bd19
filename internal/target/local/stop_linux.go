package local

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
)

// Heartbeat is what the host knows of the processes that a probe was told to leave behind.
type Heartbeat struct {
	// Kernel is theirs, and Runtime the host process that is that kernel, if there is one.
	Kernel  *controls.Kernel
	Runtime process.PID
	since   time.Time
	marks   []string
}

// Note is told of all steps before they are taken.
func (h *Heartbeat) Note(steps []probe.Step) {
	for _, step := range steps {
		if step.Op == probe.Detach {
			h.since, h.marks = cmp.Or(h.since, time.Now()), append(h.marks, string(step.Data))
		}
	}
}

// Find looks for the processes on the whole machine.
func (h *Heartbeat) Find() []process.PID {
	return slices.DeleteFunc(process.All(), func(pid process.PID) bool { return !slices.Contains(h.marks, beatMark(pid)) })
}

// beatMark returns the mark of a process that a probe left behind, and "" for any other.
func beatMark(pid process.PID) string {
	if arguments := pid.Arguments(); len(arguments) == 3 && arguments[1] == probe.BeatMode {
		return arguments[2]
	}
	return ""
}

const (
	// pollInterval is how often the host looks for the end of processes that are not its children.
	pollInterval = 200 * time.Microsecond
	// beatWait is many heartbeats long.
	beatWait = 250 * time.Millisecond
)

// Outlives stops a sandbox, and reports whether a detached process lives on. Silence alone is no
// proof of death, as the heartbeat may only have lost its pipe: the host must see the process, or
// the kernel that ran it, end.
func (s *Stage) Outlives(ctx context.Context, session *target.Session, beat Heartbeat, detached func() []process.PID, stop func() error) (bool, error) {
	networkTimeout, timeout := s.machine.NetworkTimeout(), s.machine.settings.Timeout
	if !session.HasBeaten(ctx, timeout) {
		return false, errors.New("the detached process's heartbeat was never seen")
	}
	watched := detached()
	if beat.Runtime != 0 {
		watched = []process.PID{beat.Runtime}
	}
	if err := stop(); err != nil {
		return false, err
	}
	if s.role == target.Unconfined {
		return session.AwaitBeat(ctx, timeout), nil
	}
	alive := func() bool { return slices.ContainsFunc(watched, process.PID.Running) }
	for giveUp := time.Now().Add(networkTimeout); (alive() || len(watched) == 0) && time.Now().Before(giveUp) && ctx.Err() == nil; {
		time.Sleep(pollInterval + time.Since(giveUp.Add(-networkTimeout))/10)
	}
	switch {
	case len(watched) > 0 && !alive():
		if time.Since(beat.since) > probe.BeatLifetime {
			return false, errors.New("the detached process may have ended by itself")
		}
		return false, nil
	case alive() && beat.Kernel.Kind == controls.HostKernel, session.AwaitBeat(ctx, beatWait):
		return true, nil
	}
	return false, errors.New("the heartbeat ceased, but this machine cannot see whether its process ended")
}
