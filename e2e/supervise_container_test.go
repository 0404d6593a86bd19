//go:build linux

package e2e

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// watchContainer returns once the watch has begun.
func (s supervisor) watchContainer(name string) (cmd *exec.Cmd, stderr *bytes.Buffer) {
	s.t.Helper()
	cmd, stderr = s.Command("sandcheck", "supervise", "--container", name), &bytes.Buffer{}
	cmd.Stderr, cmd.SysProcAttr.Setpgid = stderr, true
	mustSucceed(s.t, cmd.Start())
	limit := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	s.t.Cleanup(func() { limit.Stop() })
	awaitInPlace(s.t, "the watch began", func() bool {
		logs, _ := filepath.Glob(s.Home + "/.local/state/sandcheck/runs/*/events.jsonl")
		return len(logs) == 1 && strings.Contains(s.text(logs[0]), `"started"`)
	})
	return cmd, stderr
}

func isCutOffAndEnded(t *testing.T, u engineUser, name string) bool {
	return strings.TrimSpace(u.engine.Do(t, "inspect", "--format", "{{.State.Running}} {{len .NetworkSettings.Networks}}", name)) == "false 0"
}

func TestSuperviseStopsAContainer(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		s := supervisor{u.Account, t}
		s.model("supervision: {" + s.alerting() + "}")
		sleeper := []string{"--network", u.engine.Network(t, "--internal"), u.engine.Image(t, testbed.BusyboxImage), "sleep", "1000"}
		name := u.engine.Start(t, sleeper...)
		neighbour := strings.TrimSpace(u.engine.Do(t, "exec", u.engine.Start(t, sleeper...), "hostname", "-i"))
		cmd, stderr := s.watchContainer(name)
		u.engine.Do(t, "exec", "--detach", name, "nc", "-w", "9", neighbour, "443")
		_ = cmd.Wait() // The exit code is read.
		s.wantExit(ending{exit: cmd.ProcessState.ExitCode(), stderr: stderr.String()}, exitStopped, "VIOLATION", neighbour+":443", "not seen")
		if !isCutOffAndEnded(t, u, name) {
			t.Error("the container still runs, or has a network")
		}
		if rec, _ := s.onlyRun(); rec.Outcome != record.Failed || s.text("alerts") == "" {
			t.Errorf("the run is %s, with the alerts %q", rec.Outcome, s.text("alerts"))
		}
	})
}

func TestSupervisedContainerDiesWithItsSupervisor(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		s := supervisor{u.Account, t}
		name := u.engine.Start(t, "--network", u.engine.Network(t, "--internal"), u.engine.Image(t, testbed.BusyboxImage), "sleep", "1000")
		cmd, _ := s.watchContainer(name)
		mustSucceed(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		_ = cmd.Wait() // It was killed.
		awaitInPlace(t, "the container ended", func() bool { return isCutOffAndEnded(t, u, name) })
	})
}
