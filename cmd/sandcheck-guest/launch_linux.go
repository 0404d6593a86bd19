package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// grace is how long the payload's other processes may outlast it before the sandbox is taken down.
const grace = 2 * time.Second

// launch is the sandbox's command, and the payload's parent. It outlives the payload and always
// exits 0, so the payload's own end never reaches the runtime, to be relayed as if it were a crash.
func launch(arguments []string) error {
	var fatal []os.Signal
	for number := unix.SIGHUP; number <= unix.SIGSYS; number++ {
		fatal = append(fatal, number)
	}
	// Caught signals are reset for the payload, whereas ignored ones would be inherited.
	signal.Notify(make(chan os.Signal, 1), fatal...)
	// A sandbox may refuse either, and the launcher works without.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

	fmt.Println(wire.Ready)
	input := bufio.NewReader(os.Stdin)
	word, err := input.ReadString('\n')
	if err != nil {
		return fmt.Errorf("the sandbox must pass its standard input on: %w", err)
	}
	l := launcher{word: strings.TrimSpace(word)}
	if status, err := l.runPayload(arguments); err != nil {
		l.say(wire.SaidFailed, err.Error())
	} else {
		l.say(wire.SaidEnded, fmt.Sprint(uint32(status)))
	}
	if _, err := input.ReadString('\n'); err != nil {
		// The runtime that carried its input is gone. The lab only samples, and must see that death first.
		time.Sleep(grace)
	}
	return nil
}

type launcher struct{ word string }

func (l launcher) say(what, detail string) {
	// The payload shares this file, and may have made it non-blocking.
	_ = unix.SetNonblock(unix.Stdout, false)
	fmt.Println(l.word, what, detail)
}

func (l launcher) runPayload(arguments []string) (unix.WaitStatus, error) {
	status, err := l.run(wire.Payload, arguments)
	if errors.Is(err, unix.ENOENT) {
		return 0, errors.New("the sandbox does not show it, or its interpreter")
	} else if err != nil {
		return 0, err
	}
	for began := time.Now(); time.Since(began) < grace; {
		if orphan, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			break
		} else if orphan <= 0 {
			time.Sleep(10 * time.Millisecond)
		}
	}
	if status != 0 && unix.Access(wire.EmptyScript, unix.F_OK) == nil {
		if empty, err := l.run(wire.EmptyScript, nil); err == nil && empty != 0 {
			return 0, errors.New("its interpreter fails even on an empty script")
		}
	}
	return status, nil
}

func (l launcher) run(program string, arguments []string) (unix.WaitStatus, error) {
	// A sandbox need have no /dev/null.
	empty, other, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer empty.Close()
	other.Close()
	pid, err := syscall.ForkExec(program, append([]string{program}, arguments...), &syscall.ProcAttr{
		Env: environment(), Files: []uintptr{empty.Fd(), 1, 2},
		// A signal to the payload's own group then reaches nothing else.
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return 0, err
	}
	l.say(wire.SaidStarted, fmt.Sprint(pid))
	for {
		var status unix.WaitStatus
		ended, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if ended == pid || err != nil && !errors.Is(err, unix.EINTR) {
			return status, err
		}
	}
}

// environment adds the targets here, inside, so that a sandbox which clears it cannot hide them.
func environment() []string {
	variables := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "SANDCHECK_") || strings.HasPrefix(entry, "GOTRACEBACK=")
	})
	if os.Getenv("PATH") == "" {
		variables = append(variables, wire.SearchPath)
	}
	return append(variables, "SANDCHECK_READ_TARGET="+wire.ReadTarget, "SANDCHECK_WRITE_TARGET="+wire.WriteTarget)
}
