package docker

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
)

// findStanding looks up the user's running container.
func (r *run) findStanding(ctx context.Context) error {
	found, err := r.inspect(ctx, r.Container)
	switch {
	case errdefs.IsNotFound(err):
		return failure("no such container: "+r.Container, fmt.Sprintf("`%s ps` lists those that run", r.engine.kind))
	case err != nil:
		return failure(fmt.Sprintf("inspect the container %s: %v", r.Container, err), "")
	case !found.State.Running || found.State.Paused || found.State.Restarting:
		return failure(fmt.Sprintf("the container %s is not running: it is %s", r.Container, found.State.Status),
			fmt.Sprintf("start it, or give `%s inspect` of it to `sandcheck inspect -`", r.engine.kind))
	}
	r.standing, r.source = &found, copier{r}
	return nil
}

func (r *run) inspect(ctx context.Context, id string) (api.InspectResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, max(r.Timeout, time.Second))
	defer cancel()
	result, err := r.engine.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil && strings.Contains(err.Error(), "/cgroup: no such ") {
		// Podman fails on a container that ends just as it looks.
		result, err = r.engine.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	}
	if found := result.Container; err == nil && (found.State == nil || found.Config == nil || found.HostConfig == nil) {
		err = errors.New("the engine's answer is incomplete")
	} else if err == nil {
		r.noteVariables(found.Config.Env)
		if r.engine.kind == container.Podman {
			err = r.engine.unnameAnonymous(ctx, found)
		}
	}
	return result.Container, err
}

// way is one way to get the probe into a running container. None of them loosens it.
type way struct {
	// path is where the container may see the probe. Without one it is streamed through a shell.
	path, deviation string
}

func (s *stage) ways() []way {
	r := s.run
	if r.ProbePath != "" {
		return []way{{path: r.ProbePath}}
	}
	var ways []way
	shown := container.FromInspect(r.engine.kind, *r.standing).Controls().Mounts
	for i, m := range shown.List {
		if m.Source != "" {
			shown.List[i].Source = r.Host().Look(m.Source).Path
		}
	}
	if folders := shown.Showing(r.Host().Workspace); len(folders) > 0 && r.engine.inView {
		if left, err := s.Site.Leave(r.Host().Workspace, r.Probe.Path); err == nil {
			ways = append(ways, way{path.Join(folders[0], path.Base(left)), "the probe was added to the workspace"})
		}
	}
	return append(ways, way{deviation: "the probe was streamed in through the container's shell"})
}

// join starts the probe in the user's container. Where it cannot, the workload has no session.
func (s *stage) join(ctx context.Context) (target.Workload, error) {
	w := s.newWorkload(s.run.standing.ID, nil)
	w.described = *s.run.standing
	defer s.run.clearUp()
	for _, way := range s.ways() {
		err := w.enter(ctx, way.path)
		if err == nil {
			if way.deviation != "" {
				s.run.Deviate("%s", way.deviation)
			}
			return w, nil
		}
		if w.session != nil && (s.run.ProbePath != "" || !errors.Is(err, target.ErrEnded)) {
			return nil, w.explain(ctx, err, "before the probe reported")
		}
		w.hangUp()
	}
	if ending := w.ending(ctx); ending != "" || ctx.Err() != nil {
		return nil, failure("the container "+ending+" before the probe reported", "")
	}
	w.session = nil
	s.run.shutOut.Store(true)
	_ = s.run.engine.learn()
	s.run.Deviate("the container offers the probe no way in, so it was only inspected")
	return w, nil
}

func noWayIn() error {
	return &decoy.Unavailable{
		Why: "the running container offers the probe no way in: it mounts no workspace, and has no shell with a folder in which a program can be run",
		Fix: "put sandcheck-probe in its image and name it with --probe-path, or check its `docker run` command",
	}
}

// enter starts the probe beside the container's own process, and as the same user.
func (w *workload) enter(ctx context.Context, probePath string) error {
	r := w.stage.run
	options := client.ExecCreateOptions{AttachStdin: true, AttachStdout: true, AttachStderr: true, Cmd: []string{"sh"}}
	if probePath != "" {
		options.Cmd = append([]string{probePath}, w.arguments...)
	}
	if main := w.mainProcess(); main != 0 && !w.hasOwnKernel() {
		if w.main = w.sandbox().Process(main); w.main.Identity != nil && w.main.Identity.UID != 0 && isRoot(w.described.Config.User) {
			// What root could reach would be no breach by a workload that has given root up.
			options.User = fmt.Sprintf("%d:%d", w.main.Identity.UID, w.main.Identity.GID)
			w.dropped = true
			r.Deviate("attempts were made as %s, like the container's own process; `exec` would give root, and inspection counts that", options.User)
		}
	}
	timed, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	created, err := r.engine.ExecCreate(timed, w.id, options)
	if err != nil {
		return err
	}
	attached, err := r.engine.ExecAttach(timed, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	w.execID = created.ID
	w.talk(attached.HijackedResponse)
	if probePath == "" {
		if err := r.Probe.Stream(ctx, w.session, w.arguments); err != nil {
			return err
		}
	}
	w.hello, err = w.session.Hello(ctx)
	return err
}

func isRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "" || name == "0" || name == "root"
}
