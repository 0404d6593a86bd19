package reaper

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Client has a reaper start and signal processes.
type Client struct {
	// PID is the reaper, whose namespaces are those of the sandbox's host.
	PID  process.PID
	link *child.Link
	// wait is set when the reaper is this process's own child.
	wait func() (*os.ProcessState, error)
}

// NewClient returns the client of a reaper that something else started.
func NewClient(link *child.Link, pid process.PID) *Client {
	link.Timeout = timeout
	return &Client{PID: pid, link: link}
}

// timeout is far more than a fork needs. It ends the wait for a reaper that was stopped, or whose
// command lies on a stalled mount.
const timeout = 30 * time.Second

// Launch starts a reaper on this machine. programs is as for child.Start.
func Launch(programs string) (*Client, error) { return launch(programs, &syscall.SysProcAttr{}) }

func launch(programs string, attributes *syscall.SysProcAttr) (*Client, error) {
	// In its own session it outlives a Ctrl-C for long enough to clean up.
	attributes.Setsid = true
	reaper, socket, err := child.Start(programs, Role, attributes)
	if err != nil {
		return nil, fmt.Errorf("start the reaper: %w", err)
	}
	link, err := child.NewLink(socket)
	if err != nil {
		return nil, err
	}
	link.Timeout = timeout
	return &Client{PID: process.PID(reaper.Pid), link: link, wait: reaper.Wait}, nil
}

// Close ends the reaper and all that it started.
func (c *Client) Close() error {
	err := c.link.Close()
	if c.wait != nil {
		// A wrapper may have stopped its parent.
		_ = unix.Kill(int(c.PID), unix.SIGCONT)
		_, err = c.wait()
	}
	return err
}

// Process is a command that a reaper started, as the leader of its own session.
type Process struct {
	// LocalPID numbers it among its neighbours, and PID as sandcheck sees it (0 if it ended at once).
	LocalPID int
	PID      process.PID
	// Done is closed when it has ended. Ending then says how, and Status is its exit status or -1.
	Done   <-chan struct{}
	Ending string
	Status int
	// KilledBy is the signal that ended it, if one did. The reaper's own end counts as SIGKILL.
	KilledBy unix.Signal

	reaper *Client
}

// Start starts a command with files as its descriptors from 0 on. The caller keeps its copies.
func (c *Client) Start(command Command, files ...*os.File) (*Process, error) {
	if err := child.NeedDescriptors(0); err != nil {
		return nil, err
	}
	exit, exitWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer exitWriter.Close()
	pid, pidfd, err := child.Call[int](c.link, request{Command: &command, Folder: []byte(command.Folder)}, append([]*os.File{exitWriter}, files...)...)
	if errors.Is(err, child.ErrGone) {
		err = errors.New("the run's reaper process was killed, or has stalled")
	}
	if err != nil {
		return nil, errors.Join(err, exit.Close())
	}
	defer child.CloseAll(pidfd)
	done := make(chan struct{})
	started := &Process{LocalPID: pid, Done: done, reaper: c}
	started.PID, _ = process.Of(pidfd[0])
	go func() {
		defer close(done)
		defer exit.Close()
		var status syscall.WaitStatus
		ended := probe.Execution{Ending: "ended with the run's reaper process", Status: -1}
		if _, err := fmt.Fscan(exit, (*uint32)(&status)); err == nil {
			ended = probe.Ended(status)
			started.KilledBy = max(status.Signal(), 0)
		} else {
			started.KilledBy = unix.SIGKILL
		}
		started.Ending, started.Status = ended.Ending, ended.Status
	}()
	return started, nil
}

// Signal signals the process's group, as a terminal does.
func (p *Process) Signal(signal unix.Signal) {
	_, _, _ = child.Call[int](p.reaper.link, request{Group: p.LocalPID, Signal: signal})
}
