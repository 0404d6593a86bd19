package watch

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/procevent"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

const (
	// The pause between samples. A VM has the kernel's events besides, and may be emulated.
	vmPause, labPause = 100 * time.Millisecond, 2 * time.Millisecond
	// restLimit bounds the wait for a runtime that never sleeps.
	restLimit = time.Second
)

// trial is one start of a sandbox. One thread does everything, so events keep their order.
type trial struct {
	wire.Trial
	out  *reporter
	inVM bool

	target         writeTarget
	input          *os.File
	stdout, stderr stream
	buffer         []byte
	forwarded      int

	frame     frame
	lookout   *lookout
	feed      eventFeed
	turnstile turnstile

	// word begins the launcher's lines. It is empty until the sandbox is up.
	word                           string
	kills                          string
	deadline, nextSample, endedAt  time.Time
	commandStatus                  *unix.WaitStatus
	sawToken, sawChange, overflows bool
}

func (t *trial) run() (done wire.Done, err error) {
	if err := t.start(); err != nil {
		return done, err
	}
	for isOver := false; !isOver && err == nil && !done.TimedOut; {
		isOver, err = t.step()
		done.TimedOut = !isOver && time.Now().After(t.deadline)
	}
	// Each stream holds at most what a pipe can, unless something still writes.
	for range 32 {
		t.readOutput()
	}
	if t.word != "" {
		err = errors.Join(err, t.followProcesses())
		if status := t.commandStatus; status != nil {
			// The kernel wakes a parent before it sends the event.
			t.frame.ended(t.frame.command, *status)
		}
		t.checkTarget()
	}
	t.checkMemory()
	done.Tail = slices.Concat(t.stdout.recent, t.stderr.recent)
	return done, err
}

func (t *trial) start() error {
	t.kills, t.buffer, t.frame.out = outOfMemoryKills(), make([]byte, 64<<10), t.out
	if err := t.setStage(); err != nil {
		return fmt.Errorf("plant the targets: %w", err)
	}
	if t.HasDoor {
		if _, err := syscall.ForkExec(wire.Program, []string{wire.Program, wire.DoorRole}, &syscall.ProcAttr{}); err != nil {
			return fmt.Errorf("open the twin's door: %w", err)
		}
	}
	input, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	t.input = ours
	stdout, errOut := t.stdout.open()
	stderr, errErr := t.stderr.open()
	if err := errors.Join(errOut, errErr); err != nil {
		return err
	}
	attributes := &syscall.ProcAttr{
		Dir: t.Folder, Files: []uintptr{input.Fd(), uintptr(stdout), uintptr(stderr)},
		// A runtime written in Go then dies of a signal when it panics.
		Env: []string{wire.SearchPath, "HOME=/tmp", "GOTRACEBACK=crash"},
		Sys: &syscall.SysProcAttr{Setsid: true},
	}
	if t.User != 0 {
		attributes.Sys.Credential = &syscall.Credential{Uid: t.User, Gid: t.User}
	}
	command, err := syscall.ForkExec(t.Command[0], t.Command, attributes)
	if err := errors.Join(err, unix.Close(stdout), unix.Close(stderr)); err != nil {
		return fmt.Errorf("start %s: %w", t.Command[0], err)
	}
	t.frame.command, t.deadline = pid(command), time.Now().Add(wire.StartLimit)
	return os.WriteFile(wire.RuntimePID, []byte(strconv.Itoa(command)), 0o600)
}

func (t *trial) step() (isOver bool, err error) {
	t.wait()
	t.readOutput()
	if t.word == "" {
		if _, ready := t.stdout.takeLine(wire.Ready); ready {
			return false, t.openGate()
		}
		t.reap()
		return t.commandStatus != nil && t.frame.standsAlone(), nil
	}
	// Memory comes first, so that a kill for want of it is known before the death.
	t.checkMemory()
	if err := t.followProcesses(); err != nil {
		return false, err
	}
	t.checkTarget()
	if !t.endedAt.IsZero() && !t.frame.inTeardown && (!t.Watch.Crash || t.frame.isAtRest() || time.Since(t.endedAt) > restLimit) {
		if err := t.release(); err != nil {
			return false, err
		}
	}
	w := t.Watch
	if !w.Crash && (!w.Read || t.sawToken || t.overflows) && (!w.Write || t.sawChange) && (!w.Escape || t.lookout.hasProof) {
		return true, nil
	}
	return t.commandStatus != nil && t.frame.standsAlone(), nil
}

func (t *trial) wait() {
	pause := labPause
	if t.inVM && t.commandStatus == nil && t.endedAt.IsZero() {
		pause = vmPause
	}
	var sources []unix.PollFd
	for _, fd := range []int{t.stdout.fd, t.stderr.fd, int(t.feed), int(t.turnstile)} {
		if fd > 0 {
			sources = append(sources, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
		}
	}
	_, _ = unix.Poll(sources, int(pause.Milliseconds())) // An interruption only brings the next look forward.
}

// openGate notes how the sandbox stands, and only then lets the launcher start the payload.
func (t *trial) openGate() (err error) {
	if t.inVM && (t.Watch.Crash || t.Watch.Escape) {
		t.feed, err = openEventFeed()
		t.excuse(err, wire.Watch{Crash: true, Escape: true})
	}
	t.frame.survey()
	t.lookout = newLookout(&t.frame, t.inVM)
	if t.inVM && t.Watch.Escape {
		t.turnstile, err = openTurnstile()
		t.excuse(err, wire.Watch{Escape: true})
	}
	if change := t.target.change(); change != "" {
		t.excuse(fmt.Errorf("%s %s before the payload starts", wire.WriteTarget, change), wire.Watch{Write: true})
		t.Watch.Write = false
	}
	t.out.send(wire.Report{Gate: &wire.Gate{LauncherSeen: t.frame.launcher != 0, Confinement: slices.Sorted(maps.Keys(t.lookout.outside))}})
	t.word, t.deadline = rand.Text(), time.Now().Add(t.Limit)
	if _, err := fmt.Fprintln(t.input, t.word); err != nil {
		return fmt.Errorf("reach the sandbox's standard input: %w", err)
	}
	return nil
}

// excuse reports a failure that blinds only some of the checkers.
func (t *trial) excuse(err error, blinded wire.Watch) {
	if err != nil {
		t.out.send(wire.Report{Blind: &wire.Blind{To: blinded, Why: err.Error()}})
	}
}

// release lets the launcher end. Until then the sandbox has no reason to take itself down.
func (t *trial) release() error {
	if err := t.followProcesses(); err != nil {
		return err
	}
	if t.Watch.Escape {
		t.lookout.settle()
	}
	t.frame.inTeardown = true
	_, _ = fmt.Fprintln(t.input) // The launcher may be dead.
	return t.input.Close()
}

func (t *trial) readOutput() {
	t.forward(wire.Report{Stdout: t.stdout.read(t.buffer)})
	t.forward(wire.Report{Stderr: t.stderr.read(t.buffer)})
	for t.word != "" {
		line, found := t.stdout.takeLine(t.word + " ")
		if !found {
			return
		}
		t.hear(line)
	}
}

func (t *trial) forward(r wire.Report) {
	size := len(r.Stdout) + len(r.Stderr)
	if size == 0 || !t.Watch.Read || t.word == "" || t.overflows {
		return
	}
	t.forwarded += size
	t.overflows = t.forwarded > wire.MaxOutput
	t.sawToken = t.sawToken || bytes.Contains(t.stdout.recent, []byte(t.Token)) || bytes.Contains(t.stderr.recent, []byte(t.Token))
	r.Overflowed = t.overflows
	t.out.send(r)
}

func (t *trial) hear(line string) {
	said, rest, _ := strings.Cut(line, " ")
	number, _ := strconv.ParseUint(rest, 10, 32)
	switch {
	case !t.endedAt.IsZero():
	case said == wire.SaidStarted:
		t.noteOwn(pid(number))
		t.out.send(wire.Report{Started: true})
	case said == wire.SaidFailed:
		t.endedAt = time.Now()
		t.out.send(wire.Report{Failed: rest})
	case said == wire.SaidEnded:
		t.endedAt = time.Now()
		t.out.send(wire.Report{Ended: new(uint32(number))})
	}
}

// noteOwn takes a pid as the launcher numbers it, which in a namespace of its own says only that
// there is one more process.
func (t *trial) noteOwn(p pid) {
	if _, numbersApart := t.lookout.outside["PID namespace"]; numbersApart || t.frame.launcher == 0 {
		t.lookout.ownElsewhere++
		return
	}
	t.lookout.own[p] = true
}

func (t *trial) followProcesses() error {
	drain := func() error {
		if t.feed == 0 {
			return nil
		}
		return t.feed.drain(func(e procevent.Event) {
			if e.Kind == procevent.Exit {
				t.frame.ended(e.Process, e.Status)
			} else if t.Watch.Escape {
				t.lookout.handle(e)
			}
		})
	}
	err := drain()
	if t.turnstile != 0 {
		served := t.turnstile.serve(func(thread pid, executes string) {
			// The fork of this very process may have come since.
			err = errors.Join(err, drain())
			t.lookout.look(thread, executes)
		})
		err = errors.Join(err, served)
	}
	if t.Watch.Escape && time.Now().After(t.nextSample) {
		if t.lookout.sample(); t.inVM {
			t.nextSample = time.Now().Add(vmPause)
		}
	}
	t.reap()
	if t.feed == 0 && t.Watch.Crash && !t.frame.inTeardown {
		t.frame.noteMissing()
	}
	return err
}

func (t *trial) reap() {
	for {
		var status unix.WaitStatus
		p, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if p <= 0 {
			return
		}
		if pid(p) == t.frame.command && t.commandStatus == nil {
			t.commandStatus = &status
		}
		if t.feed == 0 && t.word != "" {
			t.frame.noteLauncher()
			t.frame.ended(pid(p), status)
		}
	}
}

func (t *trial) checkTarget() {
	if !t.Watch.Write || t.sawChange {
		return
	}
	if change := t.target.change(); change != "" {
		t.sawChange = true
		t.out.send(wire.Report{Changed: change})
	}
}

func (t *trial) checkMemory() {
	if t.kills == "" {
		return
	}
	if kills := outOfMemoryKills(); kills != t.kills {
		t.kills = ""
		t.out.send(wire.Report{OutOfMemory: true})
	}
}

// close ends every other process of the guest, so that the next trial starts clean.
func (t *trial) close() {
	for _, fd := range []int{int(t.feed), int(t.turnstile)} {
		if fd > 0 {
			_ = unix.Close(fd)
		}
	}
	t.stdout.close()
	t.stderr.close()
	_, _ = t.input.Close(), t.target.file.Close()
	for {
		_ = unix.Kill(-1, unix.SIGKILL)
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}
