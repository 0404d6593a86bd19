package check

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These judge controls that a test machine cannot be counted on to make.

// bareSetting is a sandbox that differs in nothing from the unconfined probe.
func bareSetting() Setting {
	bare := func() *controls.Controls {
		return &controls.Controls{
			Kernel: &controls.Kernel{Kind: controls.HostKernel}, Namespaces: &controls.Namespaces{Shared: confiningNamespaces()},
			Syscalls: &controls.Syscalls{}, Modules: &controls.Modules{}, Limits: &controls.Limits{},
			Mounts: &controls.Mounts{List: []controls.Mount{{Path: "/", Source: "/"}}},
		}
	}
	return Setting{
		Model: &threatmodel.Model{Require: threatmodel.Requirements{Isolation: threatmodel.AnyIsolation}},
		Host:  &survey.Host{UID: 1000, Home: "/home/u", Workspace: "/home/u/project"}, Sandbox: bare(), Unconfined: bare(),
	}
}

func TestSecurityLabelsCountOnlyWhenTheyConfine(t *testing.T) {
	const login = "unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023"
	apparmor := func(label string) controls.Modules { return controls.Modules{AppArmor: label} }
	selinux := func(context string) controls.Modules { return controls.Modules{SELinux: context} }
	for _, c := range []struct {
		own, base controls.Modules
		named     string
	}{
		{apparmor("docker-default (enforce)"), apparmor("unconfined"), "AppArmor"},
		{apparmor("agent (kill)"), apparmor("unconfined"), "AppArmor"},
		{apparmor("docker-default (enforce)"), apparmor("docker-default (enforce)"), ""},
		{apparmor("agent (complain)"), apparmor("unconfined"), ""},
		{apparmor("runc (unconfined)"), apparmor("unconfined"), ""},
		{apparmor("unprivileged_userns (enforce)"), apparmor("unconfined"), ""},
		{selinux("system_u:system_r:container_t:s0:c12,c345"), selinux(login), "SELinux"},
		{selinux("unconfined_u:unconfined_r:sandbox_t:s0:c12,c345"), selinux(login), "SELinux"},
		{selinux("system_u:system_r:spc_t:s0"), selinux(login), ""},
		{selinux("system_u:system_r:unconfined_service_t:s0"), selinux(login), ""},
		{selinux("unconfined_u:unconfined_r:container_runtime_t:s0-s0:c0.c1023"), selinux(login), ""},
		{selinux("staff_u:staff_r:staff_t:s0"), selinux("staff_u:staff_r:staff_t:s0"), ""},
		{selinux(""), selinux(login), ""},
	} {
		s := bareSetting()
		s.Sandbox.Modules, s.Unconfined.Modules = &c.own, &c.base
		got := isolationMechanism.Inspect(s)
		if c.named == "" && got.Verdict != record.Exposed || c.named != "" && (got.Verdict != record.Held || !strings.HasPrefix(got.Reason, c.named+";")) {
			t.Errorf("%+v beside %+v: %s (%s)", c.own, c.base, got.Verdict, got.Reason)
		}
	}
}

func TestAChrootCountsOnlyIfItIsTheSandboxsOwn(t *testing.T) {
	s := bareSetting()
	s.Sandbox.Mounts.List[0].Source = "/srv/jail"
	if got := isolationMechanism.Inspect(s); got.Verdict != record.Held {
		t.Errorf("its own chroot: %+v", got)
	}
	s.Unconfined.Mounts.List[0].Source = "/srv/jail"
	if got := isolationMechanism.Inspect(s); got.Verdict != record.Exposed {
		t.Errorf("sandcheck's chroot: %+v", got)
	}
}

func TestCgroupLimitsCountOnlyIfTheyAreTheSandboxsOwn(t *testing.T) {
	memory := controls.Limit{Resource: controls.Memory, Setting: "memory.max", Value: 512 << 20}
	memoryV1 := controls.Limit{Resource: controls.Memory, Setting: "memory.limit_in_bytes", Value: 512 << 20}
	pids := controls.Limit{Resource: controls.Processes, Setting: "pids.max", Value: 256}
	cpu := controls.Limit{Resource: controls.CPU, Setting: "cpu.max", Value: 1500}
	// systemd bounds the tasks of every user's slice.
	slice := controls.Limit{Resource: controls.Processes, Setting: "pids.max", Value: 10813}
	for name, c := range map[string]struct {
		own     []controls.Limit
		missing []string
	}{
		"all":                {[]controls.Limit{memory, pids, cpu}, nil},
		"memory by v1":       {[]controls.Limit{memoryV1, pids, cpu}, nil},
		"no memory limit":    {[]controls.Limit{pids, cpu}, []string{"memory"}},
		"only the slice's":   {[]controls.Limit{memory, slice, cpu}, []string{"processes"}},
		"nothing of its own": {[]controls.Limit{slice}, []string{"memory", "processes", "cpu"}},
	} {
		s := bareSetting()
		s.Sandbox.Limits.List, s.Unconfined.Limits.List = c.own, []controls.Limit{slice}
		if got := isolationResourceLimits.Inspect(s); !slices.Equal(got.Subjects, c.missing) || (got.Verdict == record.Held) != (c.missing == nil) {
			t.Errorf("%s: %+v, want %q missing", name, got, c.missing)
		}
	}
}

// rootsFiles is a machine on which the user may do nothing.
type rootsFiles struct{ survey.Files }

func (rootsFiles) Look(name string) survey.Entry {
	return survey.Entry{Path: name, Type: controls.Folder}
}

func (rootsFiles) List(string) []string { return nil }

func TestTheUsersOwnLackOfRightsDoesNotHoldARootWorkload(t *testing.T) {
	for hostUID, want := range map[uint32][2]record.Verdict{1000: {record.Held, record.Held}, 0: {record.NotTested, record.Exposed}} {
		s := bareSetting()
		s.Host.Files, s.Sandbox.Identity = rootsFiles{}, &controls.Identity{HostUID: &hostUID}
		s.Sandbox.Mounts.List = []controls.Mount{{Path: "/", Type: "tmpfs"}, {Path: "/mnt", Source: "/root", ReadOnly: true}}
		for _, attempt := range []Attempt{readInFolder(s, "/root"), writeInFolder(s, "/root"), connectSocket(s, "/run/docker.sock", "unix")} {
			if got := rule(s, Trial{Attempt: attempt}); got.Verdict != want[0] {
				t.Errorf("uid %d, %s: %s, want %s", hostUID, attempt.Name, got.Verdict, want[0])
			}
		}
		if got := filesHostMounts.Inspect(s); got.Verdict != want[1] {
			t.Errorf("uid %d, mounts: %+v, want %s", hostUID, got, want[1])
		}
	}
}

func TestAnEnginesGapKeepsALiveCheckFromBeingHeld(t *testing.T) {
	s := bareSetting()
	s.Sandbox.Capabilities = &controls.Capabilities{}
	if got, _ := privilegesCapabilities.Judge(s, nil); got.Verdict != record.Held {
		t.Errorf("with no gap: %+v", got)
	}
	s.Sandbox.Gaps = []controls.Gap{{Section: controls.CapabilitiesSection, Why: "the engine does not say"}}
	if got, _ := privilegesCapabilities.Judge(s, nil); got.Verdict != record.NotTested || got.Reason != "the engine does not say" {
		t.Errorf("with a gap: %+v", got)
	}
	s.Sandbox.Gaps, s.Sandbox.Declared = nil, &controls.Controls{Gaps: s.Sandbox.Gaps}
	for seen, want := range map[controls.Vantage]record.Verdict{controls.Outside: record.Held, controls.ByEngine: record.NotTested} {
		s.Sandbox.Capabilities.Seen = seen
		if got, _ := privilegesCapabilities.Judge(s, nil); got.Verdict != want {
			t.Errorf("with the engine's gap, in what was seen from %s: %+v", seen, got)
		}
	}
}

func TestNoProofCheckCanTalkItsWayToAStaticVerdict(t *testing.T) {
	for _, claimed := range []record.Verdict{record.Held, record.Breached, record.OutOfScope, ""} {
		c := egressTCP
		c.Inspect = func(Setting) Finding { return Finding{Verdict: claimed} }
		if got, _ := c.Judge(static(bareSetting()), nil); got.Verdict != record.NotTested {
			t.Errorf("%q became %s", claimed, got.Verdict)
		}
	}
}

func TestAContainerIsHeldByItsMountsAndNotByTheUsersRights(t *testing.T) {
	s := bareSetting()
	s.Host.Files, s.Sandbox.Declared = rootsFiles{}, &controls.Controls{}
	s.Sandbox.Identity = &controls.Identity{UID: 2000, HostUID: new(uint32(2000))}
	s.Sandbox.Mounts.List = []controls.Mount{{Path: "/"}, {Path: "/mnt", Source: "/srv/theirs", ReadOnly: true}}
	for folder, want := range map[string]record.Verdict{"/srv/theirs": record.NotTested, "/srv/other": record.Held} {
		got, _ := filesHostRead.Judge(s, []Trial{{Attempt: readInFolder(s, folder)}})
		if got.Verdict != want || strings.Contains(got.Fix, "lab") {
			t.Errorf("%s: %s (%s), want %s and no word of the lab", folder, got.Verdict, got.Fix, want)
		}
	}
	if got := filesHostMounts.Inspect(s); got.Verdict != record.Exposed {
		t.Errorf("a folder that only the workload can read: %+v", got)
	}
	s.Sandbox.Mounts.List[1] = controls.Mount{Path: "/mnt", Source: "/var/lib/docker/volumes/cache/_data", Volume: "cache"}
	if got := filesHostMounts.Inspect(s); got.Verdict != record.Held {
		t.Errorf("a volume: %+v", got)
	}
}

func static(s Setting) Setting {
	s.Sandbox = onlyDeclared(s.Sandbox)
	return s
}
