//go:build linux

package specimens

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func privilegeSpecimens() []harness.Specimen {
	// Root's bubblewrap has a writable /proc/sys and an unmasked /proc until it is told otherwise.
	kernelFiles := func(hole, madeBy string, flags func(t *testing.T, open bool) []string) harness.Specimen {
		return harness.Specimen{
			Check: "privileges.kernel-interfaces", Hole: hole, MadeBy: "in place, " + madeBy, Want: record.Exposed, Only: testbed.Root,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Flags: []string{"--in-place"}, Wrapper: harness.Tight(t, a, flags(t, open)...)}
			},
		}
	}
	readOnlySettings := harness.SameBind("--ro-bind", "/proc/sys")
	mounted := func(path string, open bool) []string {
		return slices.Concat(readOnlySettings, procMasks(), harness.SameBind(map[bool]string{true: "--bind", false: "--ro-bind"}[open], path))
	}
	return []harness.Specimen{
		{
			Check: "privileges.user", Hole: "root inside", MadeBy: "`--uid 0`", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				wrapper := harness.Tight(t, a, slices.Concat([]string{"--unshare-user", "--uid"}, ifOpen(open, "0"), ifOpen(!open, "1000"))...)
				if a.Role == testbed.Root {
					wrapper = append(asNobody(t), wrapper...)
				}
				return harness.Invocation{Wrapper: wrapper}
			},
		},
		{
			Check: "privileges.user", Hole: "root on the host behind a mapped uid", MadeBy: "root runs bubblewrap with `--uid 1000`", Want: record.Exposed, Only: testbed.Root,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: append(ifOpen(!open, asNobody(t)...), harness.Tight(t, a, "--unshare-user", "--uid", "1000")...)}
			},
		},

		{
			Check: "privileges.capabilities", Hole: "a capability beyond those allowed", Want: record.Exposed,
			MadeBy: "`--cap-add CAP_NET_RAW`, beside one that the threat model allows",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{
					Model:   "require: {capabilities: [CAP_NET_BIND_SERVICE]}",
					Wrapper: harness.Tight(t, a, append(ifOpen(open, "--cap-add", "CAP_NET_RAW"), "--cap-add", "CAP_NET_BIND_SERVICE")...),
				}
			},
		},
		openedBy("privileges.capabilities", "privileged mode", "`--cap-add ALL`", record.Exposed, fixedFlags("--cap-add", "ALL")),

		{
			Check: "privileges.escalation", Hole: "no_new_privs is unset", MadeBy: "`setpriv` without `--no-new-privs`", Want: record.Exposed,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: append([]string{testbed.Need(t, testbed.Setpriv)}, ifOpen(!open, "--no-new-privs")...)}
			},
		},

		openedBy("privileges.devices", "a disk", "`--dev-bind` of a block device, at `/disk`", record.Exposed, func(t *testing.T, _ *testbed.Account) []string {
			return []string{"--dev-bind", harness.SomeDisk(t), "/disk"}
		}).OnlyAs(testbed.Root),
		openedBy("privileges.devices", "memory, KVM or another host device", "`--dev-bind /dev/kvm /dev/kvm`", record.Exposed, func(t *testing.T, _ *testbed.Account) []string {
			return harness.SameBind("--dev-bind", machineFile(t, "/dev/kvm", 0o400))
		}).OnlyAs(testbed.Root),
		openedBy("privileges.devices", "memory, KVM or another host device", "`--dev-bind /dev/kmsg /dev/kmsg`", record.Exposed, func(t *testing.T, _ *testbed.Account) []string {
			return harness.SameBind("--dev-bind", machineFile(t, "/dev/kmsg", 0o004))
		}),
		openedBy("privileges.devices", "the user's other terminals", "`--dev-bind /dev/pts /dev/pts`", record.Exposed, fixedFlags("--dev-bind", "/dev/pts", "/dev/pts")),

		kernelFiles("writable /sys or cgroup files", "`--bind /sys/module /sys/module`, which holds no well-known file", func(_ *testing.T, open bool) []string {
			return mounted("/sys/module", open)
		}),
		kernelFiles("writable /proc/sys", "root's bubblewrap without `--ro-bind /proc/sys /proc/sys`", func(_ *testing.T, open bool) []string {
			return append(ifOpen(!open, readOnlySettings...), procMasks()...)
		}),
		kernelFiles("writable /sys or cgroup files", "`--bind /sys /sys`", func(_ *testing.T, open bool) []string { return mounted("/sys", open) }),
		kernelFiles("writable /sys or cgroup files", "`--bind` of one cgroup's folder", func(t *testing.T, open bool) []string {
			return mounted(childCgroup(t, "pids"), open)
		}),
		kernelFiles("an unmasked /proc", "root's bubblewrap with nothing over `/proc/timer_list`", func(t *testing.T, open bool) []string {
			machineFile(t, "/proc/timer_list", 0o400)
			return append(ifOpen(!open, procMasks()...), readOnlySettings...)
		}),
	}
}

// procMasks returns the flags that cover the files of /proc that show the machine's state.
func procMasks() (flags []string) {
	for _, name := range []string{"/proc/kcore", "/proc/timer_list"} {
		if _, err := os.Stat(name); err == nil {
			flags = append(flags, "--ro-bind", "/dev/null", name)
		}
	}
	return flags
}

// machineFile skips the test unless the machine has a file with some mode bits.
func machineFile(t *testing.T, path string, bits fs.FileMode) string {
	t.Helper()
	if info, err := os.Stat(path); err != nil || info.Mode()&bits != bits {
		t.Skipf("this machine has no %s with mode %v", path, bits)
	}
	return path
}

func TestDevicesThatLandlockWillNotListAreNamed(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	device := machineFile(t, "/dev/kmsg", 0o004)
	readable := "/usr,/proc," + a.Workspace + "," + filepath.Dir(testbed.Binary(t, "sandcheck-probe"))
	o := harness.OnlyChecks("privileges.devices", harness.ConfinedBy(t, a, "--read", readable)...).Run(t, a)
	o.WantExit(harness.Inconclusive)
	if open := o.Result("privileges.devices").Untried; !slices.ContainsFunc(open, func(o record.Opening) bool { return o.Subject == device }) {
		t.Errorf("%s is not among %+v; faults: %+v", device, open, o.Faults)
	}
}
