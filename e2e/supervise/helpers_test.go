//go:build linux

package supervise

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// exitStopped is the exit code of a stop, and of any failure of the supervisor's own.
const exitStopped = 125

// supervisor is an account with a threat model in its workspace.
type supervisor struct {
	*testbed.Account
	t *testing.T
}

func superviseInEachRole(t *testing.T, test func(t *testing.T, s supervisor)) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) { test(t, supervisor{a, t}) })
}

func ordinarySupervisor(t *testing.T) supervisor {
	t.Parallel()
	return supervisor{testbed.NewAccount(t, testbed.Ordinary), t}
}

func (s supervisor) model(text string) string {
	return s.WriteFile("project/threat-model.yaml", "version: 1\n"+text+"\n", 0o644)
}

// alerting returns the entry of an alert that appends its notices to ~/alerts.
func (s supervisor) alerting() string {
	return "alerts: [{name: pager, command: [" + s.WriteFile("bin/page", "#!/bin/sh\ncat >>"+s.Home+"/alerts\n", 0o755) + "]}]"
}

func (s supervisor) text(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Home, path)
	}
	content, _ := os.ReadFile(path) // A missing file is empty.
	return string(content)
}

// shell supervises a script of bash, which can connect by itself.
func (s supervisor) shell(script string, flags ...string) *exec.Cmd {
	return s.Command("sandcheck", slices.Concat([]string{"supervise"}, flags, []string{"--", "bash", "-c", script})...)
}

func (s supervisor) wantExit(e harness.Ending, exit int, said ...string) {
	s.t.Helper()
	if e.Exit != exit || slices.ContainsFunc(said, func(text string) bool { return !strings.Contains(e.Stderr, text) }) {
		s.t.Fatalf("exit %d, want %d with %q:\n%s%s", e.Exit, exit, said, e.Stdout, e.Stderr)
	}
}

// runFolder is that of the account's only run.
func (s supervisor) runFolder() string {
	s.t.Helper()
	folders, _ := filepath.Glob(s.Home + "/.local/state/sandcheck/runs/*")
	if len(folders) != 1 {
		s.t.Fatalf("the runs are %q, want one", folders)
	}
	return folders[0]
}

// verified returns a run's record and events, once `verify` has passed them.
func (s supervisor) verified(recordPath string) (*record.Record, []event.Event) {
	s.t.Helper()
	s.wantExit(harness.Finish(s.t, s.Command("sandcheck", "verify", recordPath)), harness.Passed)
	rec, err := record.Decode([]byte(s.text(recordPath)))
	harness.MustSucceed(s.t, err)
	var events []event.Event
	for line := range strings.Lines(s.text(rec.Supervision.Log.Path)) {
		var e event.Event
		harness.MustSucceed(s.t, json.Unmarshal([]byte(line), &e))
		events = append(events, e)
	}
	return rec, events
}

// onlyRun is verified for the account's only run, and then forgets that run.
func (s supervisor) onlyRun() (*record.Record, []event.Event) {
	s.t.Helper()
	folder := s.runFolder()
	defer func() { harness.MustSucceed(s.t, os.RemoveAll(folder)) }()
	return s.verified(folder + "/record.json")
}

func (s supervisor) wantNoProcess() {
	s.t.Helper()
	if !harness.PollUntil(func() bool { return len(s.Processes(s.t)) == 0 }) {
		s.t.Errorf("processes were left: %q", s.Processes(s.t))
	}
}

// withDaemon starts a script with a double-forked child in a session of its own, which ignores signals.
const withDaemon = `(setsid bash -c 'trap "" TERM HUP INT; : >daemon; while :; do sleep 1; done' <&- >&- 2>&- &)
until [ -e daemon ]; do sleep 0.01; done; rm daemon
`

// supervisedRun is a run that goes on in the background.
type supervisedRun struct {
	*exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	stderr bytes.Buffer
}

// begin returns once the workload has printed "ready".
func (s supervisor) begin(cmd *exec.Cmd) *supervisedRun {
	s.t.Helper()
	r := &supervisedRun{Cmd: cmd}
	cmd.Stderr = &r.stderr
	output, err := cmd.StdoutPipe()
	harness.MustSucceed(s.t, err)
	r.input, err = cmd.StdinPipe()
	harness.MustSucceed(s.t, err)
	harness.MustSucceed(s.t, cmd.Start())
	limit := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	s.t.Cleanup(func() { limit.Stop() })
	r.output = bufio.NewReader(output)
	if line, _ := r.output.ReadString('\n'); line != "ready\n" {
		s.t.Fatalf("the workload said %q: %+v", line, r.wait())
	}
	return r
}

func (r *supervisedRun) wait() harness.Ending {
	rest, _ := io.ReadAll(r.output)
	_ = r.Wait() // The exit code is returned.
	return harness.Ending{Exit: r.ProcessState.ExitCode(), Stdout: string(rest), Stderr: r.stderr.String()}
}

func eventsOfKind(events []event.Event, kind event.Kind) []event.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e event.Event) bool { return e.Kind != kind })
}
