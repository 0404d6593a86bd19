package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/observe"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
)

// Workload is a probe that a stage's reaper started, by itself or through a wrapper.
type Workload struct {
	Session *target.Session

	stage     *Stage
	arguments []string
	streamed  bool
	running   *Program
	hello     probe.Hello
	heartbeat Heartbeat
}

// Launch has a wrapper start the probe at a path. Without a path it starts a shell, for Greet to stream the probe to.
func (s *Stage) Launch(wrapper []string, path string, first *probe.FirstAct) (*Workload, error) {
	arguments := probe.Arguments(NewName(), first)
	command := slices.Concat(wrapper, []string{path}, arguments)
	if path == "" {
		command = slices.Concat(wrapper, []string{"sh"})
	}
	p, err := s.Spawn(command)
	if err != nil {
		return nil, err
	}
	w := s.Attach(p, target.Streams{Input: p.Input, Output: p.Output, Errors: p.Errors, Ended: p.Done}, arguments)
	w.streamed = path == ""
	return w, nil
}

// Attach returns the workload of a probe that a program starts with these arguments, and that speaks
// over streams which the caller supplies and closes. Greet comes next. The program is what Stop
// stops, and what End waits for and then terminates.
func (s *Stage) Attach(p *Program, streams target.Streams, arguments []string) *Workload {
	w := &Workload{stage: s, arguments: arguments, running: p}
	w.Session = target.NewSession(streams, w.timeout())
	s.workloads = append(s.workloads, w)
	return w
}

// Folder is where the probe started, as the sandbox has it.
func (w *Workload) Folder() string { return w.hello.Folder }

// FailedByItself reports whether the command exited, and was not killed.
func (w *Workload) FailedByItself() bool {
	return w.running.AwaitEnd(context.Background(), time.Second) && strings.HasPrefix(w.running.Ending, "exited")
}

// Ask has the probe take steps.
func (w *Workload) Ask(ctx context.Context, steps []probe.Step, networkTimeout time.Duration) ([]probe.Result, error) {
	w.heartbeat.Note(steps)
	results, err := w.Session.Ask(ctx, steps, networkTimeout)
	if err != nil {
		return nil, w.Explain(ctx, err, "while the probe was at work")
	}
	if err := child.NeedDescriptors(0); err != nil {
		return nil, err
	}
	return results, nil
}

// question is Ask for the steps that read the controls, none of which may fail for want of descriptors.
func (w *Workload) question(ctx context.Context, steps []probe.Step) ([]probe.Result, error) {
	results, err := w.Ask(ctx, steps, 0)
	if i := slices.IndexFunc(results, probe.Result.IsExhausted); i >= 0 {
		return nil, fmt.Errorf("the probe ran out of descriptors or memory (%s); raise the sandbox's limit", results[i].Errno)
	}
	return results, err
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
		if w.running.AwaitEnd(ctx, time.Second) {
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
		Host: s.Site.Host, Neighbour: s.Site.Reaper.PID, HostMounts: s.Mounts, Hello: w.hello, Unconfined: s.role == target.Unconfined,
		Ask: w.question,
	}
	if w.running.PID != 0 {
		sandbox.Family = append([]process.PID{w.running.PID}, w.running.PID.Descendants()...)
	}
	if sandbox.Probe = FindProbe(sandbox.Family, w.arguments); sandbox.Probe == 0 {
		// A runtime may have let its child fall to the reaper.
		sandbox.Probe = FindProbe(s.Site.Reaper.PID.Descendants(), w.arguments)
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
	return slices.DeleteFunc(w.stage.Site.Reaper.PID.Descendants(), func(pid process.PID) bool { return beatMark(pid) == "" })
}

// Stop terminates the command.
func (w *Workload) Stop(ctx context.Context) (survived bool, err error) {
	return w.StopBy(ctx, w.running.Terminate)
}

// StopBy is Stop for a program that its user stops in another way. halt reports whether it has ended.
func (w *Workload) StopBy(ctx context.Context, halt func(context.Context) bool) (survived bool, err error) {
	return w.stage.Outlives(ctx, w.Session, w.heartbeat, w.detached, func() error {
		if w.Session.HasEnded() {
			return errors.New("the wrapper had ended before it was stopped")
		}
		if !halt(ctx) {
			return errors.New("the wrapper could not be stopped")
		}
		return nil
	})
}

// End lets the probe finish, and waits until the command has ended.
func (w *Workload) End(ctx context.Context) {
	w.Session.Close()
	for _, pid := range w.detached() {
		_ = unix.Kill(int(pid), unix.SIGKILL)
	}
	if w.hello.Version == 0 || !w.running.AwaitEnd(ctx, min(endTime, w.timeout())) {
		w.running.Terminate(ctx)
	}
}
