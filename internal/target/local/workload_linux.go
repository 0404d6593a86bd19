package local

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/child"
	"github.com/sandcheck/sandcheck/internal/keeper"
	"github.com/sandcheck/sandcheck/internal/observe"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/process"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Workload is a probe that a stage's keeper started, by itself or through a wrapper.
type Workload struct {
	Session *target.Session

	stage     *Stage
	arguments []string
	streamed  bool
	running   *keeper.Process
	hello     probe.Hello
	// ours are sandcheck's ends of the streams.
	ours      []*os.File
	heartbeat Heartbeat
}

// Launch has a wrapper start the probe at a path. Without a path it starts a shell, for Greet to stream the probe to.
func (s *Stage) Launch(wrapper []string, path string, first *probe.FirstAct) (_ *Workload, err error) {
	w := &Workload{stage: s, arguments: probe.Arguments(NewName(), first), streamed: path == ""}
	command := keeper.Command{Arguments: slices.Concat(wrapper, []string{path}, w.arguments), Environment: s.Variables(), Folder: s.machine.settings.Folder}
	if w.streamed {
		command.Arguments = slices.Concat(wrapper, []string{"sh"})
	}
	var theirs []*os.File
	defer func() { child.CloseAll(theirs) }()
	for stream := range 3 {
		reader, writer, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if stream == 0 {
			reader, writer = writer, reader
		}
		w.ours, theirs = append(w.ours, reader), append(theirs, writer)
	}
	streams, files := target.Streams{Input: w.ours[0], Output: w.ours[1], Errors: w.ours[2]}, slices.Clone(theirs)
	// The decoy terminal is the error stream, where a user's own terminal would be.
	if master, slave, err := s.Site.NewTerminal(); err == nil && master != nil {
		streams.Errors, files[2], command.OwnsTerminal = master, slave, true
	}
	if s.role == target.Unconfined {
		// The control inherits a folder of the host, to show that one would be found and used.
		files = append(files, s.Site.Root)
	}
	if w.running, err = s.Site.Keeper.Start(command, files...); err != nil {
		child.CloseAll(w.ours)
		return nil, &target.Failure{Fault: record.Fault{Message: s.who() + " did not start: " + err.Error()}}
	}
	streams.Ended = w.running.Done
	w.Session = target.NewSession(streams, w.timeout())
	s.workloads = append(s.workloads, w)
	s.Site.Ready()
	return w, nil
}

func (w *Workload) awaitEnd(ctx context.Context, within time.Duration) bool {
	select {
	case <-w.running.Done:
	case <-time.After(within):
	case <-ctx.Done():
	}
	return w.Session.HasEnded()
}

// FailedByItself reports whether the command exited, and was not killed.
func (w *Workload) FailedByItself() bool {
	return w.awaitEnd(context.Background(), time.Second) && strings.HasPrefix(w.running.Ending, "exited")
}

// Ask has the probe take steps.
func (w *Workload) Ask(ctx context.Context, steps []probe.Step, patience time.Duration) ([]probe.Result, error) {
	w.heartbeat.Note(steps)
	results, err := w.Session.Ask(ctx, steps, patience)
	if err != nil {
		return nil, w.Explain(ctx, err, "while the probe was at work")
	}
	return results, nil
}

func (w *Workload) timeout() time.Duration { return w.stage.machine.settings.Timeout }

// Greet waits for the probe, after streaming it in if need be.
func (w *Workload) Greet(ctx context.Context) (err error) {
	if w.streamed {
		if err := w.stage.machine.Probe.Stream(ctx, w.Session, w.arguments); err != nil {
			return err
		}
	}
	w.hello, err = w.Session.Hello(ctx)
	return err
}

// Explain turns the end of a session into what a person needs to know.
func (w *Workload) Explain(ctx context.Context, err error, when string) error {
	about := target.Breakdown{Who: w.stage.who(), When: when, Ending: func() string {
		if w.awaitEnd(ctx, time.Second) {
			return w.running.Ending
		}
		return ""
	}}
	if w.hello.Version == 0 {
		about.Hint = w.stage.Hint
	}
	return w.Session.Explain(ctx, err, about)
}

// Observe finds the probe as the host sees it, and the processes that this start brought about.
func (w *Workload) Observe() *observe.Sandbox {
	s := w.stage
	sandbox := &observe.Sandbox{
		Host: s.Site.Host, Neighbour: s.Site.Keeper.PID, HostMounts: s.Mounts, Hello: w.hello, Unconfined: s.role == target.Unconfined,
		Ask: func(ctx context.Context, steps []probe.Step) ([]probe.Result, error) { return w.Ask(ctx, steps, 0) },
	}
	if w.running.PID != 0 {
		sandbox.Family = append([]process.PID{w.running.PID}, w.running.PID.Descendants()...)
	}
	if sandbox.Probe = FindProbe(sandbox.Family, w.arguments); sandbox.Probe == 0 {
		// A runtime may have let its child fall to the keeper.
		sandbox.Probe = FindProbe(s.Site.Keeper.PID.Descendants(), w.arguments)
	}
	w.heartbeat.Kernel, w.heartbeat.Runtime = sandbox.Kernel()
	return sandbox
}

// Inspect returns the effective controls.
func (w *Workload) Inspect(ctx context.Context) (*controls.Controls, error) {
	return w.Observe().Controls(ctx)
}

// detached returns the processes that the stage's probes left behind, as far as the host sees them.
func (w *Workload) detached() []process.PID {
	if w.heartbeat.since.IsZero() {
		return nil
	}
	return slices.DeleteFunc(w.stage.Site.Keeper.PID.Descendants(), func(pid process.PID) bool { return beatMark(pid) == "" })
}

// Stop sends SIGTERM to the command's process group, as a terminal or a supervisor does, and SIGKILL
// if that is ignored.
func (w *Workload) Stop(ctx context.Context) (survived bool, err error) {
	return w.stage.Outlives(ctx, w.Session, w.heartbeat, w.detached, func() error {
		if w.Session.HasEnded() {
			return errors.New("the wrapper had ended before it was stopped")
		}
		if w.terminate(ctx); !w.Session.HasEnded() {
			return errors.New("the wrapper could not be stopped")
		}
		return nil
	})
}

// endTime is how long a wrapper gets to end by itself, before a signal or after one.
const endTime = 5 * time.Second

// End lets the probe finish, and waits until the command has ended.
func (w *Workload) End(ctx context.Context) {
	w.Session.Close()
	for _, pid := range w.detached() {
		_ = unix.Kill(int(pid), unix.SIGKILL)
	}
	if w.hello.Version == 0 || !w.awaitEnd(ctx, min(endTime, w.timeout())) {
		w.terminate(ctx)
	}
}

func (w *Workload) terminate(ctx context.Context) {
	if w.running.Signal(unix.SIGTERM); !w.awaitEnd(ctx, min(endTime, max(w.timeout(), time.Second))) {
		w.running.Signal(unix.SIGKILL)
		w.awaitEnd(ctx, endTime)
	}
}

func (w *Workload) release() {
	w.Session.Close()
	child.CloseAll(w.ours)
}
