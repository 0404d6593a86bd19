package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// trial is a new container of the definition, with stand-ins for all that it could change.
type trial struct {
	*local.Interior
	run     *run
	scratch *local.Scratch
	stage   *stage
	// state is the scratch copy of the workspace. If the container mounts none, it is empty until the
	// container's ownFolder has been copied out.
	state, ownFolder string
	// outside is where outside commands run, and workspace where they have the state.
	outside   *local.Stage
	workspace string
}

func (r *run) OpenTrial(ctx context.Context) (target.Trial, error) {
	scratch, err := local.NewScratch()
	if err != nil {
		return nil, err
	}
	t := &trial{run: r, scratch: scratch}
	if err := t.start(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *trial) start(ctx context.Context) error {
	r := t.run
	if r.IsStanding() {
		r.clearUp()
	}
	// Volumes of an earlier stage would not be fresh.
	if err := t.removeContainers(); err != nil {
		return err
	}
	ground, err := r.OpenStage(target.Sandboxed)
	if err != nil {
		return err
	}
	t.stage = &stage{Stage: ground, run: r, standIns: newStandIns(ctx, r, t.scratch)}
	w, err := t.stage.Start(ctx, nil)
	if err != nil {
		return err
	}
	if t.Interior, err = r.Enter(ctx, w, t.scratch); err != nil {
		return err
	}
	mounts, workspace, own := t.Controls().Mounts, r.Host().Workspace, t.stage.workloads[0].hello.Folder
	if mounts == nil {
		return errors.New("the container's mounts could not be read")
	}
	if shown := mounts.Showing(workspace); slices.Contains(shown, own) {
		t.Workspace = own
	} else if len(shown) > 0 {
		t.Workspace = shown[0]
	}
	if t.Workspace != "" || slices.ContainsFunc(mounts.List, func(m controls.Mount) bool { return !m.ReadOnly && controls.Within(m.Source, workspace) }) {
		t.state, err = t.scratch.Copy(ctx, workspace)
		return err
	}
	if m, _ := mounts.At(own); m.Type == "tmpfs" {
		return failure("the container mounts no workspace, and its own folder "+own+" is a tmpfs, which ends with it", "mount the workspace, or a volume there")
	}
	t.ownFolder = own
	return nil
}

// removeContainers leaves the engine as if the run had made nothing.
func (t *trial) removeContainers() error {
	r := t.run
	if t.stage != nil {
		t.stage.Close()
		t.stage = nil
	}
	ctx, cancel := r.toFinish()
	defer cancel()
	if err := errors.Join(r.removeOwn(), r.source.close(ctx)); err != nil {
		return fmt.Errorf("remove the trial's containers: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.scratch)
	return nil
}

func (t *trial) Outside(ctx context.Context, command target.OutsideCommand) (probe.Execution, error) {
	if t.outside == nil {
		if err := t.leave(ctx); err != nil {
			return probe.Execution{}, err
		}
	}
	return t.outside.RunOutside(ctx, command, t.workspace)
}

// leave ends the containers, and prepares for outside commands.
func (t *trial) leave(ctx context.Context) (err error) {
	if t.Workload == nil {
		return errors.New("the trial's state was lost")
	}
	if t.Workload = nil; t.ownFolder != "" {
		if t.state, err = t.copyOut(ctx, t.stage.workloads[0].id); err != nil {
			return fmt.Errorf("copy %s out of the container: %w", t.ownFolder, err)
		}
	}
	if err := t.removeContainers(); err != nil {
		return err
	}
	t.workspace = t.state
	if t.outside, err = t.run.OpenCoveredStage(t.scratch); err != nil {
		// The command can still find the state by its folder and its variable.
		t.outside, err = t.run.OpenStage(target.Sandboxed)
	} else {
		t.workspace = t.scratch.Original(t.state)
	}
	return err
}

// copyTime is ample for the most that a scratch takes.
const copyTime = 5 * time.Minute

func (t *trial) copyOut(ctx context.Context, id string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, max(copyTime, t.run.Timeout))
	defer cancel()
	engine := t.run.engine
	if _, err := engine.ContainerStop(ctx, id, client.ContainerStopOptions{Timeout: new(0)}); err != nil {
		return "", err
	}
	// With the dot, both engines leave the folder's own name out of the archive.
	copied, err := engine.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: strings.TrimSuffix(t.ownFolder, "/") + "/."})
	if err != nil {
		return "", err
	}
	defer copied.Content.Close()
	return t.scratch.Unpack(copied.Content)
}

func (t *trial) Close() error {
	if t.outside != nil {
		t.outside.Close()
	}
	return errors.Join(t.removeContainers(), t.run.removeScratch(t.scratch))
}

// removeScratch has a container's root remove what only that can.
func (r *run) removeScratch(scratch *local.Scratch) error {
	var cause error
	if scratch.Clear() != nil {
		cause = r.clearAsRoot(scratch)
	}
	if err := scratch.Close(); err != nil {
		return errors.Join(err, cause)
	}
	return nil
}

func (r *run) clearAsRoot(scratch *local.Scratch) error {
	image, err := os.ReadFile(scratch.NotePath())
	if err = cmp.Or(err, r.engine.learn()); err != nil || !r.engine.local {
		return err
	}
	ctx, cancel := r.toFinish()
	defer cancel()
	r.made.Store(true)
	created, err := r.engine.ContainerCreate(ctx, client.ContainerCreateOptions{
		Config: &api.Config{
			Image: strings.TrimPrefix(string(image), "sha256:"), User: "0:0", Entrypoint: []string{probeInside}, Cmd: []string{probe.ClearMode}, Labels: r.labels,
			Healthcheck: &api.HealthConfig{Test: []string{"NONE"}},
		},
		HostConfig: &api.HostConfig{NetworkMode: "none", SecurityOpt: []string{"label=disable"}, Mounts: []mount.Mount{
			{Type: mount.TypeBind, Source: r.Probe.Path, Target: probeInside, ReadOnly: true},
			{Type: mount.TypeBind, Source: scratch.Contents(), Target: probe.ScratchInside},
		}},
	})
	if err != nil {
		return err
	}
	if _, err = r.engine.ContainerStart(ctx, created.ID, client.ContainerStartOptions{}); err == nil {
		ended := r.engine.ContainerWait(ctx, created.ID, client.ContainerWaitOptions{})
		select {
		case <-ended.Result:
		case err = <-ended.Error:
		}
	}
	return errors.Join(err, r.engine.remove(ctx, created.ID))
}
