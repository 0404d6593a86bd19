package supervise

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/supervise/monitor"
	"github.com/sandcheck/sandcheck/internal/target/docker"
	"github.com/sandcheck/sandcheck/record"
)

// container is a user's running container, watched from its host.
type container struct {
	*run
	running *docker.Running
	sensor  *monitor.Sensor
	guard   *guard
	given   []record.Exposure
	// watching ends the wait for the engine, and ended is closed once that has seen the container end.
	watching context.Context
	hangUp   context.CancelFunc
	ended    chan struct{}
}

func newContainer(ctx context.Context, r *run) (*container, error) {
	running, err := docker.Connect(ctx, docker.Config{
		Container: r.Container, Environment: r.Environment, Folder: r.Folder, Workspace: r.rec.Target.Workspace, Timeout: r.Timeout,
	})
	if err != nil {
		return nil, err
	}
	r.rec.Target.Kind, r.rec.Target.Place, r.rec.Target.Container = record.RunningContainer, record.InPlace, running.Name
	r.redactor = r.redactorOf(nil, running.Variables...)
	c := &container{run: r, running: running, ended: make(chan struct{})}
	c.watching, c.hangUp = context.WithCancel(context.Background())
	for _, credential := range r.Model.Credentials {
		c.given = append(c.given, record.Exposure{Credential: credential.Name, Why: "sandcheck does not stand between a container and its credentials"})
	}
	return c, nil
}

func (c *container) writes() *controls.Controls { return c.running.Controls }

func (c *container) mounts() []controls.Mount {
	if mounts := c.running.Controls.Mounts; mounts != nil {
		return mounts.List
	}
	return nil
}

// checkReach refuses what a jail would hide or protect, as nothing can be taken from a running container.
func (c *container) checkReach() error {
	mounts := c.mounts()
	for _, path := range append([]string{string(c.Home), c.LogPath}, c.Private...) {
		shows := func(m controls.Mount) bool { return m.Source != "" && controls.Within(resolved(path), m.Source) }
		if i := slices.IndexFunc(mounts, shows); i >= 0 {
			return fmt.Errorf("the container could reach %s, as it mounts %s; use --log, --record and XDG_STATE_HOME to keep the run's files elsewhere", path, mounts[i].Source)
		}
	}
	return nil
}

func (c *container) start(ctx context.Context) (err error) {
	if c.running.PID == 0 {
		return fmt.Errorf("the container %s does not run on this machine's kernel; run sandcheck where its engine does", c.running.Name)
	}
	if err := c.checkReach(); err != nil {
		return err
	}
	watched := monitor.Watched{PID: c.running.PID, Network: c.Model.Network, Assets: c.assets(), Environment: c.running.Variables, Mounts: c.mounts()}
	if c.sensor, err = monitor.Container(watched, c.see); err != nil {
		return err
	}
	if c.guard, err = postGuard(guardOrder{Container: c.running.ID, Folder: c.Folder, Environment: c.Environment}); err != nil {
		return err
	}
	unseen := append(slices.Clone(c.sensor.Misses), "container: if the supervisor and its guard process are both killed, the container runs on unwatched")
	if c.running.OwnKernel {
		unseen = append(unseen, "container: it has a kernel of its own, which hides its processes")
	}
	if c.ModelFile != "" && tamper.ReachOf(c.running.Host(), c.running.Controls).WayToChange(c.ModelFile) != "" {
		unseen = append(unseen, "container: it may be able to rewrite the threat model, which this run has read already, but the next will read again")
	}
	c.rec.Supervision.Unseen = unseen
	return c.announce(ctx, "watching the container "+c.running.Name+"; not seen or done here: "+strings.Join(unseen, "; "))
}

func (c *container) wait() (int, error) {
	code, err := c.running.Wait(c.watching)
	if err == nil {
		close(c.ended)
	}
	return code, err
}

// cutTimeout keeps an engine that is slow to disconnect from putting off the kill.
const cutTimeout = 2 * time.Second

func cutNetworks(ctx context.Context, running *docker.Running) (left []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, cutTimeout)
	defer cancel()
	return running.CutNetworks(ctx)
}

func (c *container) halt() error {
	ctx, cancel := context.WithTimeout(context.Background(), c.Timeout)
	defer cancel()
	select {
	case <-c.ended:
		// Its restart policy must not bring it back unwatched.
		return c.running.Kill(ctx)
	default:
	}
	left, err := cutNetworks(ctx, c.running)
	if err != nil {
		c.rec.Deviations = append(c.rec.Deviations, "the network was not cut before the kill: "+err.Error())
	}
	if len(left) > 0 {
		c.rec.Deviations = append(c.rec.Deviations, "the container stays disconnected from "+strings.Join(left, ", "))
	}
	if err := c.running.Kill(ctx); err != nil {
		return err
	}
	for c.running.PID.Running() {
		if ctx.Err() != nil {
			return errors.New("the engine took the kill, but the container still runs")
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

func (c *container) drain() error {
	if c.sensor != nil {
		c.sensor.Close()
	}
	return nil
}

func (c *container) exposed() []record.Exposure { return slices.Clone(c.given) }

func (c *container) close() error {
	if c.watching.Err() == nil {
		c.hangUp()
		c.running.Close()
		if c.guard != nil {
			c.guard.dismiss()
		}
	}
	return c.drain()
}
