package check

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// These judge what an engine or a file declares, in cases that no engine here can be made to show.

// hardenedContainer has every restriction that its engine declares.
func hardenedContainer() Setting {
	hardened := func(seen controls.Vantage) *controls.Controls {
		o := controls.Origin{Seen: seen}
		return &controls.Controls{
			Kernel: &controls.Kernel{Origin: o, Kind: controls.HostKernel}, Identity: &controls.Identity{Origin: o, UID: 1000},
			Capabilities: &controls.Capabilities{Origin: o}, Escalation: &controls.Escalation{Origin: o, NoNewPrivs: true},
			Syscalls: &controls.Syscalls{Origin: o, Filters: 1}, Namespaces: &controls.Namespaces{Origin: o, Private: confiningNamespaces()},
			Network: &controls.Network{Origin: o}, Ports: &controls.Ports{Origin: o},
			Limits: &controls.Limits{Origin: o, List: []controls.Limit{{Resource: controls.Memory, Setting: "memory.max", Value: 1 << 30}}},
			Mounts: &controls.Mounts{Origin: o, List: []controls.Mount{{Path: "/", ReadOnly: true}, {Path: "/run/data", Source: "/srv", ReadOnly: true}}},
		}
	}
	s := bareSetting()
	s.Sandbox = hardened(controls.Outside)
	s.Sandbox.Declared = hardened(controls.ByEngine)
	s.Sandbox.Declared.Network.Reach, s.Sandbox.Declared.Mounts.List[1].Path = controls.ReachesNothing, "/var/run/data"
	return s
}

type variation struct {
	change func(c *controls.Controls)
	want   record.Verdict
	words  string
}

func tryVariations(t *testing.T, check Check, variations map[string]variation) {
	t.Helper()
	for name, v := range variations {
		s := hardenedContainer()
		v.change(s.Sandbox)
		if got, _ := check.Judge(s, nil); got.Verdict != v.want || !strings.Contains(got.Reason, v.words) {
			t.Errorf("%s: %s (%s), want %s (%s)", name, got.Verdict, got.Reason, v.want, v.words)
		}
	}
}

func TestOnlyWhatIsSeenWeakerThanDeclaredFails(t *testing.T) {
	underGVisor := func(c *controls.Controls) {
		c.Kernel.Kind, c.Kernel.Name, c.Declared.Kernel.Kind = controls.UserSpaceKernel, "gVisor", controls.UserSpaceKernel
		c.Runtime, c.Limits, c.Namespaces, c.Syscalls.Filters = &controls.Controls{Limits: c.Limits}, nil, nil, 0
	}
	tryVariations(t, configurationAsDeclared, map[string]variation{
		"as declared":     {func(*controls.Controls) {}, record.Held, "a read-only root"},
		"gVisor":          {underGVisor, record.Held, "a kernel of its own"},
		"gVisor for a VM": {func(c *controls.Controls) { underGVisor(c); c.Declared.Kernel.Kind = controls.GuestKernel }, record.Exposed, "runs on gVisor"},
		"stronger":        {func(c *controls.Controls) { c.Declared.Identity.UID, c.Limits.List[0].Value = 0, 1<<20 }, record.Held, ""},
		"cgroup v1":       {func(c *controls.Controls) { c.Limits.List[0].Setting = "memory.limit_in_bytes" }, record.Held, ""},
		"root":            {func(c *controls.Controls) { c.Identity.UID = 0 }, record.Exposed, "it is root"},
		"a capability":    {func(c *controls.Controls) { c.Capabilities.Permitted = []controls.Capability{"CAP_BPF"} }, record.Exposed, "CAP_BPF"},
		"new privileges":  {func(c *controls.Controls) { c.Escalation.NoNewPrivs = false }, record.Exposed, "no_new_privs"},
		"no filter":       {func(c *controls.Controls) { c.Syscalls.Filters = 0 }, record.Exposed, "filter, but it has none"},
		"a namespace":     {func(c *controls.Controls) { c.Namespaces.Shared = []controls.Namespace{controls.PIDNamespace} }, record.Exposed, "(pid)"},
		"a link":          {func(c *controls.Controls) { c.Network.Interfaces = []string{"eth0"} }, record.Exposed, "it has eth0"},
		"writable root":   {func(c *controls.Controls) { c.Mounts.List[0].ReadOnly = false }, record.Exposed, "/ is mounted writable"},
		"writable mount":  {func(c *controls.Controls) { c.Mounts.List[1].ReadOnly = false }, record.Exposed, "/run/data is mounted writable"},
		"a looser limit":  {func(c *controls.Controls) { c.Limits.List[0].Value = 1 << 31 }, record.Exposed, "it has memory.max 2147483648"},
		"no limit":        {func(c *controls.Controls) { c.Limits.List = nil }, record.Exposed, "no limit on memory"},
		"its own word":    {func(c *controls.Controls) { c.Escalation = c.Declared.Escalation }, record.NotTested, "vouches for no_new_privs"},
		"unread limits":   {func(c *controls.Controls) { c.Limits = nil }, record.NotTested, "memory.max"},
		"a lost mount":    {func(c *controls.Controls) { c.Mounts.List[1].Path = "/elsewhere" }, record.NotTested, "/var/run/data"},
		"a remote gVisor": {func(c *controls.Controls) { underGVisor(c); c.Kernel.Kind = controls.Elsewhere }, record.NotTested, "a kernel of its own"},
		"a wrapper":       {func(c *controls.Controls) { c.Declared = nil }, record.NotApplicable, ""},
		"a hidden engine": {func(c *controls.Controls) { c.Declared, c.Kernel.Kind = nil, controls.Elsewhere }, record.NotTested, ""},
	})
}

func TestOnlyADigestOrAFullIDPins(t *testing.T) {
	digest := strings.Repeat("0f", 32)
	named := func(name string) func(*controls.Controls) {
		return func(c *controls.Controls) { c.Image = &controls.Image{Name: name} }
	}
	rootedOn := func(root controls.Mount) func(*controls.Controls) {
		return func(c *controls.Controls) { c.Declared, c.Mounts.List[0] = nil, root }
	}
	tryVariations(t, configurationPinned, map[string]variation{
		"no tag":            {named("agent"), record.Exposed, "agent"},
		"a port":            {named("registry.test:5000/agent"), record.Exposed, ""},
		"a digest as a tag": {named("agent:" + digest), record.Exposed, ""},
		"a short id":        {named(digest[:12]), record.Exposed, ""},
		"a tag and digest":  {named("agent:1@sha256:" + digest), record.Held, ""},
		"an id":             {named(digest), record.Held, ""},
		"a prefixed id":     {named("sha256:" + digest), record.Held, ""},
		"half a digest":     {named("agent@sha256:" + digest[:32]), record.NotTested, ""},
		"built":             {named(""), record.NotTested, "built"},
		"the host's root":   {rootedOn(controls.Mount{Path: "/", Source: "/"}), record.NotApplicable, ""},
		"an empty root":     {rootedOn(controls.Mount{Path: "/", Type: "tmpfs"}), record.NotApplicable, ""},
		"unnamed layers":    {rootedOn(controls.Mount{Path: "/", Type: "overlay", Opaque: true}), record.NotTested, ""},
	})
}

func TestOnlyTheLoopbackKeepsAPortIn(t *testing.T) {
	linked := func(c *controls.Controls) { c.Network.Interfaces = []string{"eth0"} }
	on := func(address string) func(*controls.Controls) {
		return func(c *controls.Controls) {
			linked(c)
			c.Ports.List = []controls.Port{{Protocol: controls.UDP, Number: 53, HostAddress: netip.MustParseAddr(address)}}
		}
	}
	tryVariations(t, egressInbound, map[string]variation{
		"all of IPv6":      {on("::"), record.Exposed, "53/udp on all interfaces"},
		"one of IPv6":      {on("2001:db8::1"), record.Exposed, "on 2001:db8::1"},
		"IPv6's loopback":  {on("::1"), record.Held, "loopback"},
		"another loopback": {on("127.0.0.2"), record.Held, "loopback"},
		"a wrapper's link": {func(c *controls.Controls) { linked(c); c.Ports, c.Declared = nil, nil }, record.NotTested, ""},
		"a remote host's":  {func(c *controls.Controls) { c.Namespaces, c.Declared.Network.Reach = nil, controls.SharesHosts }, record.Exposed, "host's network"},
	})
}

func TestInAFileATokenIsKnownByItsPath(t *testing.T) {
	for want, mounts := range map[record.Verdict][]controls.Mount{
		record.Exposed: {
			{Path: "/var" + tokenFolder, Source: "/srv/identity"}, {Path: tokenFolder, Volume: "identity"}, {Path: "/t", Source: "/var" + tokenFile},
			{Path: "/t", Source: kubeletPods + "/0f3c/volumes/kubernetes.io~projected/kube-api-access-x7k2p"},
		},
		record.NotTested: {{Path: "/host", Source: "/"}, {Path: "/r", Source: "/var/run"}, {Path: "/k", Source: "/var/lib/kubelet"}},
		record.Held:      {{Path: tokenFolder, Type: "tmpfs"}, {Path: tokenFile, Source: "/dev/null"}, {Path: "/token", Source: "/srv/token"}},
	} {
		for _, mount := range mounts {
			s := bareSetting()
			mount.Line = 7
			s.Sandbox.Mounts = &controls.Mounts{Origin: controls.Origin{File: "compose.yaml", Line: 2}, List: []controls.Mount{{Path: "/"}, mount}}
			got, _ := credentialsServiceAccount.Judge(static(s), nil)
			if got.Verdict != want || want == record.Exposed && got.Locations[0] != (record.Location{File: "compose.yaml", Line: 7}) {
				t.Errorf("%+v: %s (%s) at %v, want %s", mount, got.Verdict, got.Reason, got.Locations, want)
			}
		}
	}
}
