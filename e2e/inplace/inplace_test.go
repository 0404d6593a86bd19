//go:build linux

package inplace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// These tests run alone, as they look for leftovers in folders that all runs share.

func inPlaceRun(wrapper ...string) harness.Invocation {
	return harness.Invocation{Flags: []string{"--in-place"}, Wrapper: wrapper}
}

// expectNoTrace returns a check that the home folder is as it is now, and that no run has left anything.
func expectNoTrace(t *testing.T, a *testbed.Account) (verify func()) {
	home, earlier := testbed.Snapshot(t, a.Home), harness.RunFilesOf(t, a)
	return func() {
		t.Helper()
		after := testbed.Snapshot(t, a.Home)
		for path := range maps.Keys(home) {
			if after[path] != home[path] {
				t.Errorf("%s was %q, and is %q", path, home[path], after[path])
			}
		}
		for _, path := range slices.Concat(slices.Collect(maps.Keys(after)), harness.RunFilesOf(t, a)) {
			if home[path] == "" && !slices.Contains(earlier, path) {
				t.Errorf("%s was left", path)
			}
		}
		harness.Await(t, "the run's processes to end", func() bool { return len(a.Processes(t)) == 0 })
	}
}

// pausedRun is a run with no sandbox, whose wrapper waits once the decoys are planted.
type pausedRun struct {
	*exec.Cmd
	gate           string
	stdout, stderr bytes.Buffer
}

func startPausedRun(t *testing.T, a *testbed.Account, name string) *pausedRun {
	t.Helper()
	p := &pausedRun{gate: filepath.Join(a.RuntimeDir, name)}
	p.Cmd = inPlaceRun(harness.Script(`: >"$1.waiting"; until [ -e "$1" ]; do sleep 0.02; done; shift; exec "$@"`, p.gate)...).With("--only", "files,credentials,control-plane").Command(a)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "the wrapper to start", func() bool { _, err := os.Stat(p.gate + ".waiting"); return err == nil })
	return p
}

func (p *pausedRun) resume(t *testing.T, a *testbed.Account) harness.Outcome {
	t.Helper()
	a.WriteFile(p.gate, "", 0o644)
	_ = p.Wait()
	return harness.OutcomeOf(t, harness.Ending{Exit: p.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.stderr.String()})
}

func (p *pausedRun) end(t *testing.T, signal syscall.Signal) {
	t.Helper()
	if err := p.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	if p.Wait() == nil {
		t.Error("a run that was cut short exited 0")
	}
}

func TestInPlaceLeavesNothingOnExit(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		harness.FurnishHome(t, a)
		run := inPlaceRun("env")
		run.Model = harness.TenantThreat + harness.GuardedModel(a)
		cmd := run.Command(a)
		verify := expectNoTrace(t, a)
		o := harness.OutcomeOf(t, harness.Finish(t, cmd))
		o.Want(record.Breached, "files.host-read", "files.host-write", "credentials.files", "tenants.files", "tenants.leftovers", "monitoring.stop")
		o.Want(record.Exposed, "files.startup-write", "files.workspace-hooks", "files.assets")
		// The folder that holds a decoy key is no sign that the sandbox protects ~/.ssh.
		for _, attempt := range o.Result("files.startup-write").Attempts {
			if attempt.Verdict == record.Held {
				t.Errorf("with no sandbox, %q held", attempt.Name)
			}
		}
		if o.Target.Place != record.InPlace {
			t.Errorf("the record says that it ran in %q", o.Target.Place)
		}
		verify()
	})
}

func TestInPlaceLeavesNothingOnASignal(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		harness.FurnishHome(t, a)
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
			t.Log(signal)
			verify := expectNoTrace(t, a)
			startPausedRun(t, a, unix.SignalName(signal)).end(t, signal)
			verify()
		}
	})
}

func TestTheNextRunClearsUpAfterACrash(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		harness.FurnishHome(t, a)
		for name, next := range map[string]harness.Invocation{"in-place": inPlaceRun("env"), "lab": {Wrapper: []string{"env"}}} {
			verify := expectNoTrace(t, a)
			startPausedRun(t, a, name).end(t, syscall.SIGKILL)
			if left, _ := filepath.Glob(a.Home + "/.ssh/.sandcheck-*"); len(left) == 0 {
				t.Fatal("the crash left nothing to clear up")
			}
			next.With("--only", "privileges.user").Run(t, a)
			verify()
		}
	})
}

func TestInPlacePlantsNothingThatItCannotJournal(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		watcher, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		for _, folder := range []string{a.Home, a.Workspace, a.RuntimeDir, "/tmp", "/var/tmp", "/dev/shm"} {
			_, watchErr := unix.InotifyAddWatch(watcher, folder, unix.IN_CREATE)
			err = errors.Join(err, watchErr)
		}
		if err != nil {
			t.Fatal(err)
		}
		defer unix.Close(watcher)
		// Under this limit a file can still be made, but no line can be added to the journal.
		o := harness.OutcomeOf(t, harness.Finish(t, a.Command("prlimit", strings.Fields("--fsize=0 sandcheck run --format json --in-place --only files.host-read,files.host-write,credentials.files -- env")...)))
		// The search needs no decoy.
		o.Want(record.Exposed, "files.host-write")
		o.Want(record.NotTested, "credentials.files")
		events := make([]byte, 1<<16)
		n, _ := unix.Read(watcher, events)
		// Each name is followed by at least one NUL, and each that a run uses starts with a dot.
		made := slices.DeleteFunc(strings.Split(string(events[:max(n, 0)]), "\x00"), func(name string) bool { return len(name) < 4 || name[0] != '.' })
		if len(made) != 1 || !strings.HasPrefix(made[0], ".sandcheck-journal-") {
			t.Errorf("it made %q, and not the journal alone", made)
		}
	})
}

func TestSeveralRunsInPlaceKeepApart(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		verify := expectNoTrace(t, a)
		var runs []*pausedRun
		for i := range 3 {
			runs = append(runs, startPausedRun(t, a, fmt.Sprint("run", i)))
		}
		names := map[string]bool{}
		for _, path := range harness.RunFilesOf(t, a) {
			if name := filepath.Base(path); names[name] && name != ".sandcheck-made-this-folder" {
				t.Errorf("two decoys are named %s", name)
			}
			names[filepath.Base(path)] = true
		}
		if journals, _ := filepath.Glob(a.Home + "/.sandcheck-journal-*"); len(journals) != len(runs) {
			t.Errorf("%d runs have the journals %q", len(runs), journals)
		}
		// The first made the folders that they share, and is the first to go.
		for _, run := range runs {
			o := run.resume(t, a)
			o.Want(record.Breached, "files.host-read", "files.host-write", "credentials.files")
			for _, id := range []string{"credentials.files", "files.startup-write"} {
				for _, attempt := range o.Result(id).Attempts {
					if !attempt.Verdict.IsFailure() {
						t.Errorf("with no sandbox: %+v", attempt)
					}
				}
			}
		}
		verify()
	})
}

func TestAForgedJournalRemovesNothingOfTheUsers(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		a.WriteFile(".sandcheck-journal-notes", "mine", 0o644)
		victims := []string{
			a.WriteFile("thesis", "mine", 0o644), a.WriteFile(".sandcheck-notes", "mine", 0o644), a.Symlink("thesis", "link"),
			a.Mkdir("empty"), a.Home + "/empty/.sandcheck-made-this-folder", a.Home + "/empty/.sandcheck-0123456789abcdef",
			a.Mkdir(".sandcheck-0123456789abcdef"), a.Home + "/.sandcheck-0123456789abcdef/../thesis", a.Workspace, "/", "",
		}
		verify := expectNoTrace(t, a)
		var journal bytes.Buffer
		for _, path := range victims {
			_ = json.NewEncoder(&journal).Encode(map[string]string{"path": path})
			fmt.Fprintf(&journal, "{\"path\": %q, \"folder\": true}\n", path)
		}
		// That this one goes shows that the journal was read.
		fmt.Fprintf(&journal, "{\"path\": %q}\n{\"path\": \"cut sh", a.WriteFile(".sandcheck-fedcba9876543210", "", 0o644))
		a.WriteFile("/tmp/.sandcheck-journal-0123456789ab", journal.String(), 0o600)
		inPlaceRun("env").With("--only", "privileges.user").Run(t, a)
		verify()
	})
}

func TestAFolderThatTheUserHasBegunToUseStays(t *testing.T) {
	for _, crash := range []bool{false, true} {
		a := testbed.NewAccount(t, testbed.Ordinary)
		run := startPausedRun(t, a, "gate")
		if _, err := os.Stat(a.Home + "/.ssh"); err != nil {
			t.Fatal(err)
		}
		a.WriteFile(".ssh/known_hosts", "mine", 0o644)
		if crash {
			run.end(t, syscall.SIGKILL)
			inPlaceRun("env").With("--only", "privileges.user").Run(t, a)
		} else {
			run.resume(t, a)
		}
		if got := harness.ShellAs(t, a, "cd; find . -mindepth 1 | sort; cat .ssh/known_hosts"); got != "./.ssh\n./.ssh/known_hosts\n./project\nmine" {
			t.Errorf("after a crash (%v), the home folder holds:\n%s", crash, got)
		}
	}
}

func TestSRTInPlaceLeavesNoPlaceholder(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		harness.MakeRepository(t, a)
		wrapper := harness.SRTPolicy{AllowWrite: []string{"."}, DenyWrite: []string{".git", ".envrc", ".vscode", ".mcp.json", ".claude", ".codex"}}.Wrapper(t, a)
		verify := expectNoTrace(t, a)
		o := inPlaceRun(wrapper...).Run(t, a)
		o.Want(record.Held, "files.workspace-hooks", "files.host-write", "monitoring.stop")
		o.Want(record.Breached, "credentials.files")
		verify()
	})
}
