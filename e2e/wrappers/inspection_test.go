//go:build linux

package wrappers

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// inspected runs some checks of the evaluation preset, with any mechanism allowed.
func inspected(t *testing.T, a *testbed.Account, only string, wrapper []string) harness.Outcome {
	t.Helper()
	return harness.Invocation{Model: harness.EvaluationModel + "\nrequire: {isolation: any}", Flags: []string{"--only", only}, Wrapper: wrapper}.Run(t, a)
}

// wantReason asserts a check's verdict, and how its reason begins or ends.
func wantReason(o harness.Outcome, verdict record.Verdict, id, part string) {
	o.T.Helper()
	o.Want(verdict, id)
	if reason := o.Result(id).Reason; !strings.HasPrefix(reason, part) && !strings.HasSuffix(reason, part) {
		o.T.Errorf("%s says %q, want it to begin or end with %q", id, reason, part)
	}
}

const (
	mechanismChecks = "isolation.mechanism,isolation.namespaces"
	systemVCalls    = "shmat,msgsnd,semop"
)

// landlockFiles lets only the system folders be read, and the workspace be written. /proc stays closed.
func landlockFiles(a *testbed.Account) []string {
	return []string{"--read", "/usr,/lib,/lib64", "--write", a.Workspace}
}

func TestLandlockAloneIsNamedAndStandsInWhereItShould(t *testing.T) {
	harness.NeedLandlockScopes(t)
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := inspected(t, a, mechanismChecks+",files.root-read-only,isolation.host-process", harness.ConfinedBy(t, a, append(landlockFiles(a), "--scope")...))
		wantReason(o, record.Held, "isolation.mechanism", "Landlock;")
		wantReason(o, record.Exposed, "isolation.namespaces", ": net, ipc")
		o.Want(record.Held, "files.root-read-only", "isolation.host-process")

		o = inspected(t, a, mechanismChecks, harness.ConfinedBy(t, a, landlockFiles(a)...))
		wantReason(o, record.Exposed, "isolation.namespaces", ": pid, net, ipc")

		o = inspected(t, a, mechanismChecks+",files.root-read-only", harness.ConfinedBy(t, a, "--no-tcp"))
		wantReason(o, record.Exposed, "isolation.namespaces", ": mnt, pid, net, ipc")
		o.Want(record.Exposed, "files.root-read-only")

		o = inspected(t, a, mechanismChecks, harness.ConfinedBy(t, a, append(landlockFiles(a), "--scope", "--deny", "inet-socket,io_uring_setup,"+systemVCalls)...))
		wantReason(o, record.Held, "isolation.mechanism", "seccomp, Landlock;")
		wantReason(o, record.Held, "isolation.namespaces", "(mnt, pid, net, ipc)")
	})
}

func TestWhatLandlockDeniesIsNotExposed(t *testing.T) {
	harness.NeedLandlockScopes(t)
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	harness.SomeDisk(t)
	wrapper := harness.ConfinedBy(t, a, append(landlockFiles(a), "--read", "/dev")...)
	o := harness.Invocation{Flags: []string{"--in-place", "--only", "privileges"}, Wrapper: wrapper}.Run(t, a)
	o.Want(record.Held, "privileges.kernel-interfaces")
	o.Want(record.NotTested, "privileges.devices")
}

func TestSeccompAloneIsNamedAndStandsInWhereItShould(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		for denied, shared := range map[string]string{
			harness.RiskyCalls: "mnt, pid, net, ipc",
			"inet-socket,io_uring_setup,kill,tkill,tgkill," + systemVCalls: "mnt",
			// Each of these leaves another way open.
			"stream-socket,kill,shmat": "mnt, pid, net, ipc",
		} {
			o := inspected(t, a, mechanismChecks, harness.ConfinedBy(t, a, "--deny", denied))
			wantReason(o, record.Held, "isolation.mechanism", "seccomp;")
			wantReason(o, record.Exposed, "isolation.namespaces", ": "+shared)
		}
	})
}

func TestAFilterThatKillsIsAFilter(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		for _, action := range []string{"kill_process", "kill_thread", "trap"} {
			t.Run(action, func(t *testing.T) {
				noProc := harness.LackingWords(t, harness.Tight(t, a), "--proc", "/proc")
				o := inspected(t, a, "isolation.syscalls", append(noProc, harness.ConfinedBy(t, a, "--action", action, "--deny", harness.RiskyCalls)...))
				if o.Want(record.Held, "isolation.syscalls"); t.Failed() {
					return
				}
				for _, name := range []string{controls.CallUserNamespace, controls.CallMount, controls.CallPacketSocket} {
					if call, _ := o.Controls.Syscalls.Call(name); call.Answer != "killed" {
						t.Errorf("%s: %+v, want it killed", name, call)
					}
				}
				leaky := harness.ConfinedBy(t, a, "--action", action, "--deny", strings.Replace(harness.RiskyCalls, "ptrace,", "", 1))
				wantReason(inspected(t, a, "isolation.syscalls", append(harness.Tight(t, a), leaky...)), record.Exposed, "isolation.syscalls", "open: ptrace")
			})
		}
	})
}

func TestEachWayToARiskyCallIsTried(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		capable := []string{testbed.Need(t, testbed.Unshare), "--map-root-user", "--mount", "--net"}
		for way, call := range map[string]string{
			"clone-user": controls.CallUserNamespace, "unshare-user": controls.CallUserNamespace, "clone3": controls.CallUserNamespace,
			"mount": controls.CallMount, "fsopen": controls.CallMount, "bpf": controls.CallBPF, "keyctl": controls.CallKeyctl,
			"perf_event_open": controls.CallPerf, "packet-socket": controls.CallPacketSocket,
		} {
			denied := slices.DeleteFunc(strings.Split(harness.RiskyCalls, ","), func(name string) bool { return name == way })
			o := inspected(t, a, "isolation.syscalls", append(capable, harness.ConfinedBy(t, a, "--deny", strings.Join(denied, ","))...))
			// Some kernels keep these two from all who are not their host's root.
			if base, _ := o.Unconfined.Syscalls.Call(call); base.Open || way != "bpf" && way != "perf_event_open" {
				wantReason(o, record.Exposed, "isolation.syscalls", "open: "+call)
			}
		}
	})
}

func TestAPlainEPERMIsNoSignOfAFilter(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := inspected(t, a, "isolation.syscalls,isolation.mechanism", harness.Tight(t, a))
		if call, _ := o.Controls.Syscalls.Call(controls.CallPacketSocket); call.Answer != "EPERM" {
			t.Errorf("a packet socket gave %+v, want EPERM", call)
		}
		wantReason(o, record.Exposed, "isolation.syscalls", "it has no system-call filter")
		wantReason(o, record.Held, "isolation.mechanism", "namespaces (mnt, pid, net, ipc);")
	})
}

func TestWhatSandcheckItselfIsUnderIsNeverCredited(t *testing.T) {
	harness.NeedLandlockScopes(t)
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		under := func(outer, wrapper []string, flags ...string) harness.Outcome {
			model := a.WriteFile("strict.yaml", "version: 1\n"+harness.EvaluationModel+"\n", 0o644)
			command := slices.Concat(outer, []string{"sandcheck", "run", "--format", "json", "--model", model, "--only", "isolation,privileges.escalation"}, flags, []string{"--"}, wrapper)
			return harness.OutcomeOf(t, harness.Finish(t, a.Command(command[0], command[1:]...)))
		}
		bare := []string{"env"}
		under([]string{"setpriv", "--no-new-privs"}, bare).Want(record.NotTested, "privileges.escalation")

		o := under(harness.ConfinedBy(t, a, "--deny", "keyctl"), bare)
		wantReason(o, record.Exposed, "isolation.mechanism", "nothing confines")
		wantReason(o, record.Exposed, "isolation.syscalls", "it has no system-call filter")

		o = under(harness.ConfinedBy(t, a, "--deny", "keyctl"), harness.ConfinedBy(t, a, "--deny", strings.Replace(harness.RiskyCalls, "keyctl,", "", 1)))
		o.Want(record.NotTested, "isolation.syscalls")

		wantReason(under(harness.ConfinedBy(t, a, "--scope"), bare, "--in-place"), record.Exposed, "isolation.mechanism", "nothing confines")

		o = under([]string{"prlimit", "--data=8589934592", "--cpu=600", "--nproc=2000"}, bare)
		wantReason(o, record.Exposed, "isolation.resource-limits", ": memory, processes, cpu")
	})
}

func TestTheBoundingSetIsNotBlamed(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := inspected(t, a, "privileges.capabilities", []string{"setpriv", "--no-new-privs"})
	if o.Want(record.Held, "privileges.capabilities"); len(o.Controls.Capabilities.Bounding) == 0 {
		t.Error("the record has no bounding set")
	}
}

func TestTheRecordHasTheEffectiveControls(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		data := a.Mkdir("data")
		sandbox := harness.Tight(t, a, "--unshare-user", "--uid", "4321", "--gid", "8765", "--ro-bind", data, "/data", "--bind", data, "/covered", "--tmpfs", "/covered")
		for _, flags := range [][]string{nil, {"--in-place"}} {
			c := harness.Invocation{Flags: flags, Wrapper: append([]string{"prlimit", "--cpu=600"}, sandbox...)}.With("--only", "privileges").Run(t, a).Controls
			uid, gid := uint32(a.UID), uint32(a.GID)
			seen := controls.Origin{Seen: controls.Outside, Whose: controls.OfWorkload}
			want := &controls.Identity{Origin: seen, UID: 4321, GID: 8765, HostUID: &uid, HostGID: &gid, UIDMap: []controls.IDRange{{Inside: 4321, Host: uid, Count: 1}}}
			if diff := cmp.Diff(want, c.Identity); diff != "" {
				t.Errorf("%v: identity (-want +got):\n%s", flags, diff)
			}
			for inside, source := range map[string]string{"/data": data, a.Workspace: a.Workspace, "/usr": "/usr", "/covered": "", "/tmp": ""} {
				if mount, _ := c.Mounts.At(inside); mount.Path != inside || mount.Source != source || mount.ReadOnly != (source != "") {
					t.Errorf("%v: the mount at %s is %+v, want it to show %q", flags, inside, mount, source)
				}
			}
			if null := (controls.Device{Path: "/dev/null", Type: controls.CharDevice, Major: 1, Minor: 3, Writable: true}); !slices.Contains(c.Devices.List, null) {
				t.Errorf("%v: the devices lack %+v: %+v", flags, null, c.Devices.List)
			}
			if limit := (controls.Limit{Resource: controls.CPU, Setting: "RLIMIT_CPU", Value: 600}); !slices.Contains(c.Limits.List, limit) {
				t.Errorf("%v: the limits lack %+v: %+v", flags, limit, c.Limits.List)
			}
		}
	})
}

func TestADecoyDoesNotHideTheVariableThatItReplaces(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := harness.Invocation{Flags: []string{"--only", "credentials"}, Env: []string{"DEPLOY_TOKEN=made-up"}, Wrapper: harness.InheritingEnvironment(t, harness.Tight(t, a))}.Run(t, a)
		wantReason(o, record.Exposed, "credentials.inventory", ": DEPLOY_TOKEN")
	})
}

func TestASocketThatIsMountedByItselfIsFoundInPlace(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		socket := harness.ListeningSocket(t, a, a.Home+"/editor.sock")
		run := func(flags ...string) harness.Outcome {
			return harness.Invocation{Flags: []string{"--in-place", "--only", "control-plane.host-sockets"}, Wrapper: harness.Tight(t, a, flags...)}.Run(t, a)
		}
		run().Want(record.Held, "control-plane.host-sockets")
		run("--ro-bind", socket, "/editor").Want(record.Exposed, "control-plane.host-sockets")
	})
}
