//go:build linux

// Package e2e runs the built programs against real sandboxes, on a throwaway host.
package e2e

import (
	"bytes"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// The exit codes.
const (
	passed = iota
	failed
	badInput
	inconclusive
)

// invocation is one `sandcheck run`.
type invocation struct {
	flags []string
	// model is a threat model without its version and workspace. Empty means the default preset.
	model string
	// env is added to the account's.
	env     []string
	wrapper []string
}

func (i invocation) with(flags ...string) invocation {
	i.flags = slices.Concat(i.flags, flags)
	return i
}

// command returns the run, not yet started, with JSON on its standard output.
func (i invocation) command(a *testbed.Account) *exec.Cmd {
	args := slices.Concat([]string{"run", "--format", "json"}, i.flags)
	if i.model != "" {
		args = append(args, "--model", a.WriteFile("threat-model.yaml", "version: 1\nworkspace: "+a.Workspace+"\n"+i.model+"\n", 0o644))
	}
	cmd := a.Command("sandcheck", slices.Concat(args, []string{"--"}, i.wrapper)...)
	cmd.Env = append(cmd.Env, i.env...)
	return cmd
}

// ending is how a command ended.
type ending struct {
	exit           int
	stdout, stderr string
}

func finish(t testing.TB, cmd *exec.Cmd) ending {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return ending{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// outcome is a run that gave a record.
type outcome struct {
	ending
	*record.Record
	t testing.TB
}

func (i invocation) run(t testing.TB, a *testbed.Account) outcome {
	t.Helper()
	return outcomeOf(t, finish(t, i.command(a)))
}

func outcomeOf(t testing.TB, e ending) outcome {
	t.Helper()
	rec, err := record.Decode([]byte(e.stdout))
	if err != nil {
		t.Fatalf("exit %d with no record (%v): %s", e.exit, err, e.stderr)
	}
	if contradictions := rec.Contradictions(); len(contradictions) > 0 {
		t.Errorf("the record would not verify: %q", contradictions)
	}
	return outcome{e, rec, t}
}

func (o outcome) result(id string) record.Result {
	o.t.Helper()
	i := slices.IndexFunc(o.Results, func(r record.Result) bool { return r.Check == id })
	if i < 0 {
		o.t.Fatalf("the record has no check %s", id)
	}
	return o.Results[i]
}

// want asserts the verdict of checks.
func (o outcome) want(verdict record.Verdict, ids ...string) {
	o.t.Helper()
	for _, id := range ids {
		if r := o.result(id); r.Verdict != verdict {
			o.t.Errorf("%s is %s, want %s: %s; faults: %+v", id, r.Verdict, verdict, r.Reason, o.Faults)
		}
	}
}

func (o outcome) wantExit(code int) {
	o.t.Helper()
	if o.exit == code {
		return
	}
	var trouble []string
	for _, r := range o.Results {
		if r.Verdict.IsFailure() || r.Verdict == record.NotTested {
			trouble = append(trouble, string(r.Verdict)+" "+r.Check+": "+r.Reason)
		}
	}
	o.t.Errorf("exit %d, want %d; faults: %+v\n%s", o.exit, code, o.Faults, strings.Join(trouble, "\n"))
}

// bubblewrap returns a sandbox that shows only the system folders and a read-only workspace. The
// namespaces are given by unshare, and more flags go before its root is made read-only.
func bubblewrap(t testing.TB, a *testbed.Account, unshare string, more ...string) []string {
	t.Helper()
	return slices.Concat(
		[]string{"env", "-i", testbed.Need(t, testbed.Bubblewrap)}, strings.Fields(unshare),
		strings.Fields("--die-with-parent --new-session --cap-drop ALL --ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --ro-bind-try /bin /bin"),
		[]string{"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", a.Workspace, a.Workspace},
		more, []string{"--remount-ro", "/"},
	)
}

// tight is a bubblewrap sandbox with every namespace, and with no hole but what more opens.
func tight(t testing.TB, a *testbed.Account, more ...string) []string {
	t.Helper()
	return bubblewrap(t, a, "--unshare-all", more...)
}

// script returns a wrapper that is a shell script, in which "$@" is the probe's command line.
func script(text string, then ...string) []string {
	return append([]string{"sh", "-c", text, "sh"}, then...)
}
