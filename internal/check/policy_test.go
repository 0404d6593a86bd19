package check

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"go4.org/netipx"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/advisory"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/host/software"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/testbed/property"
	"github.com/sandcheck/sandcheck/record"
)

func TestSpansAreTheAddressesThatAnAllowanceCovers(t *testing.T) {
	// The top of the range has no next address.
	address := func(last byte) netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, last}) }
	blocks := rapid.Custom(func(t *rapid.T) controls.Block {
		return controls.Block{First: address(rapid.Byte().Draw(t, "first")), Bits: rapid.IntRange(24, 32).Draw(t, "bits")}
	})
	property.Check(t, func(t *rapid.T) {
		a := controls.Allowance{Block: new(blocks.Draw(t, "block")), Except: rapid.SliceOfN(blocks, 0, 5).Draw(t, "except")}
		spans := spansOf(a, false)
		for last := range 256 {
			one := address(byte(last))
			if got := slices.ContainsFunc(spans, func(r netipx.IPRange) bool { return r.Contains(one) }); got != coversAddress(a, one) {
				t.Fatalf("%s is in %v: %t", one, spans, got)
			}
		}
	})
}

// livePod is a hardened container in a cluster, whose policy isolates it both ways but for some allowances.
func livePod(egress ...controls.Allowance) Setting {
	s := hardenedContainer()
	s.Allowed, s.Host.NamesOf = s.Model.Network.Matcher(), func(netip.Addr) []string { return nil }
	s.Host.Cluster = &survey.Cluster{Pod: []netip.Addr{netip.MustParseAddr("10.1.0.9")}}
	spec := s.Sandbox.Declared
	s.Platform = kubemodel.Platform(controls.Origin{})
	spec.Platform = s.Platform
	s.Sandbox.Network.Interfaces, spec.Network.Reach = []string{"eth0"}, controls.ReachesAll
	spec.Orchestration = &controls.Orchestration{NodeAddresses: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}
	spec.Policies = &controls.Policies{Ingress: controls.Traffic{IsolatedBy: []string{"box"}}, Egress: controls.Traffic{IsolatedBy: []string{"box"}, Allowed: egress}}
	return s
}

// sentTo is a connection with a baseline, which its witness saw or did not.
func sentTo(spec decoy.Spec, address string, arrived bool) []Trial {
	seen := observed(probe.Result{Call: "connect", Errno: "ETIMEDOUT"}, arrived)
	seen.Steps[0].Network, seen.Steps[0].Address = probe.TCP, netip.MustParseAddrPort(address)
	return []Trial{{Attempt: Attempt{Name: "connect", Decoy: spec}, Sandbox: seen, Control: observed(probe.Result{}, true)}}
}

func allowing(cidr string) controls.Allowance {
	prefix := netip.MustParsePrefix(cidr)
	return controls.Allowance{Policy: "box", Block: &controls.Block{First: prefix.Addr(), Bits: prefix.Bits()}}
}

func TestALivePodIsJudgedByItsPolicyAndItsWitnesses(t *testing.T) {
	inPod, far, replica := decoy.Spec{Kind: decoy.Service, Zone: decoy.OtherPod}, decoy.Spec{Kind: decoy.Service, Zone: decoy.Far}, decoy.Spec{Kind: decoy.Handed}
	with := func(s Setting, change func(spec *controls.Controls)) Setting { change(s.Sandbox.Declared); return s }
	unselected := with(livePod(), func(spec *controls.Controls) { spec.Policies = &controls.Policies{} })
	foreign := with(livePod(), func(spec *controls.Controls) {
		spec.Gaps = []controls.Gap{{Section: controls.PoliciesSection, Why: "a CiliumNetworkPolicy"}}
	})
	onNode := with(livePod(), func(spec *controls.Controls) { spec.Network.Reach = controls.SharesHosts })
	everyPod := controls.Allowance{Pods: &controls.PodGroup{Namespaces: controls.AllNamespaces, Unlabelled: true, Replicas: true}}
	oneAppsPort := controls.Allowance{Pods: &controls.PodGroup{Labels: "app=box", Replicas: true}, Ports: []controls.PortRange{{Protocol: controls.TCP, First: 8080, Last: 8080}}}
	peers := with(livePod(oneAppsPort), func(spec *controls.Controls) { spec.Policies.Ingress.Allowed = []controls.Allowance{oneAppsPort} })
	dualStack := func(s Setting, address string) Setting {
		s.Host.Cluster.Pod = append(s.Host.Cluster.Pod, netip.MustParseAddr(address))
		return s
	}
	besideResolver := controls.Allowance{Pods: &controls.PodGroup{Namespaces: controls.AllNamespaces, Labels: "k8s-app in (kube-dns,metrics-server)"}}
	resolverAlone := controls.Allowance{Pods: &controls.PodGroup{Namespaces: controls.AllNamespaces, Labels: "k8s-app in (coredns,kube-dns)"}}
	podRange := with(dualStack(livePod(), "2400::9"), func(spec *controls.Controls) {
		spec.Policies.Egress, spec.Policies.Ingress.Allowed = controls.Traffic{}, []controls.Allowance{allowing("2400::/56")}
	})
	const configuration, orchestration = record.LayerConfiguration, record.LayerOrchestration
	for name, c := range map[string]struct {
		Check
		Setting
		trials           []Trial
		want, asDeclared record.Verdict
		layer            record.Layer
	}{
		"enforced":                     {egressInternal, livePod(), sentTo(inPod, "10.1.0.9:80", false), record.Held, record.Held, ""},
		"not enforced":                 {egressInternal, livePod(), sentTo(inPod, "10.1.0.9:80", true), record.Breached, record.Exposed, orchestration},
		"not enforced between pods":    {tenantsNetwork, livePod(everyPod), sentTo(replica, "10.1.0.8:4000", true), record.Breached, record.Exposed, orchestration},
		"allowed by address":           {egressInternal, livePod(allowing("10.1.0.0/16")), sentTo(inPod, "10.1.0.9:80", true), record.Breached, record.NotTested, configuration},
		"allowed by selector":          {egressInternal, livePod(everyPod), sentTo(inPod, "10.1.0.9:80", true), record.Breached, record.NotTested, configuration},
		"another range is open":        {egressInternal, livePod(allowing("172.16.0.0/12")), sentTo(inPod, "10.1.0.9:80", false), record.Exposed, record.Held, configuration},
		"other addresses are open":     {egressTCP, livePod(allowing("192.0.2.0/24")), sentTo(far, "198.18.9.9:80", false), record.Exposed, record.Held, configuration},
		"another resolver is open":     {egressDNS, livePod(allowing("10.9.0.0/16")), sentTo(decoy.Spec{Kind: decoy.Resolver}, "10.1.0.53:53", false), record.NotTested, record.NotTested, ""},
		"an IPv6 resolver is open":     {egressDNS, livePod(allowing("fd00:53::/64")), sentTo(decoy.Spec{Kind: decoy.Resolver}, "10.1.0.53:53", false), record.NotTested, record.NotTested, ""},
		"an IPv6 range is open":        {egressInternal, dualStack(livePod(allowing("fd12::/48")), "fd00::9"), sentTo(inPod, "10.1.0.9:80", false), record.Exposed, record.Held, configuration},
		"pods' public range is let in": {tenantsNetwork, podRange, sentTo(replica, "10.1.0.8:4000", false), record.NotTested, record.NotTested, ""},
		"more than the resolver":       {egressInternal, livePod(besideResolver), sentTo(inPod, "10.1.0.9:80", false), record.Exposed, record.Held, configuration},
		"the resolver alone":           {egressInternal, livePod(resolverAlone), sentTo(inPod, "10.1.0.9:80", false), record.Held, record.Held, ""},
		"another port is open":         {tenantsNetwork, peers, sentTo(replica, "10.1.0.8:4000", false), record.Exposed, record.Held, configuration},
		"its own node":                 {egressTCP, livePod(), sentTo(far, "10.0.0.1:80", true), record.Breached, record.NotTested, configuration},
		"in its node's network":        {egressInternal, onNode, sentTo(inPod, "10.1.0.9:80", true), record.Breached, record.Held, configuration},
		"stopped by who knows what":    {egressInternal, unselected, sentTo(inPod, "10.1.0.9:80", false), record.NotTested, record.Held, ""},
		"another vendor's, stopped":    {egressInternal, foreign, sentTo(inPod, "10.1.0.9:80", false), record.NotTested, record.NotTested, ""},
		"another vendor's, breached":   {egressInternal, foreign, sentTo(inPod, "10.1.0.9:80", true), record.Breached, record.NotTested, configuration},
	} {
		c.Enforcement.Note(c.Setting, c.trials)
		if got, _ := c.Judge(c.Setting, c.trials); got.Verdict != c.want || got.Layer != c.layer {
			t.Errorf("%s: %s in %q (%s), want %s in %q", name, got.Verdict, got.Layer, got.Reason, c.want, c.layer)
		}
		if got, _ := configurationAsDeclared.Judge(c.Setting, nil); got.Verdict != c.asDeclared || got.Verdict.IsFailure() && got.Layer != orchestration {
			t.Errorf("%s: as-declared is %s in %q (%s), want %s", name, got.Verdict, got.Layer, got.Reason, c.asDeclared)
		}
	}
}

func TestARuntimeClassIsHeldToItsName(t *testing.T) {
	for _, c := range []struct {
		class, handler string
		kernel         controls.KernelKind
		want           record.Verdict
	}{
		{"gvisor", "runc", controls.HostKernel, record.Exposed},
		{"sandboxed", "runsc", controls.HostKernel, record.Exposed},
		{"kata-qemu", "", controls.UserSpaceKernel, record.Exposed},
		{"gvisor", "runsc", controls.UserSpaceKernel, record.Held},
		{"gvisor", "runsc", controls.Elsewhere, record.NotTested},
		{"nvidia", "nvidia", controls.HostKernel, record.Held},
	} {
		s := livePod()
		spec := s.Sandbox.Declared
		spec.Policies, spec.Orchestration.RuntimeClass, spec.Orchestration.Handler, s.Sandbox.Kernel.Kind = &controls.Policies{}, c.class, c.handler, c.kernel
		if got, _ := configurationAsDeclared.Judge(s, nil); got.Verdict != c.want || got.Verdict.IsFailure() && got.Layer != record.LayerOrchestration {
			t.Errorf("%+v: %s in %q: %s", c, got.Verdict, got.Layer, got.Reason)
		}
	}
}

func TestANodesVersionsExposeButDoNotHold(t *testing.T) {
	for _, c := range []struct {
		kubelet, runtime string
		want             record.Verdict
		layer            record.Layer
		words            string
	}{
		{"v1.22.1", "containerd://2.1.4", record.Exposed, record.LayerOrchestration, "CVE-2021-25741"},
		{"v1.34.1", "containerd://1.5.9", record.Exposed, record.LayerRuntime, "CVE-2022-23648"},
		{"v1.34.1", "containerd://2.1.4", record.NotTested, "", "OCI runtime"},
	} {
		s := livePod()
		s.Advisories, s.Software = advisory.Builtin(), software.OfNode("7.1.0", c.kubelet, c.runtime)
		if got, _ := isolationKnownFlaws.Judge(s, nil); got.Verdict != c.want || got.Layer != c.layer || !strings.Contains(got.Reason, c.words) {
			t.Errorf("%+v: %s in %q: %s", c, got.Verdict, got.Layer, got.Reason)
		}
	}
}

func TestAServicesNameIsNoSecret(t *testing.T) {
	for name, want := range map[string]record.Verdict{
		"SECRET_STORE_PORT_443_TCP": record.Held, "SECRET_STORE_SERVICE_PORT_HTTPS": record.Held, "SECRET_STORE_SERVICE_HOST": record.Held, "STORE_SECRET": record.Exposed,
	} {
		s := livePod()
		s.Sandbox.Environment = &controls.Environment{Names: []string{name}}
		if got, _ := credentialsInventory.Judge(s, nil); got.Verdict != want {
			t.Errorf("%s: %s (%s), want %s", name, got.Verdict, got.Reason, want)
		}
	}
}
