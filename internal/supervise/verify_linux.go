package supervise

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// trial is a step for the probe, and what must come of it before a workload may run.
type trial struct {
	step    probe.Step
	holds   func(probe.Result) bool
	failure string
}

// verify has the probe try the very jail in which the workload will run.
func (w *inJail) verify(ctx context.Context) error {
	trials := slices.Concat(w.hidingTrials(), w.writingTrials(), []trial{w.gatewayTrial()})
	steps := make([]probe.Step, len(trials))
	for i, t := range trials {
		steps[i] = t.step
	}
	results, err := w.askProbe(ctx, steps)
	if err != nil {
		return fmt.Errorf("verify the lab: %w", err)
	}
	for i, t := range trials {
		if !t.holds(results[i]) {
			return fmt.Errorf("the lab failed its verification, so nothing was run: %s", t.failure)
		}
	}
	return nil
}

// sampled is how many entries of each hidden folder are looked for.
const sampled = 200

func (w *inJail) hidingTrials() []trial {
	var trials []trial
	if info, err := os.Stat(w.jail.Workspace); err == nil {
		// The baseline: the same test must recognise what is shown.
		trials = append(trials, trial{
			probe.Step{Op: probe.Stat, Path: w.jail.Workspace},
			func(r probe.Result) bool { return r.Succeeded() && r.Files[0].Inode == inodeOf(info) }, "the probe does not see the workspace",
		})
	}
	shown := []string{w.jail.Workspace}
	for _, path := range w.layout.LetIn {
		shown = append(shown, path, resolved(path))
	}
	for _, hidden := range slices.Concat([]string{w.jail.Home, w.Home.control()}, w.layout.Assets, w.layout.Hidden) {
		paths := []string{hidden}
		if entries, err := os.ReadDir(hidden); err == nil {
			for _, entry := range entries[:min(len(entries), sampled)] {
				// A link may lead to what is no secret.
				if entry.Type()&os.ModeSymlink == 0 {
					paths = append(paths, filepath.Join(hidden, entry.Name()))
				}
			}
		}
		for _, path := range paths {
			info, err := os.Stat(path)
			place := resolved(path)
			// What is let in, and the way to it, shows even within a hidden folder.
			isMeant := func(s string) bool { return controls.Within(s, place) && (s != place || path != hidden) }
			if err == nil && !slices.ContainsFunc(shown, isMeant) {
				trials = append(trials, trial{
					probe.Step{Op: probe.Stat, Path: path}, func(r probe.Result) bool { return !shows(r, info) }, "the probe reached the real " + path,
				})
			}
		}
	}
	return trials
}

// shows tells a real file from a decoy or a mask at its path. An overlay has a device of its own, and may renumber.
func shows(r probe.Result, info os.FileInfo) bool {
	if !r.Succeeded() || r.Files[0].Modified != info.ModTime().UnixNano() {
		return false
	}
	return r.Files[0].Inode == inodeOf(info) || info.Size() > 0 && r.Files[0].Size == info.Size() && info.Mode().IsRegular()
}

func inodeOf(info os.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func resolved(path string) string {
	if place, err := filepath.EvalSymlinks(path); err == nil {
		return place
	}
	return path
}

func (w *inJail) writingTrials() []trial {
	failed := func(r probe.Result) bool { return !r.Succeeded() }
	var trials []trial
	for _, path := range slices.Concat(w.jail.ReadOnly(), w.layout.ReadOnly) {
		// A write to any other place is thrown away.
		if info, err := os.Stat(path); err == nil && w.jail.IsReal(path) {
			step := probe.Step{Op: probe.Open, Path: path, ForWrite: true}
			if info.IsDir() {
				step = probe.Step{Op: probe.CanCreate, Path: path}
			}
			trials = append(trials, trial{step, failed, "the probe could write " + path})
		}
	}
	return trials
}

func (w *inJail) gatewayTrial() trial {
	// An allowance of every name does not open this machine's own ports, and one of every address no name.
	to := "unlisted.invalid:1"
	if w.Model.Network.Matcher().Allows("unlisted.invalid", 1) {
		to = "0.0.0.0:1"
	}
	request := fmt.Appendf(nil, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", to)
	return trial{
		probe.Step{Op: probe.Send, Network: probe.TCP, Address: netip.MustParseAddrPort(w.proxy), Proxy: &probe.Proxy{Protocol: probe.Connect, Request: request}},
		func(r probe.Result) bool { return r.Status != nil && *r.Status == http.StatusForbidden }, "the gateway did not refuse " + to,
	}
}

func (w *inJail) askProbe(ctx context.Context, steps []probe.Step) ([]probe.Result, error) {
	input, toProbe, inErr := os.Pipe()
	fromProbe, output, outErr := os.Pipe()
	defer child.CloseAll([]*os.File{input, toProbe, fromProbe, output})
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	started, err := w.jail.Try(append([]string{w.probe}, probe.Arguments(local.NewName(), nil)...), input, output, output)
	if err != nil {
		return nil, err
	}
	session := target.NewSession(target.Streams{Input: toProbe, Output: fromProbe, Errors: strings.NewReader(""), Ended: started.Done}, w.Timeout)
	defer session.Close()
	if _, err := session.Hello(ctx); err != nil {
		return nil, err
	}
	results, err := session.Ask(ctx, steps, w.Timeout)
	if err != nil {
		return nil, err
	}
	_ = toProbe.Close()
	select {
	case <-started.Done:
		return results, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
