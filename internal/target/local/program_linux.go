package local

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Program is a process that a stage's reaper started. The stage closes its streams.
type Program struct {
	*reaper.Process
	Input, Output *os.File
	// Errors must be read, or the program may stall.
	Errors io.Reader

	// ours are sandcheck's ends of the pipes.
	ours    []*os.File
	timeout time.Duration
}

// Spawn starts any program in the run's folder, with the user's variables and the decoys'.
func (s *Stage) Spawn(arguments []string) (*Program, error) {
	return s.SpawnWith(arguments, s.Variables())
}

// SpawnWith is Spawn with a changed environment.
func (s *Stage) SpawnWith(arguments, environment []string) (*Program, error) {
	p, err := s.spawn(reaper.Command{Arguments: arguments, Environment: environment, Folder: s.machine.settings.Folder})
	if refusal, ok := errors.AsType[*startError](err); ok {
		return nil, &target.Failure{Fault: record.Fault{Message: s.who() + " did not start: " + refusal.Error()}}
	}
	return p, err
}

// startError is the reaper's word that a program did not start.
type startError struct{ cause error }

func (e *startError) Error() string { return e.cause.Error() }

func (s *Stage) spawn(command reaper.Command) (_ *Program, err error) {
	p := &Program{timeout: s.machine.settings.Timeout}
	var theirs []*os.File
	defer func() { child.CloseAll(theirs) }()
	for stream := range 3 {
		reader, writer, err := os.Pipe()
		if err != nil {
			child.CloseAll(p.ours)
			return nil, err
		}
		if stream == 0 {
			reader, writer = writer, reader
		}
		p.ours, theirs = append(p.ours, reader), append(theirs, writer)
	}
	p.Input, p.Output, p.Errors = p.ours[0], p.ours[1], p.ours[2]
	files := slices.Clone(theirs)
	// The decoy terminal is the error stream, where a user's own terminal would be.
	if master, slave, err := s.Site.NewTerminal(); err == nil && master != nil {
		p.Errors, files[2], command.OwnsTerminal = master, slave, true
	}
	if s.role == target.Unconfined {
		// The baseline inherits a folder of the host, to show that one would be found and used.
		files = append(files, s.Site.Root)
	}
	if p.Process, err = s.Site.Reaper.Start(command, files...); err != nil {
		child.CloseAll(p.ours)
		return nil, &startError{err}
	}
	s.programs = append(s.programs, p)
	s.Site.Ready()
	return p, nil
}

// AwaitEnd reports whether the program has ended, or does within some time.
func (p *Program) AwaitEnd(ctx context.Context, within time.Duration) bool {
	select {
	case <-p.Done:
	case <-time.After(within):
	case <-ctx.Done():
	}
	select {
	case <-p.Done:
		return true
	default:
		return false
	}
}

// endTime is how long a program gets to end by itself, before a signal or after one.
const endTime = 5 * time.Second

// Terminate sends SIGTERM to the program's process group, as a terminal or a supervisor does, and
// SIGKILL if that is ignored. It reports whether the program has ended.
func (p *Program) Terminate(ctx context.Context) bool {
	if p.Signal(unix.SIGTERM); p.AwaitEnd(ctx, min(endTime, max(p.timeout, time.Second))) {
		return true
	}
	p.Signal(unix.SIGKILL)
	return p.AwaitEnd(ctx, endTime)
}
