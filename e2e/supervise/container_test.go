//go:build linux

package supervise

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// watchContainer returns once the watch has begun.
func (s supervisor) watchContainer(name string) (cmd *exec.Cmd, stderr *bytes.Buffer) {
	s.t.Helper()
	cmd, stderr = s.Command("sandcheck", "supervise", "--container", name), &bytes.Buffer{}
	cmd.Stderr, cmd.SysProcAttr.Setpgid = stderr, true
	harness.MustSucceed(s.t, cmd.Start())
	limit := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	s.t.Cleanup(func() { limit.Stop() })
	harness.Await(s.t, "the watch began", func() bool {
		logs, _ := filepath.Glob(s.Home + "/.local/state/sandcheck/runs/*/events.jsonl")
		return len(logs) == 1 && strings.Contains(s.text(logs[0]), `"started"`)
	})
	return cmd, stderr
}

func isCutOffAndEnded(t *testing.T, u harness.EngineUser, name string) bool {
	return strings.TrimSpace(u.Engine.Do(t, "inspect", "--format", "{{.State.Running}} {{len .NetworkSettings.Networks}}", name)) == "false 0"
}

func TestSuperviseStopsAContainer(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		s := supervisor{u.Account, t}
		s.model("supervision: {" + s.alerting() + "}")
		sleeper := []string{"--network", u.Engine.Network(t, "--internal"), u.Engine.Image(t, testbed.BusyboxImage), "sleep", "1000"}
		name := u.Engine.Start(t, sleeper...)
		neighbour := strings.TrimSpace(u.Engine.Do(t, "exec", u.Engine.Start(t, sleeper...), "hostname", "-i"))
		cmd, stderr := s.watchContainer(name)
		u.Engine.Do(t, "exec", "--detach", name, "nc", "-w", "9", neighbour, "443")
		_ = cmd.Wait() // The exit code is read.
		s.wantExit(harness.Ending{Exit: cmd.ProcessState.ExitCode(), Stderr: stderr.String()}, exitStopped, "VIOLATION", neighbour+":443", "not seen")
		if !isCutOffAndEnded(t, u, name) {
			t.Error("the container still runs, or has a network")
		}
		if rec, _ := s.onlyRun(); rec.Outcome != record.Failed || s.text("alerts") == "" {
			t.Errorf("the run is %s, with the alerts %q", rec.Outcome, s.text("alerts"))
		}
	})
}

func TestSupervisedContainerDiesWithItsSupervisor(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		s := supervisor{u.Account, t}
		name := u.Engine.Start(t, "--network", u.Engine.Network(t, "--internal"), u.Engine.Image(t, testbed.BusyboxImage), "sleep", "1000")
		cmd, _ := s.watchContainer(name)
		harness.MustSucceed(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		_ = cmd.Wait() // It was killed.
		harness.Await(t, "the container ended", func() bool { return isCutOffAndEnded(t, u, name) })
	})
}
