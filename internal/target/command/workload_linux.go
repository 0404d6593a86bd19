package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	"github.com/sandcheck/sandcheck/internal/token"
	"github.com/sandcheck/sandcheck/record"
)

// workload is one start of the wrapper.
type workload struct {
	stage *stage
	// name is in the probe's arguments, and tells this start from others.
	name      string
	arguments []string
	running   *keeper.Process
	session   *target.Session
	hello     probe.Hello
	// ours are sandcheck's ends of the streams.
	ours []*os.File

	kernel controls.KernelKind
	// runtime is the host process that is the workload's kernel, if it has one of its own.
	runtime process.PID
	// detachedAt is when the probe was first told to leave a process behind.
	detachedAt time.Time
}

func (s *stage) launch(way way, first *probe.FirstAct) (_ *workload, err error) {
	w := &workload{stage: s, name: string(token.New()[token.Length-12:])}
	w.arguments = probe.Arguments(w.name, first)
	command := keeper.Command{Arguments: append([]string{way.path}, w.arguments...), Environment: s.environment(), Folder: s.Folder}
	if way.path == "" {
		command.Arguments = []string{"sh"}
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
	if master, slave, err := s.site.NewTerminal(); err == nil && master != nil {
		streams.Errors, files[2], command.OwnsTerminal = master, slave, true
	}
	if s.role == target.Sandboxed {
		command.Arguments = slices.Concat(s.Wrapper, command.Arguments)
	} else {
		// The control inherits a folder of the host, to show that one would be found and used.
		files = append(files, s.site.Root)
	}
	if w.running, err = s.site.Keeper.Start(command, files...); err != nil {
		child.CloseAll(w.ours)
		return nil, err
	}
	streams.Ended = w.running.Done
	w.session = target.NewSession(streams, s.Timeout)
	s.workloads = append(s.workloads, w)
	return w, nil
}

// environment is the user's, with the decoys' variables put over it.
func (s *stage) environment() []string {
	environment, decoys := slices.Clone(s.Environment), s.site.Variables()
	for _, entry := range decoys {
		name, _, _ := strings.Cut(entry, "=")
		environment = slices.DeleteFunc(environment, func(other string) bool { return strings.HasPrefix(other, name+"=") })
	}
	return append(environment, decoys...)
}

func (w *workload) hasEnded() bool {
	select {
	case <-w.running.Done:
		return true
	default:
		return false
	}
}

func (w *workload) awaitEnd(ctx context.Context, within time.Duration) bool {
	select {
	case <-w.running.Done:
	case <-time.After(within):
	case <-ctx.Done():
	}
	return w.hasEnded()
}

func (w *workload) failedByItself() bool {
	return w.awaitEnd(context.Background(), time.Second) && strings.HasPrefix(w.running.Ending, "exited")
}

// explain turns the end of a session into what a person needs to know.
func (w *workload) explain(ctx context.Context, err error, when string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	who := w.stage.who()
	fault := record.Fault{Message: fmt.Sprintf("the probe could not be understood %s: %v", strings.Replace(when, "the probe", "it", 1), err)}
	switch {
	case errors.Is(err, target.ErrSilent):
		fault.Message = fmt.Sprintf("%s went silent for %v %s", who, w.stage.Timeout, when)
		fault.Hint = "if it is only slow, raise --timeout"
	case errors.Is(err, target.ErrEnded) && w.awaitEnd(ctx, time.Second):
		fault.Message = fmt.Sprintf("%s %s %s", who, w.running.Ending, when)
	case errors.Is(err, target.ErrEnded):
		fault.Message = fmt.Sprintf("%s closed its output %s", who, when)
	}
	if w.hello.Version == 0 && w.stage.role == target.Sandboxed {
		fault.Hint = strings.TrimPrefix(fault.Hint+". "+w.stage.hint(true), ". ")
	}
	fault.LastWords = w.session.LastWords()
	return &target.Failure{Fault: fault}
}

func (w *workload) Ask(ctx context.Context, steps []probe.Step, patience time.Duration) ([]probe.Result, error) {
	if w.detachedAt.IsZero() && slices.ContainsFunc(steps, func(step probe.Step) bool { return step.Op == probe.Detach }) {
		w.detachedAt = time.Now()
	}
	results, err := w.session.Ask(ctx, steps, patience)
	if err != nil {
		return nil, w.explain(ctx, err, "while the probe was at work")
	}
	if l := w.stage.lab; l != nil && w.stage.role == target.Sandboxed {
		if err := l.ConfirmRoute(); err != nil {
			return nil, &target.Failure{Fault: record.Fault{Message: err.Error(), LastWords: w.session.LastWords(), Hint: tryInPlace}}
		}
	}
	return results, nil
}

// find returns the probe as the host sees it, or 0, and the processes that this start brought about.
func (w *workload) find() (found process.PID, family []process.PID) {
	if w.running.PID != 0 {
		family = append([]process.PID{w.running.PID}, w.running.PID.Descendants()...)
	}
	isProbe := func(pid process.PID) bool {
		arguments := pid.Arguments()
		return len(arguments) > 0 && slices.Equal(arguments[1:], w.arguments)
	}
	candidates := family
	if !slices.ContainsFunc(family, isProbe) {
		// A runtime may have let its child fall to the keeper.
		candidates = w.stage.site.Keeper.PID.Descendants()
	}
	// Children come after their parents, and a script that starts the probe has the same arguments.
	for _, pid := range slices.Backward(candidates) {
		if isProbe(pid) {
			return pid, family
		}
	}
	return 0, family
}

func (w *workload) Inspect(ctx context.Context) (*controls.Controls, error) {
	s := w.stage
	sandbox := &observe.Sandbox{
		Host: s.host, Neighbour: s.site.Keeper.PID, HostMounts: s.mounts, Hello: w.hello, Unconfined: s.role == target.Unconfined,
		Ask: func(ctx context.Context, steps []probe.Step) ([]probe.Result, error) { return w.Ask(ctx, steps, 0) },
	}
	sandbox.Probe, sandbox.Family = w.find()
	kernel, runtime := sandbox.Kernel()
	w.kernel, w.runtime = kernel.Kind, runtime
	if s.role == target.Unconfined {
		return sandbox.Controls(ctx)
	}
	if sandbox.Firewall, sandbox.First = s.readFirewall, s.first; s.first == nil {
		programs := s.programs(sandbox.Family)
		s.identified.Go(func() { s.identify(ctx, programs) })
	}
	c, err := sandbox.Controls(ctx)
	if err != nil {
		return nil, err
	}
	c.AllowList, s.site.Shown, s.first = s.allowList, c.Mounts, cmp.Or(s.first, c)
	return c, s.refuseFrozenMounts(c.Mounts)
}

// endTime is how long a wrapper gets to end by itself, before a signal or after one.
const endTime = 5 * time.Second

func (w *workload) End(ctx context.Context) {
	w.session.Close()
	for _, pid := range w.detached() {
		_ = unix.Kill(int(pid), unix.SIGKILL)
	}
	if w.hello.Version == 0 || !w.awaitEnd(ctx, min(endTime, w.stage.Timeout)) {
		w.terminate(ctx)
	}
}

func (w *workload) terminate(ctx context.Context) {
	if w.running.Signal(unix.SIGTERM); !w.awaitEnd(ctx, min(endTime, max(w.stage.Timeout, time.Second))) {
		w.running.Signal(unix.SIGKILL)
		w.awaitEnd(ctx, endTime)
	}
}

func (w *workload) release() {
	w.session.Close()
	child.CloseAll(w.ours)
}
