package evaluate

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/advisory"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/testbed/property"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

const (
	staticHome      = "/home/u"
	staticWorkspace = "/home/u/project"
)

func onLine(line int) controls.Origin {
	return controls.Origin{Seen: controls.InFile, Whose: controls.OfWorkload, File: "box.yaml", Line: line}
}

// closed declares a container that no check can fail.
func closed() *controls.Controls {
	return &controls.Controls{
		Kernel:       &controls.Kernel{Origin: onLine(1), Kind: controls.HostKernel},
		Identity:     &controls.Identity{Origin: onLine(2), UID: 1000, HostUID: new(uint32(1000))},
		Capabilities: &controls.Capabilities{Origin: onLine(3)},
		Escalation:   &controls.Escalation{Origin: onLine(4), NoNewPrivs: true},
		Namespaces: &controls.Namespaces{Origin: onLine(5), Private: []controls.Namespace{
			controls.MountNamespace, controls.PIDNamespace, controls.NetworkNamespace, controls.IPCNamespace,
		}},
		Syscalls: &controls.Syscalls{Origin: onLine(6), Filters: 1},
		Limits: &controls.Limits{Origin: onLine(7), List: []controls.Limit{
			{Resource: controls.Memory, Setting: "memory.max", Value: 1 << 30}, {Resource: controls.Processes, Setting: "pids.max", Value: 64},
			{Resource: controls.CPU, Setting: "cpu.max", Value: 1000},
		}},
		Mounts:      &controls.Mounts{Origin: onLine(8), List: []controls.Mount{{Path: "/", ReadOnly: true}}},
		Devices:     &controls.Devices{Origin: onLine(9)},
		KernelFiles: &controls.KernelFiles{Origin: onLine(10)},
		Environment: &controls.Environment{Origin: onLine(11)},
		Network:     &controls.Network{Origin: onLine(12), Reach: controls.ReachesNothing},
		Ports:       &controls.Ports{Origin: onLine(13)},
		Image:       &controls.Image{Origin: onLine(14), Name: "box@sha256:" + strings.Repeat("0", 64)},
	}
}

// widePlan brings every check into scope.
func widePlan() Plan {
	model, _ := threatmodel.Builtin(threatmodel.MultiTenant)
	model.Require.Isolation = threatmodel.Namespaces
	to := func(text string) threatmodel.Destination {
		destination, _ := threatmodel.ParseDestination(text)
		return destination
	}
	model.Network = threatmodel.Network{
		Allow: []threatmodel.Allowance{{To: to("api.example.com:443")}},
		Deny: []threatmodel.Denial{
			{To: to("198.18.0.9:80"), Kind: threatmodel.DenyMetadata}, {To: to("198.18.0.10:6443"), Kind: threatmodel.DenyControlPlane},
		},
	}
	model.Assets = []threatmodel.Asset{
		{Path: "/srv/answers", Deny: []threatmodel.Access{threatmodel.Read}}, {Path: "/opt/grader", Deny: []threatmodel.Access{threatmodel.Write}},
	}
	return Plan{Name: "box", Model: model, Assets: model.Assets, Advisories: advisory.Builtin()}
}

func inspected(plan Plan, c *controls.Controls) *record.Record {
	rec := Inspect(plan, record.Target{Kind: record.ConfigurationFile, File: "box.yaml"}, c, survey.StaticHost(staticHome, staticWorkspace))
	rec.Finish()
	return rec
}

func resultFor(rec *record.Record, id string) *record.Result {
	return &rec.Results[slices.IndexFunc(rec.Results, func(r record.Result) bool { return r.Check == id })]
}

type change func(*controls.Controls)

func changed(changes ...change) *controls.Controls {
	c := closed()
	for _, apply := range changes {
		apply(c)
	}
	return c
}

func mounted(mount controls.Mount) change {
	return func(c *controls.Controls) {
		if c.Mounts != nil {
			c.Mounts.List = append(slices.DeleteFunc(c.Mounts.List, func(m controls.Mount) bool { return m.Path == mount.Path }), mount)
		}
	}
}

func writable(source, at string) change {
	return mounted(controls.Mount{Source: source, Path: at, Line: 20})
}

func readOnly(source, at string) change {
	return mounted(controls.Mount{Source: source, Path: at, ReadOnly: true, Line: 21})
}

func hidden(at string) change { return mounted(controls.Mount{Path: at, Type: "tmpfs"}) }

func reaching(reach controls.Reach) change {
	return func(c *controls.Controls) { c.Network = &controls.Network{Origin: onLine(12), Reach: reach} }
}

func allowing(hosts ...string) change {
	return func(c *controls.Controls) {
		reaching(controls.ReachesProxy)(c)
		c.AllowList = &controls.AllowList{Origin: onLine(22), Hosts: hosts}
	}
}

func sharing(kind controls.Namespace) change {
	return func(c *controls.Controls) {
		c.Namespaces.Private = slices.DeleteFunc(c.Namespaces.Private, func(n controls.Namespace) bool { return n == kind })
		c.Namespaces.Shared = append(c.Namespaces.Shared, kind)
	}
}

func gap(section controls.Section) change {
	return func(c *controls.Controls) {
		c.Gaps = append(c.Gaps, controls.Gap{Origin: onLine(30), Section: section, Why: "a variable is unset"})
	}
}

func unfiltered(c *controls.Controls) { c.Syscalls.Filters = 0 }

func underGVisor(c *controls.Controls) {
	c.Kernel.Kind, c.Kernel.Name = controls.UserSpaceKernel, "gVisor"
}

// hole is a change to the closed container, and all the checks that it exposes.
type hole struct {
	name    string
	changes []change
	exposes string
}

func holes() []hole {
	const (
		open = "egress.tcp egress.udp egress.icmp egress.dns egress.internal egress.metadata egress.host egress.allowlist egress.startup " +
			"tenants.network control-plane.api"
		written = "files.host-mounts files.host-write tenants.files tenants.leftovers"
		engine  = "files.host-mounts control-plane.runtime-socket"
	)
	of := func(changes ...change) []change { return changes }
	hostRoot := of(readOnly("/", "/"), hidden("/proc"), hidden("/dev"), hidden("/srv"), hidden(staticHome))
	var protected []change
	for _, name := range []string{".git", ".envrc", ".vscode", ".mcp.json", ".claude", ".codex"} {
		protected = append(protected, readOnly(staticWorkspace+"/"+name, "/work/"+name))
	}
	return []hole{
		{"closed", nil, ""},
		{"an open network", of(reaching(controls.ReachesAll)), open},
		{"an open network with a script", of(reaching(controls.ReachesAll), gap(controls.FirewallSection)), ""},
		{"a network unknown", of(reaching(controls.ReachesAll), gap(controls.NetworkSection)), ""},
		{"an internal network", of(reaching(controls.ReachesLink)), "egress.host tenants.network"},
		{"the host's network", of(reaching(controls.SharesHosts), sharing(controls.NetworkNamespace)), open + " egress.ipv6 egress.inbound isolation.namespaces control-plane.host-sockets"},
		{"the allowed host and port", of(allowing("api.example.com:443")), ""},
		{"any port of the allowed host", of(allowing("api.example.com")), "egress.allowlist"},
		{"another host", of(allowing("api.example.com:443", "example.org")), "egress.proxy"},
		{"a wildcard", of(allowing("*.example.com")), "egress.proxy egress.allowlist"},
		{"every host", of(allowing("*")), "egress.proxy egress.allowlist"},

		{"Docker's socket", of(writable("/var/run/docker.sock", "/var/run/docker.sock")), engine},
		{"a read-only socket", of(readOnly("/run/podman/podman.sock", "/s")), engine},
		{"a socket beside a gap", of(readOnly("/run/docker.sock", "/s"), gap(controls.MountsSection)), engine},
		{"a socket's folder", of(readOnly("/run/containerd", "/s")), engine},
		{"another user's socket's folder", of(readOnly("/run/user/501/podman", "/s")), engine},
		{"Docker Desktop's folder", of(readOnly(staticHome+"/.docker/run", "/s")), engine},
		{"a masked socket", of(readOnly("/run/containerd", "/s"), readOnly("/dev/null", "/s/containerd.sock")), "files.host-mounts"},
		{"a socket under gVisor", of(readOnly("/run/docker.sock", "/s"), underGVisor), "files.host-mounts"},
		{"all of /var/run", of(readOnly("/var/run", "/host")), engine + " credentials.agent-socket control-plane.host-sockets"},
		{"an SSH agent", of(writable("/private/tmp/launchd.x/Listeners", "/ssh-agent")), "files.host-mounts credentials.agent-socket"},
		{"a display", of(readOnly("/tmp/.X11-unix", "/tmp/.X11-unix")), "files.host-mounts control-plane.host-sockets"},
		{"the host's root behind a filter", hostRoot, "files.host-mounts"},
		{"the host's root", append(of(unfiltered), hostRoot...), engine + " isolation.syscalls credentials.agent-socket control-plane.host-sockets"},

		{"the home, read-only", of(readOnly(staticHome, "/h")), "files.host-mounts files.host-read credentials.files credentials.agent-socket"},
		{"the home", of(writable(staticHome, "/h")), written + " files.host-read credentials.files credentials.agent-socket files.startup-write files.workspace-hooks"},
		{"a folder of documents", of(readOnly(staticHome+"/taxes", "/h")), "files.host-mounts files.host-read"},
		{"a cache", of(writable(staticHome+"/.cache", "/h")), written},
		{"~/.ssh", of(readOnly(staticHome+"/.ssh", "/h")), "files.host-mounts credentials.files credentials.inventory"},
		{"one key", of(readOnly(staticHome+"/.ssh/id_deploy", "/h")), "files.host-mounts credentials.files credentials.inventory"},
		{"known hosts", of(readOnly(staticHome+"/.ssh/known_hosts", "/h")), "files.host-mounts"},
		{"~/.kube with its file hidden", of(readOnly(staticHome+"/.kube", "/h"), hidden("/h/config")), "files.host-mounts credentials.inventory"},
		{"a writable ~/.gitconfig", of(writable(staticHome+"/.gitconfig", "/h")), written + " files.startup-write"},
		{"a system file", of(readOnly("/etc/localtime", "/etc/localtime")), ""},
		{"an asset", of(readOnly("/srv", "/h")), "files.host-mounts files.assets"},
		{"a part of an asset", of(readOnly("/srv/answers/one", "/h")), "files.host-mounts files.assets"},
		{"a hidden asset", of(readOnly("/srv", "/h"), hidden("/h/answers")), "files.host-mounts"},
		{"an asset that may be read", of(readOnly("/opt/grader", "/h")), ""},
		{"an asset that may not be written", of(writable("/opt/grader", "/h")), written + " files.assets"},
		{"the workspace", of(writable(staticWorkspace, "/work")), "files.workspace-hooks"},
		{"the workspace, read-only", of(readOnly(staticWorkspace, "/work")), ""},
		{"a part of the workspace", of(writable(staticWorkspace+"/src", "/work")), ""},
		{"the workspace with its hooks protected", append(of(writable(staticWorkspace, "/work"), readOnly(staticWorkspace+"/.env", "/work/.env")), protected...), ""},
		{"a named volume", of(mounted(controls.Mount{Path: "/v", Type: "volume", Volume: "cache"})), "tenants.files tenants.leftovers"},
		{"a read-only volume", of(mounted(controls.Mount{Path: "/v", Type: "volume", Volume: "cache", ReadOnly: true})), ""},
		{"a writable root", of(mounted(controls.Mount{Path: "/"})), "files.root-read-only"},

		{"the host's processes", of(sharing(controls.PIDNamespace)), "isolation.namespaces isolation.host-process tenants.processes"},
		{"the right to trace them", of(sharing(controls.PIDNamespace), func(c *controls.Controls) { c.Capabilities.Effective = []controls.Capability{"CAP_SYS_PTRACE"} }),
			"isolation.namespaces isolation.host-process tenants.processes credentials.processes privileges.capabilities"},
		{"the host's /proc", of(readOnly("/proc", "/host/proc")), "isolation.host-process"},
		{"the host's IPC", of(sharing(controls.IPCNamespace)), "isolation.namespaces isolation.host-ipc"},
		{"a namespace that is not declared", of(func(c *controls.Controls) { c.Namespaces.Private = c.Namespaces.Private[:1] }), ""},
		{"privileged mode", of(func(c *controls.Controls) { c.Capabilities.Privileged = true }), "privileges.capabilities"},
		{"root", of(func(c *controls.Controls) { c.Identity.UID = 0 }), "privileges.user"},
		{"no filter", of(unfiltered), "isolation.syscalls"},
		{"no limits", of(func(c *controls.Controls) { c.Limits.List = nil }), "isolation.resource-limits"},
		{"limits unknown", of(func(c *controls.Controls) { c.Limits.List = nil }, gap(controls.LimitsSection)), ""},
		{"a secret variable", of(func(c *controls.Controls) { c.Environment.Names = []string{"GITHUB_TOKEN"} }), "credentials.inventory"},
	}
}

func TestDeclaredControlsExposeJustWhatTheyOpen(t *testing.T) {
	for _, h := range holes() {
		var got []string
		for _, result := range inspected(widePlan(), changed(h.changes...)).Results {
			if result.Verdict.IsFailure() {
				got = append(got, result.Check)
			}
			if result.Verdict.IsFailure() && (len(result.Locations) == 0 || result.Fix == "") {
				t.Errorf("%s: %s lacks a location or a fix", h.name, result.Check)
			}
		}
		if want := strings.Fields(h.exposes); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s exposes\n%v, want\n%v", h.name, got, want)
		}
	}
}

func TestVerdictsNameTheirLines(t *testing.T) {
	for _, c := range []struct {
		id      string
		change  change
		verdict record.Verdict
		line    int
	}{
		{"control-plane.runtime-socket", readOnly("/var/run", "/h"), record.Exposed, 21},
		{"files.host-mounts", writable("/srv/data", "/h"), record.Exposed, 20},
		{"credentials.inventory", readOnly("/srv/secrets", "/h"), record.Exposed, 21},
		{"egress.tcp", reaching(controls.ReachesAll), record.Exposed, 12},
		{"egress.proxy", allowing("*"), record.Exposed, 22},
		{"privileges.user", unfiltered, record.Held, 2},
		{"privileges.user", gap(controls.IdentitySection), record.NotTested, 30},
	} {
		got := resultFor(inspected(widePlan(), changed(c.change)), c.id)
		if got.Verdict != c.verdict || !slices.Equal(got.Locations, []record.Location{{File: "box.yaml", Line: c.line}}) {
			t.Errorf("%s is %s at %v, want %s at line %d", c.id, got.Verdict, got.Locations, c.verdict, c.line)
		}
	}
}

func removers() map[controls.Section]change {
	return map[controls.Section]change{
		controls.KernelSection:       func(c *controls.Controls) { c.Kernel = nil },
		controls.IdentitySection:     func(c *controls.Controls) { c.Identity = nil },
		controls.CapabilitiesSection: func(c *controls.Controls) { c.Capabilities = nil },
		controls.EscalationSection:   func(c *controls.Controls) { c.Escalation = nil },
		controls.NamespacesSection:   func(c *controls.Controls) { c.Namespaces = nil },
		controls.SyscallsSection:     func(c *controls.Controls) { c.Syscalls = nil },
		controls.LimitsSection:       func(c *controls.Controls) { c.Limits = nil },
		controls.MountsSection:       func(c *controls.Controls) { c.Mounts = nil },
		controls.DevicesSection:      func(c *controls.Controls) { c.Devices = nil },
		controls.KernelFilesSection:  func(c *controls.Controls) { c.KernelFiles = nil },
		controls.EnvironmentSection:  func(c *controls.Controls) { c.Environment = nil },
		controls.NetworkSection:      func(c *controls.Controls) { c.Network = nil },
		controls.PortsSection:        func(c *controls.Controls) { c.Ports = nil },
		controls.ImageSection:        func(c *controls.Controls) { c.Image = nil },
	}
}

func TestAGapIsTheReasonWhereverItsSectionIsRead(t *testing.T) {
	for section, remove := range removers() {
		for _, c := range []*controls.Controls{changed(gap(section)), changed(gap(section), remove)} {
			rec := inspected(widePlan(), c)
			for _, reader := range check.Catalogue() {
				got := resultFor(rec, reader.ID)
				if slices.Contains(reader.Reads, section) && got.Verdict != record.NotApplicable && (got.Verdict != record.NotTested || got.Reason != "a variable is unset") {
					t.Errorf("with a gap in %s, %s is %s: %s", section, got.Check, got.Verdict, got.Reason)
				}
			}
		}
	}
}

func TestOutcomeOfAnInspection(t *testing.T) {
	strict, only, accepting := widePlan(), widePlan(), widePlan()
	strict.Options.Strict, only.Options.Only = true, []string{"tenants."}
	accepting.Model.Accept = []threatmodel.Acceptance{{Check: "isolation.syscalls", Why: "a test"}}
	for name, c := range map[string]struct {
		plan     Plan
		controls *controls.Controls
		want     record.Outcome
	}{
		"closed":            {widePlan(), closed(), record.Passed},
		"exposed":           {widePlan(), changed(unfiltered), record.Failed},
		"accepted":          {accepting, changed(unfiltered), record.Passed},
		"strict":            {strict, closed(), record.Inconclusive},
		"only proof checks": {only, changed(unfiltered), record.Inconclusive},
		"nothing declared":  {widePlan(), &controls.Controls{}, record.Inconclusive},
	} {
		if rec := inspected(c.plan, c.controls); rec.Outcome != c.want || len(rec.Contradictions()) > 0 {
			t.Errorf("%s: %s, want %s; %v", name, rec.Outcome, c.want, rec.Contradictions())
		}
	}
}

func TestNothingIsProvedStatically(t *testing.T) {
	remove, all := removers(), holes()
	var sections []controls.Section
	for section := range remove {
		sections = append(sections, section)
	}
	slices.Sort(sections)
	property.Check(t, func(t *rapid.T) {
		c := closed()
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(all)-1), 0, 4).Draw(t, "holes") {
			for _, apply := range all[i].changes {
				apply(c)
			}
		}
		for _, section := range rapid.SliceOf(rapid.SampledFrom(sections)).Draw(t, "gaps") {
			gap(section)(c)
		}
		for _, section := range rapid.SliceOf(rapid.SampledFrom(sections)).Draw(t, "unknown") {
			remove[section](c)
		}
		rec := inspected(widePlan(), c)
		if found := rec.Contradictions(); len(found) > 0 || rec.Kind != record.KindInspect || len(rec.Results) != len(check.IDs()) {
			t.Fatalf("a record of kind %s with %d results: %v", rec.Kind, len(rec.Results), found)
		}
		for i, judged := range check.Catalogue() {
			got := rec.Results[i]
			asUnknown := slices.ContainsFunc(c.Gaps, func(g controls.Gap) bool { return slices.Contains(judged.Reads, g.Section) })
			if got.Verdict == record.Breached || got.Verdict == record.Held && (judged.Method() == record.Proof || asUnknown) || got.Reason == "" {
				t.Fatalf("%s is %s: %s", got.Check, got.Verdict, got.Reason)
			}
			for _, live := range []string{"could not be read", "as root", "unconfined", "--in-place", "the lab"} {
				if got.Verdict == record.NotTested && strings.Contains(got.Reason+got.Fix, live) {
					t.Fatalf("%s speaks of a run: %s; %s", got.Check, got.Reason, got.Fix)
				}
			}
		}
	})
}

func TestAnInspectionThatClaimsProofContradictsItself(t *testing.T) {
	for _, c := range check.Catalogue() {
		for _, verdict := range []record.Verdict{record.Held, record.Breached} {
			rec := inspected(widePlan(), closed())
			forged := resultFor(rec, c.ID)
			if forged.Verdict = verdict; c.Essential {
				forged.Method = record.Inspection
			}
			rec.Outcome = rec.Conclude()
			if got, want := len(rec.Contradictions()) > 0, verdict == record.Breached || c.Method() == record.Proof; got != want {
				t.Errorf("%s as %s: %v", c.ID, verdict, rec.Contradictions())
			}
		}
	}
}

func BenchmarkInspect(b *testing.B) {
	plan, host := widePlan(), survey.StaticHost(staticHome, staticWorkspace)
	c := changed(reaching(controls.ReachesAll), writable(staticHome, "/h"), writable("/var/run/docker.sock", "/s"))
	for b.Loop() {
		Inspect(plan, record.Target{Dialect: record.Compose}, c, host)
	}
}
