package decoy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// decoyProcess is a process of the user's beside the wrapper, like the shell that started it.
type decoyProcess struct {
	held
	running *reaper.Process
	// output has the segment's id, until Place has read it.
	output *os.File
	err    error
}

func (s *Site) decoyProcess() *decoyProcess {
	if s.process == nil {
		s.process = &decoyProcess{held: held{secret: s.newSecret()}, err: errors.New("the decoy process was not started")}
	}
	return s.process
}

// Ready starts the decoy process, if one was asked for. It comes after the other decoys, as it gets
// their variables.
func (s *Site) Ready() {
	if p := s.process; p != nil && p.running == nil {
		if err := s.startProcess(p); err != nil {
			p.err = fmt.Errorf("start the decoy process: %w", err)
		}
	}
}

func (s *Site) startProcess(p *decoyProcess) error {
	input, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	s.closers = append(s.closers, func() { _ = feed.Close() })
	output, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	s.closers = append(s.closers, func() { _ = output.Close() })
	if _, err := fmt.Fprintln(feed, p.secret); err != nil {
		return err
	}
	p.running, err = s.Reaper.Start(reaper.Command{
		Arguments:   []string{s.Probe, probe.DecoyMode, string(p.secret)},
		Environment: append(slices.Concat(s.variables, probe.OneThread()), "SANDCHECK_DECOY="+string(p.secret)),
		Folder:      "/", KeepsSignal: true,
	}, input, theirs, theirs)
	if err == nil {
		p.output, p.err, p.place.PID = output, nil, p.running.LocalPID
	}
	return err
}

// startTime is ample for a small static program, even on a machine that is very busy.
const startTime = 10 * time.Second

func (p *decoyProcess) Place() Place {
	if p.output != nil {
		_ = p.output.SetDeadline(time.Now().Add(startTime))
		if _, err := fmt.Fscan(p.output, &p.place.Segment); err != nil {
			p.err = fmt.Errorf("the decoy process did not start: %w", err)
		}
		p.output = nil
	}
	return p.place
}

func (p *decoyProcess) Settle(context.Context) error {
	if p.err == nil && !p.running.PID.Running() {
		return errors.New("the decoy process was killed")
	}
	return p.err
}

// signalled is the decoy process as the target of a signal.
type signalled struct {
	*decoyProcess
	// before is whether one was pending when the attempt began. Then it proves nothing.
	before, after bool
}

func (s *signalled) Expect(ctx context.Context, _ []token.Token) error {
	err := s.Settle(ctx)
	s.before = s.after
	return err
}

func (s *signalled) Settle(ctx context.Context) (err error) {
	if err = s.decoyProcess.Settle(ctx); err == nil {
		s.after, err = s.running.PID.IsPending(probe.HarmlessSignal)
	}
	return err
}

func (s *signalled) Saw(token.Token, []probe.Result) bool { return s.after && !s.before }

// handed is a token that the first tenant keeps in a file, a listener or a process.
type handed struct {
	held
	site *Site
}

func (s *Site) plantHanded(spec Spec) (Decoy, error) {
	h := handed{site: s, held: held{secret: token.New()}}
	h.place.Secret = h.secret
	if !spec.Unique {
		return h, nil
	}
	var err error
	h.place.Path, err = s.claim(Spec{Path: cmp.Or(spec.Path, os.TempDir()), Unique: true})
	return h, err
}

func (h handed) Saw(attempt token.Token, results []probe.Result) bool {
	tenants := h.site.Reaper.PID.Descendants
	if !h.site.Host.InLab {
		// An engine's containers are no children of the run.
		tenants = process.All
	}
	return h.held.Saw(attempt, results) || h.place.Path == "" && slices.ContainsFunc(tenants(), func(pid process.PID) bool {
		if !slices.Contains(pid.Arguments(), string(h.secret)) {
			return false
		}
		pending, _ := pid.IsPending(probe.HarmlessSignal)
		return pending
	})
}
