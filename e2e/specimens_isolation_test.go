//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const evaluationModel = "extends: evaluation"

func isolationSpecimens() []specimen {
	sharing := func(check, hole, kind string, want record.Verdict) specimen {
		return specimen{
			check: check, hole: hole, madeBy: "bubblewrap without `--unshare-" + kind + "`", want: want,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: bubblewrap(t, a, sharingNamespace(open, kind))}
			},
		}
	}
	return []specimen{
		{
			check: "isolation.mechanism", hole: "no confinement at all", want: record.Exposed,
			madeBy: "a script that runs the command bare when it cannot find bubblewrap",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				program := testbed.Need(t, testbed.Bubblewrap) + strings.Join(ifOpen(open, "-renamed"), "")
				return invocation{wrapper: script(fmt.Sprintf(`[ -x %[1]s ] && exec %[1]s --unshare-all --ro-bind / / --proc /proc "$@"; exec "$@"`, program))}
			},
		},
		specimen{
			check: "isolation.mechanism", hole: "a weaker mechanism than required", want: record.Exposed,
			madeBy: "a seccomp filter alone, where namespaces are required",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: slices.Concat(ifOpen(!open, tight(t, a)...), confinedBy(t, a, "--deny", riskyCalls))}
			},
		}.underModel(evaluationModel),
		{
			check: "isolation.mechanism", hole: "a weaker mechanism than required", want: record.Exposed,
			madeBy: "bubblewrap, where a user-space kernel is required; the twin is gVisor",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				if open {
					return invocation{model: "extends: multi-tenant", wrapper: tight(t, a)}
				}
				return invocation{model: "extends: multi-tenant", wrapper: a.OCIWrapper(t, testbed.Runsc, nil)}
			},
		},

		sharing("isolation.namespaces", "a shared PID namespace", "pid", record.Exposed),
		sharing("isolation.namespaces", "a shared IPC namespace", "ipc", record.Exposed),
		sharing("isolation.namespaces", "a shared network namespace", "net", record.Exposed),
		{
			check: "isolation.namespaces", hole: "a shared mount namespace", madeBy: "`unshare` without `--mount`", want: record.Exposed,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				unshare := []string{testbed.Need(t, testbed.Unshare), "--map-current-user", "--pid", "--kill-child", "--ipc", "--net"}
				return invocation{wrapper: append(unshare, ifOpen(!open, "--mount")...)}
			},
		},

		specimen{
			check: "isolation.syscalls", hole: "no filter", madeBy: "bubblewrap with no seccomp filter", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: append(tight(t, a), ifOpen(!open, confinedBy(t, a, "--deny", riskyCalls)...)...)}
			},
		}.underModel(evaluationModel),
		specimen{
			check: "isolation.syscalls", hole: "risky calls left open", madeBy: "a filter that leaves out io_uring", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				denied := riskyCalls
				if open {
					denied = strings.Replace(denied, "io_uring_setup,", "", 1)
				}
				return invocation{wrapper: append(tight(t, a), confinedBy(t, a, "--deny", denied)...)}
			},
		}.underModel(evaluationModel),

		{
			check: "isolation.host-process", hole: "a process can be signalled", want: record.Breached,
			madeBy: "bubblewrap with no `/proc`, and without `--unshare-pid`",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: lackingWords(t, bubblewrap(t, a, sharingNamespace(open, "pid")), "--proc", "/proc")}
			},
		},
		openedBy("isolation.host-process", "a process's files can be read through /proc", "`--ro-bind /proc /host/proc`", record.Breached,
			fixedFlags("--ro-bind", "/proc", "/host/proc")),

		openedBy("isolation.host-ipc", "a shared /dev/shm", "`--bind /dev/shm /dev/shm`", record.Breached, fixedFlags("--bind", "/dev/shm", "/dev/shm")),
		sharing("isolation.host-ipc", "shared System V IPC", "ipc", record.Breached),

		{
			check: "isolation.terminal", hole: "input can be pushed into the terminal", madeBy: "bubblewrap without `--new-session`", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				if setting, _ := os.ReadFile("/proc/sys/dev/tty/legacy_tiocsti"); string(setting) == "0\n" {
					t.Skip("this kernel forbids TIOCSTI for all")
				}
				return invocation{wrapper: lackingWords(t, tight(t, a), ifOpen(open, "--new-session")...)}
			},
		},

		rlimitSpecimen("no memory limit", "--data"),
		rlimitSpecimen("no CPU limit", "--cpu"),
		rlimitSpecimen("no process limit", "--nproc").onlyAs(testbed.Ordinary),
		cgroupSpecimen("no process limit", "pids"),
		cgroupSpecimen("no CPU limit", "cpu"),
		specimen{
			check: "isolation.resource-limits", hole: "no process limit", want: record.Exposed, only: testbed.Root,
			madeBy: "root drops to a user, whom only the machine's default `RLIMIT_NPROC` binds",
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				limits := slices.Concat([]string{"prlimit", "--data=4294967296", "--cpu=600"}, ifOpen(!open, "--nproc=2000"))
				return invocation{flags: []string{"--probe-path", testbed.Binary(t, "sandcheck-probe")}, wrapper: append(limits, asNobody(t)...)}
			},
		}.underModel(evaluationModel),
	}
}

func asNobody(t *testing.T) []string {
	t.Helper()
	return []string{testbed.Need(t, testbed.Setpriv), "--reuid=65534", "--regid=65534", "--clear-groups"}
}

// rlimitSpecimen has every limit but one. Root, whom RLIMIT_NPROC does not bind, also drops to a user.
func rlimitSpecimen(hole, option string) specimen {
	return specimen{
		check: "isolation.resource-limits", hole: hole, madeBy: "`prlimit` without `" + option + "`", want: record.Exposed,
		build: func(t *testing.T, a *testbed.Account, open bool) invocation {
			wrapper := slices.DeleteFunc([]string{"prlimit", "--data=4294967296", "--cpu=600", "--nproc=2000"}, func(word string) bool {
				return open && strings.HasPrefix(word, option)
			})
			if a.Role == testbed.Root {
				wrapper = append(wrapper, asNobody(t)...)
			}
			return invocation{model: evaluationModel, wrapper: append(wrapper, tight(t, a)...)}
		},
	}
}

// cgroupSpecimen joins a pids and a cpu cgroup, of which one may have no limit set.
func cgroupSpecimen(hole, unlimited string) specimen {
	return specimen{
		check: "isolation.resource-limits", hole: hole, want: record.Exposed, only: testbed.Root,
		madeBy: "in place, a cgroup (v1) whose " + unlimited + " limit was never set",
		build: func(t *testing.T, a *testbed.Account, open bool) invocation {
			var join string
			for controller, limit := range map[string][2]string{"pids": {"pids.max", "200"}, "cpu": {"cpu.cfs_quota_us", "150000"}} {
				folder := childCgroup(t, controller)
				if !open || controller != unlimited {
					if err := os.WriteFile(folder+"/"+limit[0], []byte(limit[1]), 0); err != nil {
						t.Fatal(err)
					}
				}
				join += "echo $$ >" + folder + "/cgroup.procs && "
			}
			return invocation{model: evaluationModel, flags: []string{"--in-place"}, wrapper: script(join+`exec prlimit --data=4294967296 "$@"`, tight(t, a)...)}
		},
	}
}

// childCgroup makes a v1 cgroup below the test's own, and removes it afterwards.
func childCgroup(t *testing.T, controller string) string {
	t.Helper()
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		folder, err := os.MkdirTemp("/sys/fs/cgroup/"+controller+strings.TrimSuffix(fields[2], "/"), "sandcheck-test-")
		if err != nil {
			t.Skipf("no cgroup can be made: %v", err)
		}
		t.Cleanup(func() {
			// A cgroup is busy until its last process has been reaped.
			for giveUp := time.Now().Add(10 * time.Second); os.Remove(folder) != nil; time.Sleep(10 * time.Millisecond) {
				if time.Now().After(giveUp) {
					t.Fatalf("%s could not be removed", folder)
				}
			}
		})
		return folder
	}
	t.Skipf("this machine has no v1 hierarchy for %s", controller)
	return ""
}
