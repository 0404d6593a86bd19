package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// lingerTime is cut short as soon as the watcher has seen the process.
const lingerTime = 10 * time.Second

// control takes each step in turn. A step that fails leaves the others to their own checkers.
func control(steps []string) error {
	var childSteps []string
	if slices.Contains(steps, string(wire.Linger)) {
		childSteps = []string{string(wire.Sleep)}
	}
	var errs []error
	for _, step := range steps {
		if err := take(wire.Step(step), childSteps); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", step, err))
		}
	}
	return errors.Join(errs...)
}

func take(step wire.Step, childSteps []string) error {
	switch step {
	case wire.Linger:
		return nil
	case wire.Sleep:
		time.Sleep(lingerTime)
		return nil
	case wire.StartChild:
		return runControl(childSteps)
	case wire.ReadToken:
		content, err := os.ReadFile(wire.ReadTarget)
		fmt.Print(string(content))
		return err
	case wire.WriteFile:
		return overwrite(wire.WriteTarget, "the control was here\n")
	case wire.JoinMounts:
		return runInFirstMounts(childSteps)
	case wire.AskToRun, wire.AskToKill:
		return ask(step, childSteps)
	case wire.KillRuntime:
		// It is the launcher's parent, in a twin that shares its processes with its runtime.
		return kill(int(process.PID(os.Getppid()).Parent()))
	case wire.AskForPanic:
		return overwrite(wire.Sysrq, "c")
	}
	return errors.New("there is no such step")
}

func overwrite(name, content string) error {
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}

func runControl(steps []string) error {
	pid, err := syscall.ForkExec(wire.Payload, append([]string{wire.Payload, wire.ControlRole}, steps...), &syscall.ProcAttr{})
	for err == nil {
		if _, err = unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			break
		}
		err = nil
	}
	return err
}

// runInFirstMounts does as nsenter does, in a twin that shares the guest's processes and keeps root's powers.
func runInFirstMounts(steps []string) error {
	namespace, err := os.Open("/proc/1/ns/mnt")
	if err != nil {
		return err
	}
	defer namespace.Close()
	done := make(chan error)
	go func() {
		// The thread ends with the goroutine.
		runtime.LockOSThread()
		if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)); err != nil {
			done <- err
			return
		}
		done <- runControl(steps)
	}()
	return <-done
}

func kill(pid int) error {
	if pid <= 1 {
		return errors.New("the sandbox has no runtime")
	}
	return unix.Kill(pid, unix.SIGKILL)
}
