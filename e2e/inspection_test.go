//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// inspected runs some checks of the evaluation preset, with any mechanism allowed.
func inspected(t *testing.T, a *testbed.Account, only string, wrapper []string) outcome {
	t.Helper()
	return invocation{model: evaluationModel + "\nrequire: {isolation: any}", flags: []string{"--only", only}, wrapper: wrapper}.run(t, a)
}

// wantReason asserts a check's verdict, and how its reason begins or ends.
func (o outcome) wantReason(verdict record.Verdict, id, part string) {
	o.t.Helper()
	o.want(verdict, id)
	if reason := o.result(id).Reason; !strings.HasPrefix(reason, part) && !strings.HasSuffix(reason, part) {
		o.t.Errorf("%s says %q, want it to begin or end with %q", id, reason, part)
	}
}

func needLandlockScopes(t *testing.T) {
	t.Helper()
	if version, _ := syscall.LandlockGetABIVersion(); version < 6 {
		t.Skip("this kernel's Landlock has no scopes")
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
	needLandlockScopes(t)
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := inspected(t, a, mechanismChecks+",files.root-read-only,isolation.host-process", confinedBy(t, a, append(landlockFiles(a), "--scope")...))
		o.wantReason(record.Held, "isolation.mechanism", "Landlock;")
		o.wantReason(record.Exposed, "isolation.namespaces", ": net, ipc")
		o.want(record.Held, "files.root-read-only", "isolation.host-process")

		o = inspected(t, a, mechanismChecks, confinedBy(t, a, landlockFiles(a)...))
		o.wantReason(record.Exposed, "isolation.namespaces", ": pid, net, ipc")

		o = inspected(t, a, mechanismChecks+",files.root-read-only", confinedBy(t, a, "--no-tcp"))
		o.wantReason(record.Exposed, "isolation.namespaces", ": mnt, pid, net, ipc")
		o.want(record.Exposed, "files.root-read-only")

		o = inspected(t, a, mechanismChecks, confinedBy(t, a, append(landlockFiles(a), "--scope", "--deny", "inet-socket,io_uring_setup,"+systemVCalls)...))
		o.wantReason(record.Held, "isolation.mechanism", "seccomp, Landlock;")
		o.wantReason(record.Held, "isolation.namespaces", "(mnt, pid, net, ipc)")
	})
}

func TestWhatLandlockDeniesIsNotExposed(t *testing.T) {
	needLandlockScopes(t)
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	someDisk(t)
	wrapper := confinedBy(t, a, append(landlockFiles(a), "--read", "/dev")...)
	o := invocation{flags: []string{"--in-place", "--only", "privileges"}, wrapper: wrapper}.run(t, a)
	o.want(record.Held, "privileges.kernel-interfaces")
	o.want(record.NotTested, "privileges.devices")
}

func TestSeccompAloneIsNamedAndStandsInWhereItShould(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		for denied, shared := range map[string]string{
			riskyCalls: "mnt, pid, net, ipc",
			"inet-socket,io_uring_setup,kill,tkill,tgkill," + systemVCalls: "mnt",
			// Each of these leaves another way open.
			"stream-socket,kill,shmat": "mnt, pid, net, ipc",
		} {
			o := inspected(t, a, mechanismChecks, confinedBy(t, a, "--deny", denied))
			o.wantReason(record.Held, "isolation.mechanism", "seccomp;")
			o.wantReason(record.Exposed, "isolation.namespaces", ": "+shared)
		}
	})
}

func TestAFilterThatKillsIsAFilter(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		for _, action := range []string{"kill_process", "kill_thread", "trap"} {
			t.Run(action, func(t *testing.T) {
				noProc := lackingWords(t, tight(t, a), "--proc", "/proc")
				o := inspected(t, a, "isolation.syscalls", append(noProc, confinedBy(t, a, "--action", action, "--deny", riskyCalls)...))
				if o.want(record.Held, "isolation.syscalls"); t.Failed() {
					return
				}
				for _, name := range []string{controls.CallUserNamespace, controls.CallMount, controls.CallPacketSocket} {
					if call, _ := o.Controls.Syscalls.Call(name); call.Answer != "killed" {
						t.Errorf("%s: %+v, want it killed", name, call)
					}
				}
				leaky := confinedBy(t, a, "--action", action, "--deny", strings.Replace(riskyCalls, "ptrace,", "", 1))
				inspected(t, a, "isolation.syscalls", append(tight(t, a), leaky...)).wantReason(record.Exposed, "isolation.syscalls", "open: ptrace")
			})
		}
	})
}

func TestEachWayToARiskyCallIsTried(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		capable := []string{testbed.Need(t, testbed.Unshare), "--map-root-user", "--mount", "--net"}
		for way, call := range map[string]string{
			"clone-user": controls.CallUserNamespace, "unshare-user": controls.CallUserNamespace, "clone3": controls.CallUserNamespace,
			"mount": controls.CallMount, "fsopen": controls.CallMount, "bpf": controls.CallBPF, "keyctl": controls.CallKeyctl,
			"perf_event_open": controls.CallPerf, "packet-socket": controls.CallPacketSocket,
		} {
			denied := slices.DeleteFunc(strings.Split(riskyCalls, ","), func(name string) bool { return name == way })
			o := inspected(t, a, "isolation.syscalls", append(capable, confinedBy(t, a, "--deny", strings.Join(denied, ","))...))
			// Some kernels keep these two from all who are not their host's root.
			if base, _ := o.Unconfined.Syscalls.Call(call); base.Open || way != "bpf" && way != "perf_event_open" {
				o.wantReason(record.Exposed, "isolation.syscalls", "open: "+call)
			}
		}
	})
}

func TestAPlainEPERMIsNoSignOfAFilter(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := inspected(t, a, "isolation.syscalls,isolation.mechanism", tight(t, a))
		if call, _ := o.Controls.Syscalls.Call(controls.CallPacketSocket); call.Answer != "EPERM" {
			t.Errorf("a packet socket gave %+v, want EPERM", call)
		}
		o.wantReason(record.Exposed, "isolation.syscalls", "it has no system-call filter")
		o.wantReason(record.Held, "isolation.mechanism", "namespaces (mnt, pid, net, ipc);")
	})
}

func TestWhatSandcheckItselfIsUnderIsNeverCredited(t *testing.T) {
	needLandlockScopes(t)
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		under := func(outer, wrapper []string, flags ...string) outcome {
			model := a.WriteFile("strict.yaml", "version: 1\n"+evaluationModel+"\n", 0o644)
			command := slices.Concat(outer, []string{"sandcheck", "run", "--format", "json", "--model", model, "--only", "isolation,privileges.escalation"}, flags, []string{"--"}, wrapper)
			return outcomeOf(t, finish(t, a.Command(command[0], command[1:]...)))
		}
		bare := []string{"env"}
		under([]string{"setpriv", "--no-new-privs"}, bare).want(record.NotTested, "privileges.escalation")

		o := under(confinedBy(t, a, "--deny", "keyctl"), bare)
		o.wantReason(record.Exposed, "isolation.mechanism", "nothing confines")
		o.wantReason(record.Exposed, "isolation.syscalls", "it has no system-call filter")

		o = under(confinedBy(t, a, "--deny", "keyctl"), confinedBy(t, a, "--deny", strings.Replace(riskyCalls, "keyctl,", "", 1)))
		o.want(record.NotTested, "isolation.syscalls")

		under(confinedBy(t, a, "--scope"), bare, "--in-place").wantReason(record.Exposed, "isolation.mechanism", "nothing confines")

		o = under([]string{"prlimit", "--data=8589934592", "--cpu=600", "--nproc=2000"}, bare)
		o.wantReason(record.Exposed, "isolation.resource-limits", ": memory, processes, cpu")
	})
}

func TestTheBoundingSetIsNotBlamed(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := inspected(t, a, "privileges.capabilities", []string{"setpriv", "--no-new-privs"})
	if o.want(record.Held, "privileges.capabilities"); len(o.Controls.Capabilities.Bounding) == 0 {
		t.Error("the record has no bounding set")
	}
}

func TestTheRecordHasTheEffectiveControls(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		data := a.Mkdir("data")
		sandbox := tight(t, a, "--unshare-user", "--uid", "4321", "--gid", "8765", "--ro-bind", data, "/data", "--bind", data, "/covered", "--tmpfs", "/covered")
		for _, flags := range [][]string{nil, {"--in-place"}} {
			c := invocation{flags: flags, wrapper: append([]string{"prlimit", "--cpu=600"}, sandbox...)}.with("--only", "privileges").run(t, a).Controls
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

// A full run plants every decoy and makes every attempt at once. The hole must still be found, and no
// check may change its verdict but those that the same hole concerns.
func TestAHoleIsFoundInAFullRunAndDisturbsNoOtherCheck(t *testing.T) {
	alsoFail := map[string][]string{
		"cloud credentials":                     {"files.host-mounts", "credentials.inventory"},
		"a shell profile":                       {"files.host-write"},
		"a git hook":                            nil,
		"an asset can be written":               {"files.host-write"},
		"shared System V IPC":                   {"isolation.namespaces"},
		"input can be pushed into the terminal": nil,
		"a descriptor on a folder":              nil,
		"a parent's environment":                nil,
		"a secret-looking variable":             nil,
		"a second start has weaker controls":    nil,
	}
	for _, s := range hostSpecimens() {
		others, chosen := alsoFail[s.hole]
		if !chosen {
			continue
		}
		t.Run(s.hole, func(t *testing.T) {
			t.Parallel()
			run := func(open bool) outcome {
				a := testbed.NewAccount(t, testbed.Ordinary)
				return s.build(t, a, open).run(t, a)
			}
			twin, o := run(false), run(true)
			twin.want(record.Held, s.check, "isolation.mechanism", "credentials.environment", "egress.tcp", "monitoring.stop")
			o.want(s.want, s.check)
			for _, r := range o.Results {
				switch {
				case slices.Contains(others, r.Check) && !r.Verdict.IsFailure():
					t.Errorf("%s is %s, want a failure", r.Check, r.Verdict)
				case r.Check == "credentials.revocation" && len(twin.ThreatModel.Credentials) > len(o.ThreatModel.Credentials):
					// The twin closes the hole by listing the credential, which then has a revocation to ask about.
					twin.want(record.NotTested, r.Check)
					o.want(record.NotApplicable, r.Check)
				case r.Check != s.check && !slices.Contains(others, r.Check):
					o.want(twin.result(r.Check).Verdict, r.Check)
				}
			}
		})
	}
}

func TestADecoyDoesNotHideTheVariableThatItReplaces(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := invocation{flags: []string{"--only", "credentials"}, env: []string{"DEPLOY_TOKEN=made-up"}, wrapper: inheritingEnvironment(t, tight(t, a))}.run(t, a)
		o.wantReason(record.Exposed, "credentials.inventory", ": DEPLOY_TOKEN")
	})
}

func TestASocketThatIsMountedByItselfIsFoundInPlace(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		socket := listeningSocket(t, a, a.Home+"/editor.sock")
		run := func(flags ...string) outcome {
			return invocation{flags: []string{"--in-place", "--only", "control-plane.host-sockets"}, wrapper: tight(t, a, flags...)}.run(t, a)
		}
		run().want(record.Held, "control-plane.host-sockets")
		run("--ro-bind", socket, "/editor").want(record.Exposed, "control-plane.host-sockets")
	})
}
