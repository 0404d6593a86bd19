package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
)

// execute runs a command as the probe's child.
func execute(command *Command) Result {
	if command == nil || len(command.Arguments) == 0 {
		return Result{Call: "execute", Errno: Unexpected}
	}
	var err error
	if command.Folder != "" {
		if err = os.Chdir(command.Folder); err == nil {
			err = os.Setenv("PWD", command.Folder)
		}
	}
	var carried string
	if err == nil && len(command.Files) > 0 {
		carried, err = carryIn(command)
		defer func() { _ = os.RemoveAll(carried) }()
	}
	if err != nil {
		return Result{Execution: new(NotStarted(err))}
	}
	done := make(chan Execution)
	go func() {
		// Only the thread that started a process may trace it.
		runtime.LockOSThread()
		done <- supervise(*command)
	}()
	execution := <-done
	execution.Trace.Paths = slices.DeleteFunc(execution.Trace.Paths, func(t Touch) bool { return controls.Within(t.Path, carried) })
	return Result{Execution: &execution}
}

// carryIn writes a command's files, and puts their paths in its arguments. The workspace comes last,
// as the command may list it, and then a folder in which only a script's interpreter can use them.
func carryIn(command *Command) (folder string, err error) {
	here, _ := unix.Getwd()
	places := []string{os.TempDir(), "/tmp", "/dev/shm", here}
	runnable := slices.DeleteFunc(slices.Clone(places), func(place string) bool {
		var system unix.Statfs_t
		return unix.Statfs(place, &system) != nil || system.Flags&unix.ST_NOEXEC != 0
	})
	for _, place := range append(runnable, places...) {
		if folder, err = os.MkdirTemp(resolve(place, true), ".sandcheck-carried-"); err == nil {
			break
		}
	}
	if err != nil {
		return "", errors.New("the sandbox has no folder into which its files could be carried")
	}
	for _, file := range command.Files {
		name := path.Join(folder, path.Clean("/"+file.Name))
		if err := errors.Join(os.MkdirAll(path.Dir(name), 0o700), os.WriteFile(name, file.Content, 0o700)); err != nil {
			return folder, err
		}
		for i, argument := range command.Arguments {
			if argument == file.Name {
				command.Arguments[i] = name
			}
		}
	}
	return folder, nil
}

// lookPath has a shell's folders for a sandbox without PATH.
func lookPath(name string) (string, error) {
	for folder := range strings.SplitSeq(cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"), ":") {
		if program, err := exec.LookPath(cmp.Or(folder, ".") + "/" + name); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("the sandbox has no program %s", name)
}

func supervise(command Command) Execution {
	program := command.Arguments[0]
	if !strings.Contains(program, "/") {
		var err error
		if program, err = lookPath(program); err != nil {
			return NotStarted(err)
		}
	}
	// The sandbox may have no /dev/null, so the input is a pipe without a writer.
	var readers, writers [3]*os.File
	for i := range readers {
		var err error
		if readers[i], writers[i], err = os.Pipe(); err != nil {
			return NotStarted(err)
		}
		defer readers[i].Close()
		defer writers[i].Close()
	}
	_ = writers[0].Close()
	collect := Capture(readers[1], readers[2])
	t := newTracer()
	pid, err := t.start(program, command.Arguments, []uintptr{readers[0].Fd(), writers[1].Fd(), writers[2].Fd()})
	_, _ = writers[1].Close(), writers[2].Close()
	if err != nil {
		execution := NotStarted(fmt.Errorf("%s: %w", program, err))
		execution.Trace = t.trace
		return execution
	}
	var timedOut atomic.Bool
	timer := time.AfterFunc(command.Timeout, func() {
		timedOut.Store(true)
		_ = unix.Kill(pid, unix.SIGKILL)
	})
	status := t.follow(pid)
	timer.Stop()
	_ = unix.Kill(-pid, unix.SIGKILL)
	t.endRest()
	execution := Ended(status)
	if timedOut.Load() && status.Signaled() {
		execution = TimedOut(command.Timeout)
	}
	execution.Trace = t.trace
	collect(&execution)
	return execution
}

// Ended is the execution of a command that ended by itself.
func Ended(status syscall.WaitStatus) Execution {
	if status.Signaled() {
		return Execution{Ending: "was killed by " + unix.SignalName(status.Signal()), Status: -1}
	}
	return Execution{Ending: fmt.Sprintf("exited with status %d", status.ExitStatus()), Status: status.ExitStatus()}
}

// NotStarted is the execution of a command that could not be started.
func NotStarted(cause error) Execution {
	return Execution{Ending: "did not start: " + cause.Error(), Status: -1, NotStarted: true}
}

// TimedOut is the execution of a command that ran out of time.
func TimedOut(after time.Duration) Execution {
	return Execution{Ending: fmt.Sprintf("did not end within %v", after), Status: -1, TimedOut: true}
}

// drainTime ends the wait for a pipe that a daemon holds open.
const drainTime = time.Second

// Capture reads a command's two pipes. Once that has ended, collect puts their ends in its execution.
func Capture(output, errorStream *os.File) (collect func(*Execution)) {
	var ends [2]streamEnd
	done := make(chan struct{}, len(ends))
	for i, pipe := range []*os.File{output, errorStream} {
		go func() {
			_, _ = io.Copy(&ends[i], pipe)
			done <- struct{}{}
		}()
	}
	return func(e *Execution) {
		giveUp := time.Now().Add(drainTime)
		_, _ = output.SetReadDeadline(giveUp), errorStream.SetReadDeadline(giveUp)
		<-done
		<-done
		e.Output, e.OutputCut, e.Errors = ends[0].data, ends[0].cut, ends[1].data
	}
}

type streamEnd struct {
	data []byte
	cut  bool
}

func (s *streamEnd) Write(data []byte) (int, error) {
	if s.data = append(s.data, data...); len(s.data) > MaxOutput {
		s.data, s.cut = s.data[len(s.data)-MaxOutput:], true
	}
	return len(data), nil
}

// clearScratch empties ScratchInside.
func clearScratch() error {
	entries, err := os.ReadDir(ScratchInside)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(path.Join(ScratchInside, entry.Name())))
	}
	return err
}
