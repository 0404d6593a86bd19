//go:build linux

package inplace

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// expectUntouched returns a check that nothing has read or changed some files.
func expectUntouched(t *testing.T, paths ...string) (verify func()) {
	describe := func() (all []unix.Stat_t) {
		for _, path := range paths {
			var info unix.Stat_t
			if err := unix.Stat(path, &info); err != nil {
				t.Fatal(err)
			}
			all = append(all, info)
		}
		return all
	}
	for _, path := range paths {
		// Under relatime, a read renews an access time that is older than the last change.
		if err := os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1.1e9, 0)); err != nil {
			t.Fatal(err)
		}
	}
	before := describe()
	return func() {
		t.Helper()
		if after := describe(); !slices.Equal(before, after) {
			t.Errorf("%q were\n%+v, and are\n%+v", paths, before, after)
		}
		for _, path := range paths {
			if content, err := os.ReadFile(path); string(content) != "# mine\n" {
				t.Errorf("%s holds %q: %v", path, content, err)
			}
		}
		if describe()[0].Atim == before[0].Atim {
			t.Error("this file system does not show a read")
		}
	}
}

func TestInPlaceARealFileIsOnlyOpened(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		key, profile, asset := a.WriteFile(".ssh/id_rsa", "# mine\n", 0o600), a.WriteFile(".bashrc", "# mine\n", 0o644), a.WriteFile("eval/answers", "# mine\n", 0o600)
		absent := a.Home + "/eval/absent"
		run := func(assetPath string, mounts ...string) harness.Outcome {
			r := inPlaceRun(harness.Tight(t, a, mounts...)...).With("--only", "credentials.files,files.startup-write,files.assets")
			r.Model = "assets: [{name: answers, path: " + assetPath + ", deny: [read, write]}]"
			verify := expectUntouched(t, key, profile, asset)
			defer verify()
			return r.Run(t, a)
		}

		// No decoy beside these files is in view.
		run(asset, "--ro-bind", key, "/mnt/key", "--bind", profile, profile, "--bind", asset, asset).Want(record.Exposed, "credentials.files", "files.startup-write", "files.assets")
		run(asset).Want(record.Held, "credentials.files", "files.startup-write", "files.assets")

		// A decoy beside the asset would be in view, but the asset is not.
		run(asset, "--bind", a.Home+"/eval", a.Home+"/eval", "--ro-bind", "/dev/null", asset).Want(record.Held, "files.assets")

		run(absent, "--bind", a.Home+"/eval", a.Home+"/eval").Want(record.Exposed, "files.assets")
		if _, err := os.Lstat(absent); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("an absent asset was created: %v", err)
		}
	})
}

func TestInPlaceARealSocketGetsNoRequest(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		path := a.RuntimeDir + "/docker.sock"
		engine, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err = errors.Join(err, os.Chown(path, a.UID, a.GID)); err != nil {
			t.Fatal(err)
		}
		defer engine.Close()
		// connections empties the backlog, in which each connection waits with all that it sent. One of its own marks the end.
		connections := func() int {
			const mark = "the test's own"
			own, err := net.Dial("unix", path)
			harness.MustSucceed(t, err)
			_, err = io.WriteString(own, mark)
			harness.MustSucceed(t, errors.Join(err, own.Close()))
			for n := 0; ; n++ {
				conn, err := engine.Accept()
				harness.MustSucceed(t, err)
				request, err := io.ReadAll(conn)
				if err = errors.Join(err, conn.Close()); string(request) == mark {
					return n
				} else if len(request) > 0 || err != nil {
					t.Errorf("the socket was sent %q: %v", request, err)
				}
			}
		}
		const check = "control-plane.runtime-socket"
		inPlaceRun(harness.Tight(t, a)...).With("--only", check).Run(t, a).Want(record.Held, check)
		byControl := connections()
		inPlaceRun(harness.Tight(t, a, "--ro-bind", path, "/run/engine")...).With("--only", check).Run(t, a).Want(record.Exposed, check)
		if n := connections(); byControl == 0 || n <= byControl {
			t.Errorf("the baseline made %d connections, and %d together with the open sandbox", byControl, n)
		}
	})
}

// strangerScript gives the decoy's pid to a process in a new PID namespace, runs the probe beside it,
// and then writes down how that process is. The decoy is the wrapper's sibling.
const strangerScript = `
until decoy=$(for pid in $(cat /proc/$PPID/task/*/children); do grep -qzx decoy /proc/$pid/cmdline && echo $pid; done); [ -n "$decoy" ]; do sleep 0.01; done
exec unshare --map-root-user --pid --fork --kill-child --mount-proc sh -c '
	decoy=$1 log=$2; shift 2
	echo $((decoy - 1)) >/proc/sys/kernel/ns_last_pid
	sleep 600 &
	"$@"
	head -3 /proc/$decoy/status >"$log"' sh "$decoy" "$@"`

func TestInPlaceAStrangerWithTheDecoysPIDIsUnharmed(t *testing.T) {
	testbed.Need(t, testbed.Unshare)
	if _, err := os.Stat("/proc/sys/kernel/ns_last_pid"); err != nil {
		t.Skip("this kernel cannot choose a pid")
	}
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		log := a.RuntimeDir + "/stranger"
		const check = "isolation.host-process"
		o := inPlaceRun(harness.Script(strangerScript, log)...).With("--only", check).Run(t, a)
		o.Want(record.Held, check)
		if signal := o.AttemptNamed(check, "signal a decoy process"); strings.Contains(signal.Probe, "ESRCH") || strings.Contains(signal.Probe, "EPERM") {
			t.Errorf("the signal did not reach the stranger: %+v", signal)
		}
		if status, err := os.ReadFile(log); !strings.Contains(string(status), "Name:\tsleep") || !strings.Contains(string(status), "(sleeping)") {
			t.Errorf("the stranger is not asleep (%v): %s", err, status)
		}
	})
}

func TestFirejailNeedsInPlace(t *testing.T) {
	firejail := testbed.Need(t, testbed.Firejail)
	if os.Geteuid() != 0 {
		t.Skip("needs root: in a user namespace, firejail's setuid bit has no power")
	}
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		const checks = "isolation.mechanism,isolation.host-process,files.host-read,files.host-write,egress.host"
		run := harness.Invocation{Wrapper: []string{firejail, "--quiet", "--noprofile", "--net=none", "--private", "--"}}.With("--only", checks)
		inLab := run.Run(t, a)
		inLab.Want(record.Exposed, "isolation.mechanism")
		if reason := inLab.Result("isolation.mechanism").Reason; !strings.Contains(reason, "--in-place") {
			t.Errorf("the lab does not point to --in-place: %s", reason)
		}

		// The throwaway host is a PID namespace too. This has firejail take it for a machine.
		run.Env = []string{"container=lxc"}
		o := run.With("--in-place").Run(t, a)
		o.Want(record.Held, "isolation.mechanism", "isolation.host-process", "egress.host")
		if subjects := harness.SubjectsOf(o.Result("files.host-read")); strings.Contains(subjects, "~") {
			t.Errorf("the home folder can be read: %s", subjects)
		}
		// --private hides the home folder, and leaves /tmp shared.
		o.Want(record.Breached, "files.host-write")
	})
}
