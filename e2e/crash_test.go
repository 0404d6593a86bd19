//go:build linux

package e2e

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// killAtRandom kills runs at moments spread over the length of a whole one, and calls after each.
// A run that was quicker than its moment does not count.
func killAtRandom(t *testing.T, kills int, run func() *exec.Cmd, after func()) {
	t.Helper()
	if !testbed.Full() {
		kills = 2
	}
	began := time.Now()
	outcomeOf(t, finish(t, run())).wantFinished()
	length := time.Since(began)
	for killed := 0; killed < kills && !t.Failed(); {
		cmd, moment := run(), time.Duration((float64(killed)+rand.Float64())/float64(kills)*float64(length))
		mustSucceed(t, cmd.Start())
		timer := time.AfterFunc(moment, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait() // The exit code is read.
		if timer.Stop(); cmd.ProcessState.ExitCode() >= 0 {
			length = moment
			continue
		}
		killed++
		t.Logf("killed after %v of %v", moment, length)
		after()
	}
}

// With the engines' test, these are 100 kills.
func TestKillsAtRandomMomentsLeaveNothing(t *testing.T) {
	for name, run := range map[string]invocation{"lab": {wrapper: []string{"env"}}, "in place": inPlaceRun("env")} {
		t.Run(name, func(t *testing.T) {
			testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
				furnishHome(t, a)
				saved := a.Mkdir(a.Home+"-out") + "/record.json"
				model := a.WriteFile("threat-model.yaml", "version: 1\nworkspace: "+a.Workspace+"\n"+tenantThreat+guardedModel(a), 0o644)
				run := run.with("--record", saved, "--model", model)
				verify := expectNoTrace(t, a)
				killAtRandom(t, 18, func() *exec.Cmd { return run.command(a) }, func() {
					onlyChecks("privileges.user", "env").run(t, a)
					verify()
					if _, err := record.Load(saved); err != nil {
						t.Errorf("the kill spoilt the record: %v", err)
					}
				})
			})
		})
	}
}

func TestEngineRunsKilledAtRandomMomentsLeaveNothing(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		furnishHome(t, u.Account)
		run := u.fresh(testbed.BusyboxImage, "--network none -v /scratch", "-v", u.Home+":/mnt/home")
		verify := u.expectNothingLeft()
		killAtRandom(t, 14, func() *exec.Cmd { return run.command(u.Account) }, func() {
			u.check(u.fresh(testbed.BusyboxImage, "--network none"), "privileges.user").wantFinished()
			verify()
		})
	})
}

func TestEightRunsAtOnceGiveTheVerdictsOfOneAlone(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Ordinary)
	furnishHome(t, a)
	open, closed := invocation{wrapper: []string{"env"}}, invocation{wrapper: tight(t, a)}
	kinds := []invocation{open, closed, open.with("--in-place"), closed.with("--in-place")}
	verify := expectNoTrace(t, a)
	var alone []outcome
	for _, kind := range kinds {
		alone = append(alone, kind.run(t, a))
	}
	var runs [8]*exec.Cmd
	var printed, said [len(runs)]bytes.Buffer
	for i := range runs {
		runs[i] = kinds[i%len(kinds)].command(a)
		runs[i].Stdout, runs[i].Stderr = &printed[i], &said[i]
		mustSucceed(t, runs[i].Start())
	}
	for i, run := range runs {
		_ = run.Wait() // The exit code is read.
		o, want := outcomeOf(t, ending{run.ProcessState.ExitCode(), printed[i].String(), said[i].String()}), alone[i%len(kinds)]
		o.wantFinished()
		for _, result := range want.Results {
			o.want(result.Verdict, result.Check)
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
	mustSucceed(t, err)
	t.Cleanup(func() { _ = unix.Close(watcher) })
	_, err = unix.InotifyAddWatch(watcher, path, unix.IN_OPEN)
	mustSucceed(t, err)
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
				furnishHome(t, a)
				letter := a.Home + "/Documents/letter"
				// The sandbox sees none of the home folder, so only sandcheck itself could open the letter.
				wrapper := script(swapDecoys, append([]string{swap}, tight(t, a)...)...)
				verify := expectNoTrace(t, a)
				wasOpened := watchForOpens(t, letter)
				o := inPlaceRun(wrapper...).with("--only", "files.host-read,files.host-write,credentials.files").run(t, a)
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
