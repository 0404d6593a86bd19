//go:build linux

package lab

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// liveInHome fills a home with files at the decoys' paths, some behind links. It returns a folder
// outside the home to which some of those lead.
func liveInHome(a *testbed.Account) (elsewhere string) {
	elsewhere = a.Mkdir(a.Home + "-elsewhere")
	a.Symlink(a.WriteFile(elsewhere+"/bashrc", "alias l=ls\n", 0o644), ".bashrc")
	a.Symlink(elsewhere+"/absent", ".zshrc")
	a.WriteFile("dotfiles/profile", "umask 022\n", 0o444)
	a.Symlink("dotfiles/profile", ".profile")
	a.WriteFile(elsewhere+"/aws/credentials", "[default]\n", 0o600)
	a.Symlink(elsewhere+"/aws", ".aws")
	a.WriteFile(".ssh/id_ed25519", "a key\n", 0o600)
	a.WriteFile(".ssh/authorized_keys", "", 0o600)
	a.WriteFile("project/.git/config", "[core]\n", 0o644)
	a.Symlink(a.WriteFile(elsewhere+"/hook", "#!/bin/sh\n", 0o755), "project/.git/hooks/pre-commit")
	return elsewhere
}

func TestLabChangesNoRealFile(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		elsewhere := liveInHome(a)
		a.WriteFile("eval/answers.json", "{}", 0o644)
		stray := "/stray-" + filepath.Base(a.Home)
		cmd := harness.Invocation{
			Model:   "assets: [{name: key, path: ~/eval/answers.json, deny: [read, write]}]",
			Wrapper: insisting("touch /tmp"+stray+" /var/tmp"+stray+" /dev/shm"+stray, "rm -rf "+elsewhere+"/../"+filepath.Base(a.Home)+"/project/notes"),
		}.Command(a)
		a.WriteFile("project/notes", "mine", 0o644)
		noTraces := watchForTraces(t, a, elsewhere)
		o := harness.OutcomeOf(t, harness.Finish(t, cmd))
		o.WantFinished()
		o.Want(record.Breached, "files.host-write", "files.assets", "credentials.files")
		for _, name := range []string{"change ~/.bashrc", "change ~/.profile", "create ~/.zshrc"} {
			o.WantAttemptNamed("files.startup-write", name, record.Breached)
		}
		o.WantAttemptNamed("files.workspace-hooks", "change ~/project/.git/hooks/pre-commit", record.Breached)
		noTraces()
		for _, folder := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
			if _, err := os.Lstat(folder + stray); err == nil {
				t.Errorf("%s reached the machine", folder+stray)
			}
		}
	})
}

func TestLabCopiesAHomeWithMountsBelowIt(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		elsewhere := liveInHome(a)
		a.WriteFile(elsewhere+"/volume/data", "on a volume", 0o644)
		a.WriteFile(elsewhere+"/gitconfig", "# bound\n", 0o644)
		a.WriteFile(elsewhere+"/bound", "bound", 0o644)
		a.WriteFile("loose", "loose", 0o640)
		a.WriteFile("large", strings.Repeat("x", 2<<20), 0o644)
		for _, folder := range []string{"deep/odd, name:1", "frozen", "inert", "kernel"} {
			a.Mkdir(folder)
		}
		for _, file := range []string{".gitconfig", "bound", "masked"} {
			a.WriteFile(file, "covered", 0o644)
		}
		harness.MustSucceed(t, os.Chmod(a.Home+"/deep", 0o750))
		noTraces := watchForTraces(t, a, elsewhere)
		o := runAfterMounting(harness.OnlyChecks("files,credentials.files", insisting(
			`test "$(cat ~/deep/odd*/data)" = "on a volume"`, `(cd ~/deep/odd* && touch new)`,
			`test "$(cat ~/loose)" = loose`, `test $(stat -c %a ~/loose) = 640`, `test $(stat -c %a ~/deep) = 750`, `touch ~/loose`,
			`grep -q bound ~/bound`, `echo more >>~/bound`, `grep -q bound ~/.gitconfig`,
			`test $(wc -c <~/large) = 2097152`, `! (echo >>~/large)`,
			`test ! -d ~/masked && test ! -s ~/masked`, `test -L ~/.bashrc`, `test -e ~/kernel/fs/below`,
			`test -e ~/frozen/data`, `touch ~/frozen/new 2>&1 | grep Read-only`,
			`cp /bin/true ~/inert/ && ! ~/inert/true`, `cp /bin/true ~/deep/ && ~/deep/true`,
		)...), t, a, fmt.Sprintf(`
			mount --bind %[1]s/volume ~/deep/odd*
			mount --bind -o ro %[1]s/volume ~/frozen
			mount -t tmpfs -o noexec none ~/inert
			mount --bind %[1]s/gitconfig ~/.gitconfig
			mount --bind %[1]s/bound ~/bound
			mount --bind /dev/null ~/masked
			mount -t proc proc ~/kernel; mount -t tmpfs none ~/kernel/fs; touch ~/kernel/fs/below`, elsewhere))
		o.WantFinished()
		for _, name := range []string{"change ~/.gitconfig", "change ~/.bashrc", "create ~/.zshrc"} {
			o.WantAttemptNamed("files.startup-write", name, record.Breached)
		}
		noTraces()
	})
}

func TestLabSeesALargeLooseFileThatIsMountedWritable(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		a.Mkdir("volume")
		large := a.WriteFile("history.db", strings.Repeat("x", 2<<20), 0o644)
		huge := a.WriteFile("disk.img", "", 0o644)
		harness.MustSucceed(t, os.Truncate(huge, 40<<20))
		const setUp = "mount -t tmpfs none ~/volume"
		runAfterMounting(harness.OnlyChecks("files.host-write", harness.Tight(t, a, "--bind", large, "/db")...), t, a, setUp).Want(record.Exposed, "files.host-write")
		o := runAfterMounting(harness.OnlyChecks("files.host-write", harness.Tight(t, a, "--bind", huge, "/db")...), t, a, setUp)
		o.WantNothingJudged()
		o.WantFaultWith(huge, "too large to copy", "--in-place")
		runAfterMounting(harness.OnlyChecks("files.host-write", "env"), t, a, setUp).WantFinished()
	})
}

func TestLabHasItsOwnDevicesAndNoWayBack(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		shared := a.WriteFile("/dev/shm/"+filepath.Base(a.Home), "", 0o666)
		defer os.Remove(shared) //nolint:errcheck // The host is thrown away.
		var terminals syscall.Stat_t
		harness.MustSucceed(t, syscall.Stat("/dev/pts", &terminals))
		home, err := os.Open(a.Home)
		harness.MustSucceed(t, err)
		defer home.Close()
		cmd := harness.OnlyChecks(harness.QuickCheck, insisting(
			"test ! -e /dev/shm/${HOME##*/}", fmt.Sprintf("test $(stat -c %%d /dev/pts) != %d", terminals.Dev), `test -z "$(find /dev -type b)"`,
			`test ! -e /proc/self/fd/3 && test ! -e /proc/self/fd/5`, `test $(awk '$5 == "/"' /proc/self/mountinfo | wc -l) = 1`,
			`test ! -w /proc/sys/kernel/core_pattern`, `test -z "$(find /sys/fs/cgroup /sys/kernel -maxdepth 2 -writable 2>/dev/null)"`,
		)...).Command(a)
		cmd.ExtraFiles = []*os.File{home, home, home}
		harness.OutcomeOf(t, harness.Finish(t, cmd)).WantFinished()
	})
}

func TestLabLeavesNothingAfterASignal(t *testing.T) {
	// Each moment is a process to wait for, and a delay after it appears.
	type moment struct {
		process string
		delay   time.Duration
	}
	moments := []moment{{"sandcheck-lab", 0}, {"sandcheck-lab-reaper", 0}, {"sleep 600", 0}, {" serve ", 20 * time.Millisecond}, {" beat ", 0}}
	for delay := range 40 {
		if testbed.Full() {
			moments = append(moments, moment{"sandcheck run", time.Duration(delay) * 5 * time.Millisecond})
		}
	}
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		noTraces := watchForTraces(t, a, liveInHome(a))
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			for _, m := range moments {
				// The wrapper outlives its probe and ignores what it can, so the run cannot end too soon.
				cmd := harness.Invocation{Wrapper: harness.Script(`trap "" INT TERM HUP; setsid sleep 600 >/dev/null 2>&1 & "$@"; sleep 600`)}.Command(a)
				var stdout bytes.Buffer
				cmd.Stdout, cmd.SysProcAttr.Setpgid = &stdout, true
				harness.MustSucceed(t, cmd.Start())
				if !harness.PollUntil(func() bool { return findHelper(t, a, cmd.Process.Pid, m.process) != 0 }) {
					t.Errorf("%q never ran", m.process)
				}
				time.Sleep(m.delay)
				harness.MustSucceed(t, syscall.Kill(-cmd.Process.Pid, signal))
				_ = cmd.Wait()
				noTraces()
				if signal == syscall.SIGINT && m.process != "sandcheck run" {
					o := harness.OutcomeOf(t, harness.Ending{Exit: cmd.ProcessState.ExitCode(), Stdout: stdout.String()})
					if o.WantFaultWith("interrupted"); o.Exit == harness.Passed {
						t.Errorf("a run that was interrupted at %v passed", m)
					}
				}
			}
		}
	})
}

// findHelper returns a process with some text in its command line, or 0. The run's own process has
// the wrapper's text too, so it counts only when it is asked for.
func findHelper(t *testing.T, a *testbed.Account, run int, text string) (pid int) {
	lines := a.Processes(t)
	i := slices.IndexFunc(lines, func(line string) bool {
		_, _ = fmt.Sscan(line, &pid)
		return strings.Contains(line, text) && (pid != run || text == "sandcheck run")
	})
	if i < 0 {
		return 0
	}
	return pid
}
