//go:build linux

package engines

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/target/docker"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestARunningContainerIsCutOffAndKilled(t *testing.T) {
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) {
		a := e.NewAccount(t, testbed.Root)
		name := e.Start(t, "--restart", "always", "-v", a.Workspace+":/work", e.Image(t, testbed.BusyboxImage), "sleep", "600")
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		c, err := docker.Connect(ctx, docker.Config{
			Container: name, Environment: []string{"HOME=" + a.Home, "DOCKER_HOST=unix://" + e.Path(e.Socket)}, Workspace: a.Workspace, Timeout: time.Minute,
		})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		mountsWorkspace := slices.ContainsFunc(c.Controls.Mounts.List, func(m controls.Mount) bool { return m.Path == "/work" && m.Source == a.Workspace })
		if c.Name != name || !slices.Equal(c.PID.Arguments(), []string{"sleep", "600"}) || !mountsWorkspace {
			t.Errorf("got %+v, running %q, with %+v", c, c.PID.Arguments(), c.Controls.Mounts)
		}
		left, err := c.CutNetworks(ctx)
		if links, _ := c.PID.Read("net/dev"); err != nil || len(left) != 1 || !strings.Contains(links, "lo:") || strings.Contains(links, "eth0") {
			t.Errorf("it left %q (%v), and has:\n%s", left, err, links)
		}
		for range 2 {
			if err := c.Kill(ctx); err != nil {
				t.Fatal(err)
			}
		}
		if code, err := c.Wait(ctx); err != nil || code != 137 {
			t.Errorf("it ended with %d (%v), want 137", code, err)
		}
		time.Sleep(time.Second)
		if running := e.Do(t, "inspect", "--format", "{{.State.Running}}", name); running != "false" {
			t.Error("its restart policy started it again")
		}
	})
}
