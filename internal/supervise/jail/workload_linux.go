package jail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/host/search"
)

// Workload is the command that a jail runs.
type Workload struct {
	// Done is closed when the command has ended. The jail then kills the rest.
	Done <-chan struct{}

	process  *reaper.Process
	finished chan struct{}
}

// Start runs the jail's one command in the workspace, with just the given environment.
//
// A nil stream is empty, or discards. For the streams that are terminals the workload gets a
// terminal of its own. It never holds the caller's files, except for an input that is a pipe.
func (c *Jail) Start(command, environment []string, stdin io.Reader, stdout, stderr io.Writer) (*Workload, error) {
	if len(command) == 0 {
		return nil, errors.New("start the workload: there is no command")
	}
	if err := c.Find(command[0], environment); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.workload != nil || c.closed {
		return nil, errors.New("start the workload: the lab has been used")
	}
	s, err := c.connect(stdin, stdout, stderr)
	if err != nil {
		return nil, fmt.Errorf("connect the workload's input and output: %w", err)
	}
	started, err := c.lab.Reaper.Start(reaper.Command{Arguments: command, Environment: environment, Folder: c.Workspace, Terminal: s.controlling}, s.inner[:]...)
	s.handOver()
	if err != nil {
		s.finish()
		return nil, fmt.Errorf("start the workload: %w", err)
	}
	s.feed()
	w := &Workload{Done: started.Done, process: started, finished: make(chan struct{})}
	c.workload = w
	go func() {
		defer close(w.finished)
		<-w.Done
		c.Kill()
		s.finish()
	}()
	return w, nil
}

// Wait returns the command's exit status, or 128+N if signal N ended it. By then its output has been
// passed on and the terminal restored.
func (w *Workload) Wait() int {
	<-w.finished
	if w.process.KilledBy != 0 {
		return 128 + int(w.process.KilledBy)
	}
	return w.process.Status
}

// Signal signals the command's process group.
func (w *Workload) Signal(signal unix.Signal) { w.process.Signal(signal) }

// Find fails if the program that a name means on the machine, or its interpreter, is hidden in the jail.
func (c *Jail) Find(name string, environment []string) error {
	searched := environ.Get(environment, "PATH")
	program := c.lookPath(name, searched)
	if program == "" {
		return nil
	}
	needed := []string{program}
	if line, isScript := strings.CutPrefix(search.ReadSmall(program), "#!"); isScript {
		line, _, _ = strings.Cut(line, "\n")
		if words := strings.Fields(line); len(words) > 1 && filepath.Base(words[0]) == "env" {
			needed = append(needed, c.lookPath(words[1], searched))
		} else if len(words) > 0 {
			needed = append(needed, c.lookPath(words[0], searched))
		}
	}
	for _, path := range needed {
		if path == "" {
			continue
		}
		r := follow(path)
		for _, step := range append(r.links, r.end) {
			if c.layout.hides(step) {
				return fmt.Errorf("%s needs %s, which is hidden from the workload: add it, or the folder that it is installed in, to supervision.let-in.paths in the threat model", name, step)
			}
		}
	}
	return nil
}

func (c *Jail) lookPath(name, searched string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, folder := range filepath.SplitList(searched) {
			candidates = append(candidates, filepath.Join(folder, name))
		}
	}
	for _, path := range candidates {
		path = search.StartingAt(c.Workspace, path)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && unix.Access(path, unix.X_OK) == nil {
			return path
		}
	}
	return ""
}
