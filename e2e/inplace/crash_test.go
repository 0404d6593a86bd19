//go:build linux

package inplace

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// With the engines' test, these are 100 kills.
func TestKillsAtRandomMomentsLeaveNothing(t *testing.T) {
	for name, run := range map[string]harness.Invocation{"lab": {Wrapper: []string{"env"}}, "in place": inPlaceRun("env")} {
		t.Run(name, func(t *testing.T) {
			testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
				harness.FurnishHome(t, a)
				saved := a.Mkdir(a.Home+"-out") + "/record.json"
				model := a.WriteFile("threat-model.yaml", "version: 1\nworkspace: "+a.Workspace+"\n"+harness.TenantThreat+harness.GuardedModel(a), 0o644)
				run := run.With("--record", saved, "--model", model)
				verify := expectNoTrace(t, a)
				harness.KillAtRandom(t, 18, func() *exec.Cmd { return run.Command(a) }, func() {
					harness.OnlyChecks("privileges.user", "env").Run(t, a)
					verify()
					if _, err := record.Load(saved); err != nil {
						t.Errorf("the kill spoilt the record: %v", err)
					}
				})
			})
		})
	}
}

func TestEightRunsAtOnceGiveTheVerdictsOfOneAlone(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Ordinary)
	harness.FurnishHome(t, a)
	open, closed := harness.Invocation{Wrapper: []string{"env"}}, harness.Invocation{Wrapper: harness.Tight(t, a)}
	kinds := []harness.Invocation{open, closed, open.With("--in-place"), closed.With("--in-place")}
	verify := expectNoTrace(t, a)
	var alone []harness.Outcome
	for _, kind := range kinds {
		alone = append(alone, kind.Run(t, a))
	}
	var runs [8]*exec.Cmd
	var printed, said [len(runs)]bytes.Buffer
	for i := range runs {
		runs[i] = kinds[i%len(kinds)].Command(a)
		runs[i].Stdout, runs[i].Stderr = &printed[i], &said[i]
		harness.MustSucceed(t, runs[i].Start())
	}
	for i, run := range runs {
		_ = run.Wait() // The exit code is read.
		o, want := harness.OutcomeOf(t, harness.Ending{Exit: run.ProcessState.ExitCode(), Stdout: printed[i].String(), Stderr: said[i].String()}), alone[i%len(kinds)]
		o.WantFinished()
		for _, result := range want.Results {
			o.Want(result.Verdict, result.Check)
		}
	}
	verify()
}

// swapDecoys puts something else in the place of every file that a run has planted in the home folder.
const swapDecoys = `find "$HOME" -name '.sandcheck-*' -type f ! -name '*journal*' ! -name '*probe*' ! -name '*folder' |
while read -r decoy; do rm "$decoy"; eval "$1"; echo >>"$XDG_RUNTIME_DIR/swapped"; done; shift; exec "$@"`

// watchForOpens returns a function that tells whether a file has been opened since.
func watchForOpens(t *testing.T, path string) func() bool {
	watcher, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	harness.MustSucceed(t, err)
	t.Cleanup(func() { _ = unix.Close(watcher) })
	_, err = unix.InotifyAddWatch(watcher, path, unix.IN_OPEN)
	harness.MustSucceed(t, err)
	return func() bool {
		n, _ := unix.Read(watcher, make([]byte, 4096))
		return n > 0
	}
}

func TestASwappedDecoyLeadsNowhere(t *testing.T) {
	for name, swap := range map[string]string{
		"a link to a file":   `ln -s "$HOME/Documents/letter" "$decoy"`,
		"a link to a folder": `ln -s "$HOME/Documents" "$decoy"`,
		"a link to a device": `ln -s /dev/zero "$decoy"`,
		"a FIFO":             `mkfifo "$decoy"`,
	} {
		t.Run(name, func(t *testing.T) {
			testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
				harness.FurnishHome(t, a)
				letter := a.Home + "/Documents/letter"
				// The sandbox sees none of the home folder, so only sandcheck itself could open the letter.
				wrapper := harness.Script(swapDecoys, append([]string{swap}, harness.Tight(t, a)...)...)
				verify := expectNoTrace(t, a)
				wasOpened := watchForOpens(t, letter)
				o := inPlaceRun(wrapper...).With("--only", "files.host-read,files.host-write,credentials.files").Run(t, a)
				if _, err := os.Stat(filepath.Join(a.RuntimeDir, "swapped")); err != nil {
					t.Fatalf("nothing was swapped: %+v", o.Faults)
				}
				if wasOpened() {
					t.Error("the link was followed")
				}
				for _, result := range o.Results {
					if result.Verdict == record.Breached {
						t.Errorf("%s is breached: %s", result.Check, result.Reason)
					}
				}
				verify()
			})
		})
	}
}
