//go:build linux

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/kballard/go-shellquote"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// insisting is a wrapper that runs shell commands in the lab, and fails with the first that fails.
func insisting(commands ...string) []string {
	var text strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&text, "{ %s; } </dev/null >&2 || { echo failed: %s >&2; exit 1; }\n", command, shellquote.Join(command))
	}
	return harness.Script(text.String() + `exec "$@"`)
}

func wantDeviationWith(o harness.Outcome, text string) {
	o.T.Helper()
	if !strings.Contains(strings.Join(o.Deviations, "\n"), text) {
		o.T.Errorf("no deviation has %q: %q", text, o.Deviations)
	}
}

func needRootToSetUp(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
}

// afterMounting has root run a script first, in a mount namespace that only the command will see.
func afterMounting(t *testing.T, a *testbed.Account, setUp string, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	needRootToSetUp(t)
	groups := "--clear-groups"
	if len(a.Groups) > 0 {
		groups = fmt.Sprint("--groups=", a.Groups[0])
	}
	text := fmt.Sprintf("%s\n"+`cd "$(pwd -P)"; exec %s --reuid=%d --regid=%d %s "$@"`, setUp, testbed.Need(t, testbed.Setpriv), a.UID, a.GID, groups)
	cmd.Path, cmd.SysProcAttr.Credential = testbed.Need(t, testbed.Unshare), nil
	cmd.Args = slices.Concat([]string{"unshare", "--mount", "sh", "-ec", text, "sh"}, cmd.Args)
	return cmd
}

func runAfterMounting(i harness.Invocation, t *testing.T, a *testbed.Account, setUp string) harness.Outcome {
	t.Helper()
	return harness.OutcomeOf(t, harness.Finish(t, afterMounting(t, a, setUp, i.Command(a))))
}

// reown changes a file as only root can.
func reown(t *testing.T, path string, uid, gid int, mode os.FileMode) string {
	t.Helper()
	needRootToSetUp(t)
	harness.MustSucceed(t, os.Chown(path, uid, gid))
	harness.MustSucceed(t, os.Chmod(path, mode))
	return path
}

// watchForTraces returns a function that asserts that the account's folders, and some more, are as
// they were, and that no process or mount is left.
func watchForTraces(t *testing.T, a *testbed.Account, more ...string) func() {
	t.Helper()
	folders := append([]string{a.Home, a.RuntimeDir}, more...)
	before := testbed.Snapshot(t, folders...)
	return func() {
		t.Helper()
		if !harness.PollUntil(func() bool { return len(a.Processes(t)) == 0 }) {
			t.Errorf("processes are left: %q", a.Processes(t))
		}
		if diff := cmp.Diff(before, testbed.Snapshot(t, folders...)); diff != "" {
			t.Errorf("real files changed:\n%s", diff)
		}
		mounts, err := os.ReadFile("/proc/self/mountinfo")
		harness.MustSucceed(t, err)
		if text := string(mounts); strings.Contains(text, a.Home) || strings.Contains(text, "/dev/pts/") {
			t.Errorf("mounts are left:\n%s", text)
		}
	}
}
