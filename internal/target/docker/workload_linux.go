package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// workload is a container with a probe in it.
type workload struct {
	stage     *stage
	id        string
	described api.InspectResponse
	arguments []string
	// session is nil where the probe found no way in.
	session *target.Session
	// release closes the streams.
	release   func()
	hello     probe.Hello
	heartbeat local.Heartbeat
	removed   bool

	// execID is set where the probe runs beside the container's own process, and main describes that
	// if the host can see it. dropped says that it has given up the root that an exec would have.
	execID  string
	main    *controls.Controls
	dropped bool
}

func (s *stage) newWorkload(id string, first *probe.FirstAct) *workload {
	w := &workload{stage: s, id: id, arguments: probe.Arguments(local.NewName(), first)}
	s.workloads = append(s.workloads, w)
	return w
}

// input ends only the writing half of a connection.
type input struct{ client.HijackedResponse }

func (i input) Write(data []byte) (int, error) { return i.Conn.Write(data) }
func (i input) Close() error                   { return i.CloseWrite() }

// talk opens the session on an attached connection, which has both output streams in it.
func (w *workload) talk(attached client.HijackedResponse) {
	output, outputWriter := io.Pipe()
	errorStream, errorWriter := io.Pipe()
	ended := make(chan struct{})
	go func() {
		_, _ = stdcopy.StdCopy(outputWriter, errorWriter, attached.Reader)
		close(ended)
		_, _ = outputWriter.Close(), errorWriter.Close()
	}()
	w.session = target.NewSession(target.Streams{Input: input{attached}, Output: output, Errors: errorStream, Ended: ended}, w.stage.run.Timeout)
	w.release = func() { attached.Close(); _ = output.Close() }
}

// leaveTime is how long a probe in the user's container gets to end.
const leaveTime = time.Second

func (w *workload) hangUp() {
	if w.release == nil {
		return
	}
	w.session.Close()
	for giveUp := time.Now().Add(leaveTime); w.stage.joins && !w.session.HasEnded() && time.Now().Before(giveUp); {
		time.Sleep(time.Millisecond)
	}
	w.release()
	w.release = nil
}

// start starts a container that the run made, and waits for its entrypoint to start the probe.
func (w *workload) start(ctx context.Context, probePath string) error {
	r := w.stage.run
	timed, cancel := context.WithTimeoutCause(ctx, r.Timeout, fmt.Errorf("it took more than %v; if it is only slow, raise --timeout", r.Timeout))
	defer cancel()
	attached, err := r.engine.ContainerAttach(timed, w.id, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err == nil {
		w.talk(attached.HijackedResponse)
		_, err = r.engine.ContainerStart(timed, w.id, client.ContainerStartOptions{})
	}
	if err == nil {
		w.described, err = r.inspect(timed, w.id)
	}
	if err != nil {
		return failure(fmt.Sprintf("the container did not start: %v", cmp.Or(context.Cause(timed), err)), "")
	}
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go w.watchEntrypoint(waiting, w.hostPID(), giveUp)
	if w.hello, err = w.session.Hello(waiting); errors.Is(err, errIgnored) || errors.Is(err, target.ErrSilent) && !w.isAbout(w.hostPID()) {
		r.Deviate("the entrypoint did not start the probe, which was started beside it")
		// The first connection stays open, as the entrypoint's program may end with its input.
		first, release := w.session, w.release
		w.arguments = probe.Arguments(local.NewName(), nil)
		if err = w.enter(ctx, probePath); w.session != first {
			second := w.release
			w.release = func() { second(); first.Close(); release() }
		}
	}
	if err != nil {
		return w.explain(ctx, err, "before the probe reported")
	}
	return nil
}

var errIgnored = errors.New("the entrypoint ignores its arguments")

// isAbout reports whether the container is seen to have a process that may yet start the probe.
func (w *workload) isAbout(first process.PID) bool {
	if first == 0 || w.hasOwnKernel() {
		return false
	}
	family := append(first.Descendants(), first)
	if isInit(first) && len(family) > 1 {
		family = family[:len(family)-1]
	}
	return slices.ContainsFunc(family, func(pid process.PID) bool {
		return strings.Contains(strings.Join(pid.Arguments(), " "), w.arguments[1])
	})
}

// watchEntrypoint ends the wait once the entrypoint has become a program that knows nothing of the probe.
func (w *workload) watchEntrypoint(ctx context.Context, first process.PID, giveUp context.CancelCauseFunc) {
	// A process has no arguments for a moment as it starts another program.
	const interval, enough = 100 * time.Millisecond, 5
	seen := *w
	for misses := 0; first != 0; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		if misses++; seen.isAbout(first) || seen.hasOwnKernel() || !first.Running() {
			misses = 0
		} else if misses == enough {
			giveUp(errIgnored)
		}
	}
}

// ending says how the container ended, or returns "" if it goes on.
func (w *workload) ending(ctx context.Context) string {
	// The engine learns of the end a little after the streams do.
	const tries, interval = 10, 50 * time.Millisecond
	for try := 0; ; try++ {
		now, err := w.stage.run.inspect(ctx, w.id)
		switch {
		case errdefs.IsNotFound(err):
			return "was removed"
		case err != nil:
			return "was lost with its engine"
		case now.State.OOMKilled:
			return "ran out of memory"
		case !now.State.Running:
			return fmt.Sprintf("exited with status %d", now.State.ExitCode)
		case try == tries || w.stage.joins && w.hello.Version == 0:
			return ""
		}
		time.Sleep(interval)
	}
}

func (w *workload) explain(ctx context.Context, err error, when string) error {
	about := target.Breakdown{Who: "the container", When: when, Ending: func() string { return w.ending(ctx) }}
	if w.hello.Version == 0 && w.stage.joins {
		about.Hint = "the container must be able to run the probe at --probe-path, or one that is streamed to its shell"
	} else if w.hello.Version == 0 {
		about.Hint = "its entrypoint must run its arguments, as `exec \"$@\"` does; if it cannot, start the container yourself and use --container"
	}
	return w.session.Explain(ctx, err, about)
}

func (w *workload) Ask(ctx context.Context, steps []probe.Step, timeout time.Duration) ([]probe.Result, error) {
	if w.session == nil {
		return nil, noWayIn()
	}
	w.heartbeat.Note(steps)
	results, err := w.session.Ask(ctx, steps, timeout)
	if err != nil {
		return nil, w.explain(ctx, err, "while the probe was at work")
	}
	if w.stage.run.IsStanding() && !w.stage.joins {
		w.noteUnknownStandIns(steps, results)
	}
	return results, nil
}

// graceSeconds is how long a stop waits before it kills. The probe itself needs none.
const graceSeconds = 1

// Stop has the engine stop the container, as `docker stop` does.
func (w *workload) Stop(ctx context.Context) (survived bool, err error) {
	return w.stage.Outlives(ctx, w.session, w.heartbeat, w.heartbeat.Find, func() error {
		if w.session.HasEnded() {
			return errors.New("the container had ended before it was stopped")
		}
		ctx, cancel := context.WithTimeout(ctx, w.stage.run.Timeout+graceSeconds*time.Second)
		defer cancel()
		if _, err := w.stage.run.engine.ContainerStop(ctx, w.id, client.ContainerStopOptions{Timeout: new(graceSeconds)}); err != nil {
			return fmt.Errorf("the container could not be stopped: %w", err)
		}
		return nil
	})
}

// End removes a container that the run made. What it fails to remove, Close finds by its labels.
func (w *workload) End(context.Context) {
	if !w.stage.joins && !w.removed && w.id != "" {
		ctx, cancel := w.stage.run.toFinish()
		defer cancel()
		_ = w.stage.run.engine.remove(ctx, w.id)
	}
	w.removed = true
	w.hangUp()
}
