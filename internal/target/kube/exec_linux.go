package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// probeName is the probe as an image has it on its PATH.
const probeName = "sandcheck-probe"

// container is a running container, in which commands can be run.
type container struct {
	client *cluster.Client
	pod    *corev1.Pod
	name   string
	// who names it in messages.
	who     string
	timeout time.Duration
}

// link is a probe that an exec started.
type link struct {
	container
	session *target.Session
	hello   probe.Hello
	// err is what the exec returned, and endedAt when, once ended is closed.
	err     error
	endedAt time.Time
	ended   chan struct{}
	cut     context.CancelFunc
}

// way is one way to start the probe in a container.
type way struct {
	// path is where the container has the probe. Without one it is streamed through a shell, which
	// may also keep it in one of folders.
	path    string
	folders []string
	// asControl has the probe inherit a descriptor, to show that it would find one.
	asControl bool
}

// exec starts a command. The link outlives any context, until it is hung up.
func (c container) exec(command ...string) *link {
	ctx, cut := context.WithCancel(context.Background())
	l := &link{container: c, ended: make(chan struct{}), cut: cut}
	input, inputWriter := io.Pipe()
	output, outputWriter := io.Pipe()
	errorStream, errorWriter := io.Pipe()
	// The session may have stopped reading.
	context.AfterFunc(ctx, func() { _ = output.Close() })
	go func() {
		l.err = c.client.Exec(ctx, c.pod, cluster.Command{Container: c.name, Args: command, Stdin: input, Stdout: outputWriter, Stderr: errorWriter})
		l.endedAt = time.Now()
		close(l.ended)
		_, _, _ = input.Close(), outputWriter.Close(), errorWriter.Close()
	}()
	l.session = target.NewSession(target.Streams{Input: inputWriter, Output: output, Errors: errorStream, Ended: l.ended}, c.timeout)
	return l
}

// enter starts the probe and waits for its greeting. The link must be hung up, also after an error.
func (c container) enter(ctx context.Context, own *local.Probe, by way) (l *link, err error) {
	arguments := probe.Arguments(local.NewName(), nil)
	if by.asControl {
		arguments = append([]string{probe.ControlMode, "/"}, arguments...)
	}
	if by.path != "" {
		l = c.exec(append([]string{by.path}, arguments...)...)
	} else {
		l = c.exec("sh")
		if err := own.Stream(ctx, l.session, arguments, by.folders...); err != nil {
			return l, err
		}
	}
	l.hello, err = l.session.Hello(ctx)
	return l, err
}

// leaveTime is how long a probe gets to end, and to remove its own file.
const leaveTime = 2 * time.Second

func (l *link) hangUp() {
	l.session.Close()
	select {
	case <-l.ended:
	case <-time.After(leaveTime):
	}
	l.cut()
}

// cannotRun reports whether the session's error says only that the container could not run the command.
func (l *link) cannotRun(ctx context.Context, err error) bool {
	if !errors.Is(err, target.ErrEnded) || !l.session.HasEnded() || l.client.Explain(ctx, l.pod) != "" {
		return false
	}
	if _, exited := cluster.ExitCode(l.err); exited || l.err == nil {
		return true
	}
	// A runtime reports a program that it cannot start in words alone.
	for _, sign := range []string{"executable file", "no such file", "permission denied", "exec format error"} {
		if strings.Contains(strings.ToLower(l.err.Error()), sign) {
			return true
		}
	}
	return false
}

// explain turns the end of a session into what a person needs to know.
func (l *link) explain(ctx context.Context, err error, when, hint string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if fate := l.fate(ctx); fate != "" {
		return failure(fmt.Sprintf("%s was lost %s: %s", l.who, when, fate), "")
	}
	if _, exited := cluster.ExitCode(l.endedWith()); !exited && l.endedWith() != nil {
		return failure(l.err.Error(), "")
	}
	return l.session.Explain(ctx, err, target.Breakdown{Who: "the exec in " + l.who, When: when, Hint: hint, Ending: func() string {
		if code, exited := cluster.ExitCode(l.endedWith()); exited {
			return fmt.Sprintf("exited with status %d", code)
		}
		return ""
	}})
}

func (l *link) endedWith() error {
	if l.session.HasEnded() {
		return l.err
	}
	return nil
}

// fate says what befell the pod, or returns "".
func (l *link) fate(ctx context.Context) string {
	// The API server learns of a container's end a little after the streams do.
	const tries, interval = 8, 250 * time.Millisecond
	for try := 0; ; try++ {
		if fate := l.client.Explain(ctx, l.pod); fate != "" || try == tries || ctx.Err() != nil || cluster.IsForbidden(l.endedWith()) {
			return fate
		}
		time.Sleep(interval)
	}
}

// install puts the probe at a path in a helper's container: through its shell, or from its image.
func (c container) install(ctx context.Context, own *local.Probe, imageProbe, path string) error {
	var complaints bytes.Buffer
	command := cluster.Command{Container: c.name, Args: []string{imageProbe, probe.InstallMode, path}, Stderr: &limitedWriter{&complaints, maxComplaints}}
	if imageProbe == "" {
		content, err := os.ReadFile(own.Path)
		if err != nil {
			return err
		}
		command.Stdin = bytes.NewReader(content)
		command.Args = []string{"sh", "-c", fmt.Sprintf(`head -c %d >"$0" && chmod 755 "$0"`, len(content)), path}
	}
	timed, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("it took more than %v; if it is only slow, raise --timeout", c.timeout))
	defer cancel()
	err := c.client.Exec(timed, c.pod, command)
	if err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	fault := record.Fault{Message: fmt.Sprintf("copy the probe to %s: %s", c.who, cmp.Or(c.client.Explain(ctx, c.pod), cmp.Or(context.Cause(timed), err).Error()))}
	if _, exited := cluster.ExitCode(err); exited {
		fault.ErrorOutput, fault.Hint = strings.ToValidUTF8(strings.TrimSpace(complaints.String()), ""), needsHelperImage
	}
	return &target.Failure{Fault: fault}
}

const maxComplaints = 1 << 10

// limitedWriter keeps the start of what it is given.
type limitedWriter struct {
	kept *bytes.Buffer
	most int
}

func (w *limitedWriter) Write(data []byte) (int, error) {
	w.kept.Write(data[:min(len(data), w.most-w.kept.Len())])
	return len(data), nil
}

func failure(message, hint string) error {
	return &target.Failure{Fault: record.Fault{Message: message, Hint: hint}}
}

// asFailure keeps an error from passing for bad input.
func asFailure(err error) error {
	if _, isFailure := errors.AsType[*target.Failure](err); err != nil && !isFailure {
		return failure(err.Error(), "")
	}
	return err
}
