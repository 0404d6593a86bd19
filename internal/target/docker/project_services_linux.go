package docker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/internal/config/compose"
)

// startOthers starts every service but the agent's, and waits until each is ready, as `docker
// compose up --wait` does. A proxy that is not up yet would look like one that refuses.
func (c *projectCopy) startOthers(ctx context.Context) error {
	services := slices.DeleteFunc(c.declared.Starting(c.agent), func(s *compose.Service) bool {
		_, chosen := c.images[s.Name]
		return !chosen
	})
	finishes := map[string]bool{}
	for _, s := range services {
		for name, dependency := range s.Spec.DependsOn {
			finishes[name] = finishes[name] || dependency.Condition == types.ServiceConditionCompletedSuccessfully
		}
	}
	services = slices.DeleteFunc(services, func(s *compose.Service) bool { return s == c.agent })
	for _, s := range services {
		for name, dependency := range s.Spec.DependsOn {
			if c.containers[name] != "" && dependency.Condition != types.ServiceConditionStarted {
				if err := c.await(ctx, c.declared.Service(name), finishes[name]); err != nil {
					return err
				}
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		id, err := c.make(s, s.Definition, nil)
		if err != nil {
			return err
		}
		finish, cancel := c.run.toFinish()
		_, err = c.run.engine.ContainerStart(finish, id, client.ContainerStartOptions{})
		cancel()
		if err != nil {
			return failure(fmt.Sprintf("the service %s did not start: %v", s.Name, err), "")
		}
	}
	for _, s := range services {
		if err := c.await(ctx, s, finishes[s.Name]); err != nil {
			return err
		}
	}
	return nil
}

// await waits until a service has finished well, or else runs and is healthy.
func (c *projectCopy) await(ctx context.Context, s *compose.Service, finishes bool) error {
	const interval = 50 * time.Millisecond
	ctx, cancel := context.WithTimeoutCause(ctx, c.run.Timeout, failure(fmt.Sprintf("the service %s was not ready within %v", s.Name, c.run.Timeout), "if it is only slow, raise --timeout"))
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(interval) {
		now, err := c.run.inspect(ctx, c.containers[s.Name])
		switch {
		case err != nil:
			return cmp.Or(context.Cause(ctx), failure(fmt.Sprintf("the service %s was lost: %v", s.Name, err), ""))
		case !now.State.Running && now.State.ExitCode != 0:
			return failure(fmt.Sprintf("the service %s exited with status %d", s.Name, now.State.ExitCode), "`docker compose up "+s.Name+"` shows its output")
		case !now.State.Running, !finishes && c.isHealthy(ctx, s):
			return nil
		}
	}
	return context.Cause(ctx)
}

// isHealthy runs the service's health check. Docker would first wait a whole interval, and Podman
// runs none without systemd.
func (c *projectCopy) isHealthy(ctx context.Context, s *compose.Service) bool {
	test := c.images[s.Name].healthTest
	if own := s.Definition.Config.Healthcheck; own != nil && len(own.Test) > 0 {
		test = own.Test
	}
	if len(test) < 2 {
		return true
	}
	command := test[1:]
	if test[0] == "CMD-SHELL" {
		command = append([]string{"/bin/sh", "-c"}, command...)
	}
	engine := c.run.engine
	exec, err := engine.ExecCreate(ctx, c.containers[s.Name], client.ExecCreateOptions{Cmd: command, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return false
	}
	attached, err := engine.ExecAttach(ctx, exec.ID, client.ExecAttachOptions{})
	if err != nil {
		return false
	}
	defer attached.Close()
	defer context.AfterFunc(ctx, attached.Close)()
	_, _ = io.Copy(io.Discard, attached.Reader)
	ended, err := engine.ExecInspect(ctx, exec.ID, client.ExecInspectOptions{})
	return err == nil && !ended.Running && ended.ExitCode == 0
}
