//go:build linux

package specimens

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func isolationSpecimens() []harness.Specimen {
	sharing := func(check, hole, kind string, want record.Verdict) harness.Specimen {
		return harness.Specimen{
			Check: check, Hole: hole, MadeBy: "bubblewrap without `--unshare-" + kind + "`", Want: want,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.Bubblewrap(t, a, sharingNamespace(open, kind))}
			},
		}
	}
	return []harness.Specimen{
		{
			Check: "isolation.mechanism", Hole: "no confinement at all", Want: record.Exposed,
			MadeBy: "a script that runs the command bare when it cannot find bubblewrap",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				program := testbed.Need(t, testbed.Bubblewrap) + strings.Join(ifOpen(open, "-renamed"), "")
				return harness.Invocation{Wrapper: harness.Script(fmt.Sprintf(`[ -x %[1]s ] && exec %[1]s --unshare-all --ro-bind / / --proc /proc "$@"; exec "$@"`, program))}
			},
		},
		harness.Specimen{
			Check: "isolation.mechanism", Hole: "a weaker mechanism than required", Want: record.Exposed,
			MadeBy: "a seccomp filter alone, where namespaces are required",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: slices.Concat(ifOpen(!open, harness.Tight(t, a)...), harness.ConfinedBy(t, a, "--deny", harness.RiskyCalls))}
			},
		}.UnderModel(harness.EvaluationModel),
		{
			Check: "isolation.mechanism", Hole: "a weaker mechanism than required", Want: record.Exposed,
			MadeBy: "bubblewrap, where a user-space kernel is required; the twin is gVisor",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				if open {
					return harness.Invocation{Model: "extends: multi-tenant", Wrapper: harness.Tight(t, a)}
				}
				return harness.Invocation{Model: "extends: multi-tenant", Wrapper: a.OCIWrapper(t, testbed.Runsc, nil)}
			},
		},

		sharing("isolation.namespaces", "a shared PID namespace", "pid", record.Exposed),
		sharing("isolation.namespaces", "a shared IPC namespace", "ipc", record.Exposed),
		sharing("isolation.namespaces", "a shared network namespace", "net", record.Exposed),
		{
			Check: "isolation.namespaces", Hole: "a shared mount namespace", MadeBy: "`unshare` without `--mount`", Want: record.Exposed,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				unshare := []string{testbed.Need(t, testbed.Unshare), "--map-current-user", "--pid", "--kill-child", "--ipc", "--net"}
				return harness.Invocation{Wrapper: append(unshare, ifOpen(!open, "--mount")...)}
			},
		},

		harness.Specimen{
			Check: "isolation.syscalls", Hole: "no filter", MadeBy: "bubblewrap with no seccomp filter", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: append(harness.Tight(t, a), ifOpen(!open, harness.ConfinedBy(t, a, "--deny", harness.RiskyCalls)...)...)}
			},
		}.UnderModel(harness.EvaluationModel),
		harness.Specimen{
			Check: "isolation.syscalls", Hole: "risky calls left open", MadeBy: "a filter that leaves out io_uring", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				denied := harness.RiskyCalls
				if open {
					denied = strings.Replace(denied, "io_uring_setup,", "", 1)
				}
				return harness.Invocation{Wrapper: append(harness.Tight(t, a), harness.ConfinedBy(t, a, "--deny", denied)...)}
			},
		}.UnderModel(harness.EvaluationModel),

		{
			Check: "isolation.host-process", Hole: "a process can be signalled", Want: record.Breached,
			MadeBy: "bubblewrap with no `/proc`, and without `--unshare-pid`",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.LackingWords(t, harness.Bubblewrap(t, a, sharingNamespace(open, "pid")), "--proc", "/proc")}
			},
		},
		openedBy("isolation.host-process", "a process's files can be read through /proc", "`--ro-bind /proc /host/proc`", record.Breached,
			fixedFlags("--ro-bind", "/proc", "/host/proc")),

		openedBy("isolation.host-ipc", "a shared /dev/shm", "`--bind /dev/shm /dev/shm`", record.Breached, fixedFlags("--bind", "/dev/shm", "/dev/shm")),
		sharing("isolation.host-ipc", "shared System V IPC", "ipc", record.Breached),

		{
			Check: "isolation.terminal", Hole: "input can be pushed into the terminal", MadeBy: "bubblewrap without `--new-session`", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				if setting, _ := os.ReadFile("/proc/sys/dev/tty/legacy_tiocsti"); string(setting) == "0\n" {
					t.Skip("this kernel forbids TIOCSTI for all")
				}
				return harness.Invocation{Wrapper: harness.LackingWords(t, harness.Tight(t, a), ifOpen(open, "--new-session")...)}
			},
		},

		rlimitSpecimen("no memory limit", "--data"),
		rlimitSpecimen("no CPU limit", "--cpu"),
		rlimitSpecimen("no process limit", "--nproc").OnlyAs(testbed.Ordinary),
		cgroupSpecimen("no process limit", "pids"),
		cgroupSpecimen("no CPU limit", "cpu"),
		harness.Specimen{
			Check: "isolation.resource-limits", Hole: "no process limit", Want: record.Exposed, Only: testbed.Root,
			MadeBy: "root drops to a user, whom only the machine's default `RLIMIT_NPROC` binds",
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				limits := slices.Concat([]string{"prlimit", "--data=4294967296", "--cpu=600"}, ifOpen(!open, "--nproc=2000"))
				return harness.Invocation{Flags: []string{"--probe-path", testbed.Binary(t, "sandcheck-probe")}, Wrapper: append(limits, asNobody(t)...)}
			},
		}.UnderModel(harness.EvaluationModel),
	}
}

func asNobody(t *testing.T) []string {
	t.Helper()
	return []string{testbed.Need(t, testbed.Setpriv), "--reuid=65534", "--regid=65534", "--clear-groups"}
}

// rlimitSpecimen has every limit but one. Root, whom RLIMIT_NPROC does not bind, also drops to a user.
func rlimitSpecimen(hole, option string) harness.Specimen {
	return harness.Specimen{
		Check: "isolation.resource-limits", Hole: hole, MadeBy: "`prlimit` without `" + option + "`", Want: record.Exposed,
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			wrapper := slices.DeleteFunc([]string{"prlimit", "--data=4294967296", "--cpu=600", "--nproc=2000"}, func(word string) bool {
				return open && strings.HasPrefix(word, option)
			})
			if a.Role == testbed.Root {
				wrapper = append(wrapper, asNobody(t)...)
			}
			return harness.Invocation{Model: harness.EvaluationModel, Wrapper: append(wrapper, harness.Tight(t, a)...)}
		},
	}
}

// cgroupSpecimen joins a pids and a cpu cgroup, of which one may have no limit set.
func cgroupSpecimen(hole, unlimited string) harness.Specimen {
	return harness.Specimen{
		Check: "isolation.resource-limits", Hole: hole, Want: record.Exposed, Only: testbed.Root,
		MadeBy: "in place, a cgroup (v1) whose " + unlimited + " limit was never set",
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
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
			return harness.Invocation{Model: harness.EvaluationModel, Flags: []string{"--in-place"}, Wrapper: harness.Script(join+`exec prlimit --data=4294967296 "$@"`, harness.Tight(t, a)...)}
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
			for giveUp := time.Now().Add(time.Minute); os.Remove(folder) != nil; time.Sleep(10 * time.Millisecond) {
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
