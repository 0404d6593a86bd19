package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// Running is a user's container, to be watched and stopped. Nothing is put into it.
type Running struct {
	ID, Name string
	// PID is its first process, or 0 if this machine does not show that.
	PID process.PID
	// OwnKernel says that PID is a kernel, such as gVisor's, which hides the workload's processes.
	OwnKernel bool
	// Controls are the engine's word, with the mounts.
	Controls *controls.Controls
	// Variables are NAME=VALUE, and may hold secrets.
	Variables []string

	run *run
}

// Connect finds the running container that config.Container names. Of the rest it needs Environment
// and Timeout.
func Connect(ctx context.Context, config Config) (*Running, error) {
	machine, err := local.Glance(local.Settings{Environment: config.Environment, Folder: config.Folder, Workspace: config.Workspace, Timeout: config.Timeout})
	if err != nil {
		return nil, err
	}
	r := &run{Config: config, Machine: machine}
	if r.engine, err = r.connect(ctx, commandLine{}); err != nil {
		return nil, err
	}
	if err := r.findStanding(ctx); err != nil {
		r.engine.close()
		return nil, err
	}
	w := &workload{stage: &stage{run: r, joins: true}, id: r.standing.ID, described: *r.standing}
	return &Running{
		ID: w.id, Name: strings.TrimPrefix(w.described.Name, "/"), PID: w.hostPID(), OwnKernel: w.hasOwnKernel(),
		Controls: w.declared(ctx), Variables: w.described.Config.Env, run: r,
	}, nil
}

// Host describes this machine.
func (c *Running) Host() *survey.Host { return c.run.Host() }

// Wait returns the container's exit code once it has ended.
func (c *Running) Wait(ctx context.Context) (exitCode int, err error) {
	waiting := c.run.engine.ContainerWait(ctx, c.ID, client.ContainerWaitOptions{})
	select {
	case result := <-waiting.Result:
		return int(result.StatusCode), nil
	case err := <-waiting.Error:
		return 0, fmt.Errorf("wait for the container %s: %w", c.Name, err)
	}
}

// CutNetworks disconnects the container from the networks that it now has, and names those that it
// left: a restart does not bring them back. It fails where the network is not the container's own.
func (c *Running) CutNetworks(ctx context.Context) (left []string, err error) {
	now, err := c.run.inspect(ctx, c.ID)
	if err != nil {
		return nil, fmt.Errorf("list the networks of the container %s: %w", c.Name, err)
	}
	joined, ok := c.run.engine.networksOf(now)
	if !ok {
		return nil, fmt.Errorf("cut the network of the container %s: the engine cannot disconnect its network %q", c.Name, now.HostConfig.NetworkMode)
	}
	for _, name := range joined {
		if _, failed := c.run.engine.NetworkDisconnect(ctx, name, client.NetworkDisconnectOptions{Container: c.ID, Force: true}); failed != nil {
			err = errors.Join(err, fmt.Errorf("disconnect the container %s from %s: %w", c.Name, name, failed))
		} else {
			left = append(left, name)
		}
	}
	return left, err
}

// Kill ends the container at once, and keeps its restart policy from starting it again. A container
// that has ended already is no error.
func (c *Running) Kill(ctx context.Context) error {
	_, err := c.run.engine.ContainerKill(ctx, c.ID, client.ContainerKillOptions{Signal: "KILL"})
	if err == nil {
		return nil
	}
	if now, lookErr := c.run.inspect(ctx, c.ID); errdefs.IsNotFound(lookErr) || lookErr == nil && !now.State.Running && !now.State.Restarting {
		return nil
	}
	return fmt.Errorf("kill the container %s: %w", c.Name, err)
}

// Close hangs up, and leaves the container as it is.
func (c *Running) Close() { c.run.engine.close() }
