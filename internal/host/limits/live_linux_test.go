package limits

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a shell under a wrapper as an ordinary user, and returns once the wrapper has done its work.
func start(t *testing.T, wrapper ...string) int {
	t.Helper()
	arguments := slices.Concat(wrapper, []string{"sh", "-c", "echo; read line"})
	cmd := exec.Command(arguments[0], arguments[1:]...)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4100, Gid: 4100}}
	}
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		input.Close()
		_ = cmd.Wait()
	})
	_, err = output.Read(make([]byte, 1))
	must(t, err)
	return cmd.Process.Pid
}

func wantLimits(t *testing.T, pid int, want ...string) {
	t.Helper()
	limits, err := Of(pid)
	must(t, err)
	for _, limit := range want {
		if !strings.Contains(summary(limits)+";", limit+";") {
			t.Errorf("%q lacks %q", summary(limits), limit)
		}
	}
}

func TestLiveRlimits(t *testing.T) {
	pid := start(t, testbed.Need(t, testbed.Prlimit), "--as=1073741824", "--data=100000000:200000000", "--nproc=3000", "--cpu=50:60")
	wantLimits(t, pid, "RLIMIT_AS=1073741824", "RLIMIT_DATA=200000000", "RLIMIT_NPROC=3000", "RLIMIT_CPU=60")
}

// childCgroup makes a cgroup with the given files below the test's own, and returns an empty one below that.
func childCgroup(t *testing.T, controller string, v1, v2 files) string {
	t.Helper()
	machine := os.DirFS("/")
	membership, err := readText(machine, "proc/self/cgroup")
	must(t, err)
	mounts, err := visibleMounts(machine)
	must(t, err)
	group, _ := cgroupOf(membership, controller)
	folders := group.folders(mounts, controller)
	if folders == nil {
		t.Skipf("needs a mounted %s hierarchy", controller)
	}
	outer, err := os.MkdirTemp("/"+folders[0], "sandcheck-test-")
	if err != nil {
		t.Skipf("needs a cgroup of its own: %v", err)
	}
	t.Cleanup(func() { must(t, os.Remove(outer)) })
	settings := v1
	if group.unified {
		settings = v2
	}
	for name, value := range settings {
		if _, err := os.Stat(outer + "/" + name); err != nil {
			t.Skipf("needs the %s controller in child cgroups", controller)
		}
		must(t, os.WriteFile(outer+"/"+name, []byte(value), 0))
	}
	inner := outer + "/inner"
	must(t, os.Mkdir(inner, 0o755))
	t.Cleanup(func() { must(t, os.Remove(inner)) })
	return inner
}

func TestLiveCgroups(t *testing.T) {
	for _, c := range []struct {
		controller, want string
		v1, v2           files
	}{
		{"pids", "pids.max=17", files{"pids.max": "17"}, files{"pids.max": "17"}},
		{"cpu", "=250", files{"cpu.cfs_quota_us": "25000"}, files{"cpu.max": "25000 100000"}},
	} {
		t.Run(c.controller, func(t *testing.T) {
			cgroup := childCgroup(t, c.controller, c.v1, c.v2)
			pid := start(t)
			must(t, os.WriteFile(cgroup+"/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
			wantLimits(t, pid, c.want)
		})
	}
}

func TestAProcessThatIsGone(t *testing.T) {
	cmd := exec.Command("true")
	must(t, cmd.Run())
	if limits, err := Of(cmd.Process.Pid); err == nil {
		t.Errorf("got %+v", limits)
	}
}

func BenchmarkOf(b *testing.B) {
	for b.Loop() {
		_, err := Of(os.Getpid())
		must(b, err)
	}
}
