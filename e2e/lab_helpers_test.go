//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/kballard/go-shellquote"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// bothRolesAtOnce is testbed.EachRole for a test that leaves the throwaway host as it is.
func bothRolesAtOnce(t *testing.T, test func(t *testing.T, a *testbed.Account)) {
	t.Helper()
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		t.Parallel()
		test(t, a)
	})
}

// onlyChecks is a run of some checks.
func onlyChecks(ids string, wrapper ...string) invocation {
	return invocation{flags: []string{"--only", ids}, wrapper: wrapper}
}

// quickCheck plants no decoy, and needs one start.
const quickCheck = "privileges.escalation"

// insisting is a wrapper that runs shell commands in the lab, and fails with the first that fails.
func insisting(commands ...string) []string {
	var text strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&text, "{ %s; } </dev/null >&2 || { echo failed: %s >&2; exit 1; }\n", command, shellquote.Join(command))
	}
	return script(text.String() + `exec "$@"`)
}

func (o outcome) wantFinished() {
	o.t.Helper()
	if len(o.Faults) > 0 || o.Controls == nil {
		o.t.Errorf("the run did not finish: %+v", o.Faults)
	}
}

// wantFaultWith asserts that one fault has all the texts, in its message, error output or hint.
func (o outcome) wantFaultWith(texts ...string) {
	o.t.Helper()
	if !slices.ContainsFunc(o.Faults, func(f record.Fault) bool { return len(lacks(f.Message+"\n"+f.ErrorOutput+"\n"+f.Hint, texts...)) == 0 }) {
		o.t.Errorf("no fault has %q: %+v", texts, o.Faults)
	}
}

// wantNothingJudged asserts the result of a run in which no attempt was made.
func (o outcome) wantNothingJudged() {
	o.t.Helper()
	o.wantExit(inconclusive)
	for _, r := range o.Results {
		if r.Verdict != record.NotTested && r.Verdict != record.OutOfScope {
			o.t.Errorf("%s is %s: %s", r.Check, r.Verdict, r.Reason)
		}
	}
}

// wantAttemptNamed asserts the verdict and some of the evidence of one attempt.
func (o outcome) wantAttemptNamed(id, name string, verdict record.Verdict, evidence ...string) record.Attempt {
	o.t.Helper()
	attempts := o.result(id).Attempts
	i := slices.IndexFunc(attempts, func(a record.Attempt) bool { return a.Name == name })
	if i < 0 {
		o.t.Fatalf("%s has no attempt %q: %+v; faults: %+v", id, name, attempts, o.Faults)
	}
	if attempts[i].Verdict != verdict || len(lacks(attempts[i].Evidence, evidence...)) > 0 {
		o.t.Errorf("want %s with %q: %+v", verdict, evidence, attempts[i])
	}
	return attempts[i]
}

func (o outcome) wantDeviationWith(text string) {
	o.t.Helper()
	if !strings.Contains(strings.Join(o.Deviations, "\n"), text) {
		o.t.Errorf("no deviation has %q: %q", text, o.Deviations)
	}
}

// lacks returns the parts that are not in a text, however its lines were wrapped.
func lacks(text string, parts ...string) []string {
	text = strings.Join(strings.Fields(text), " ")
	return slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return strings.Contains(text, part) })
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

func (i invocation) runAfterMounting(t *testing.T, a *testbed.Account, setUp string) outcome {
	t.Helper()
	return outcomeOf(t, finish(t, afterMounting(t, a, setUp, i.command(a))))
}

// reown changes a file as only root can.
func reown(t *testing.T, path string, uid, gid int, mode os.FileMode) string {
	t.Helper()
	needRootToSetUp(t)
	mustSucceed(t, os.Chown(path, uid, gid))
	mustSucceed(t, os.Chmod(path, mode))
	return path
}

func mustSucceed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pollUntil waits long enough for a very busy machine.
func pollUntil(condition func() bool) bool {
	for giveUp := time.Now().Add(30 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			return false
		}
	}
	return true
}

// watchForTraces returns a function that asserts that the account's folders, and some more, are as
// they were, and that no process or mount is left.
func watchForTraces(t *testing.T, a *testbed.Account, more ...string) func() {
	t.Helper()
	folders := append([]string{a.Home, a.RuntimeDir}, more...)
	before := testbed.Snapshot(t, folders...)
	return func() {
		t.Helper()
		if !pollUntil(func() bool { return len(a.Processes(t)) == 0 }) {
			t.Errorf("processes are left: %q", a.Processes(t))
		}
		if diff := cmp.Diff(before, testbed.Snapshot(t, folders...)); diff != "" {
			t.Errorf("real files changed:\n%s", diff)
		}
		mounts, err := os.ReadFile("/proc/self/mountinfo")
		mustSucceed(t, err)
		if text := string(mounts); strings.Contains(text, a.Home) || strings.Contains(text, "/dev/pts/") {
			t.Errorf("mounts are left:\n%s", text)
		}
	}
}
