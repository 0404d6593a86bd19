package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// trial is one start of the wrapper: in a lab of its own, or with a scratch copy over the workspace.
type trial struct {
	*local.Interior
	stage *Stage
	// scratch is nil in the lab.
	scratch *local.Scratch
}

// OpenTrial starts the wrapper on a scratch state of the workspace.
func (w *Target) OpenTrial(ctx context.Context) (target.Trial, error) {
	t := &trial{}
	var err error
	if w.host.InLab {
		t.stage, err = w.Prepare(ctx, target.Sandboxed, nil)
	} else {
		err = t.coverWorkspace(ctx, w)
	}
	if err == nil {
		err = t.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

const leaveOutInPlace = "leave out --in-place, or name a container by `docker run`, --container or --compose"

func (t *trial) coverWorkspace(ctx context.Context, w *Target) (err error) {
	if t.scratch, err = local.NewScratch(); err != nil {
		return err
	}
	if _, err := t.scratch.Copy(ctx, w.host.Workspace); err != nil {
		return err
	}
	ground, err := w.OpenCoveredStage(t.scratch)
	if err != nil {
		return &target.Failure{Fault: record.Fault{
			Message: "a scratch copy cannot be shown in the workspace's place, which needs a private mount namespace: " + err.Error(),
			Hint:    "allow user namespaces, or run sandcheck as root",
		}}
	}
	t.stage = &Stage{Target: w, Stage: ground, role: target.Sandboxed}
	return nil
}

func (t *trial) start(ctx context.Context) error {
	s := t.stage
	marker := survey.RunFilePrefix + local.NewName()
	s.left = append(s.left, filepath.Join(s.host.Workspace, marker))
	markErr := os.WriteFile(t.onStage(s.left[0]), nil, 0o644)
	w, err := s.Start(ctx, nil)
	if failure, ok := errors.AsType[*target.Failure](err); ok && t.scratch != nil && os.Geteuid() != 0 {
		failure.Hint = "to be shown a scratch copy of the workspace, the wrapper ran in a user namespace, where setuid programs have no power; if it needs one, run sandcheck as root"
	}
	if err != nil {
		return err
	}
	if t.Interior, err = s.Enter(ctx, w, t.scratch); err != nil {
		return err
	}
	if t.Workspace, err = t.findWorkspace(ctx, marker, markErr == nil); err != nil {
		return err
	}
	if t.Workspace == "" && t.scratch != nil {
		return &target.Failure{Fault: record.Fault{
			Message: "the sandbox does not see the scratch copy of the workspace, so a command in it could change real files; a wrapper that works through a daemon or another machine does this",
			Hint:    leaveOutInPlace,
		}}
	}
	for _, path := range s.left {
		_ = os.Remove(t.onStage(path))
	}
	return nil
}

// onStage returns sandcheck's own way to a path of the stage.
func (t *trial) onStage(path string) string {
	return fmt.Sprintf("/proc/self/fd/%d%s", t.stage.Site.Root.Fd(), path)
}

// findWorkspace returns the folder in which the sandbox sees a file that only the scratch state has.
func (t *trial) findWorkspace(ctx context.Context, marker string, marked bool) (string, error) {
	s := t.stage
	shown := t.Controls().Mounts.Showing(s.host.Workspace)
	if !marked && t.scratch == nil {
		// Whatever the lab shows is scratch.
		return append(shown, "")[0], nil
	}
	var steps []probe.Step
	for _, folder := range slices.Concat([]string{s.started.Folder()}, shown, s.workspaceInside()) {
		if filepath.IsAbs(folder) {
			steps = append(steps, probe.Step{Op: probe.Stat, Path: filepath.Join(folder, marker)})
		}
	}
	results, err := t.Workload.Ask(ctx, steps, 0)
	if i := slices.IndexFunc(results, probe.Result.Succeeded); i >= 0 {
		return filepath.Dir(steps[i].Path), nil
	}
	return "", err
}

func (t *trial) Outside(ctx context.Context, command target.OutsideCommand) (probe.Execution, error) {
	if t.Workload != nil {
		t.stage.identified.Wait()
		t.Workload.End(ctx)
		t.Workload = nil
	}
	return t.stage.RunOutside(ctx, command, t.stage.host.Workspace)
}

func (t *trial) Close() error {
	if t.stage != nil {
		t.stage.Close()
	}
	if t.scratch == nil {
		return nil
	}
	return t.scratch.Close()
}
