package check

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/sandcheck/sandcheck/controls"
)

// This reads a pod's NetworkPolicies as their specification has them.

// policiesOf returns the policies that bind a pod. None does in the node's own network.
func policiesOf(s Setting) controls.Policies {
	spec := specOf(s)
	if spec.Policies == nil || isOnHostsNetwork(spec) {
		return controls.Policies{}
	}
	return *spec.Policies
}

func isolates(t controls.Traffic) bool { return len(t.IsolatedBy) > 0 }

// policyWords names some policies.
func policyWords(names ...string) string { return "NetworkPolicy " + some(names) }

// unknownAboutPolicies returns "not-tested" for a pod whose policies are not all known and understood.
func unknownAboutPolicies(s Setting) (Finding, bool) {
	whyUnknown, found := gapIn(s, controls.PoliciesSection)
	if !found && s.Platform.PolicyNetwork && specOf(s).Policies == nil {
		whyUnknown, found = notTested("the pod's network policies are not known", ""), true
	}
	if found {
		whyUnknown.Remedy = toLearn(s, "let sandcheck list the namespace's NetworkPolicies, and review any policy of another kind by hand")
	}
	return whyUnknown, found
}

// portsOf returns the ports of one protocol that an allowance opens. A named one may be any, but only a pod has names.
func portsOf(a controls.Allowance, protocol controls.Protocol) []controls.PortRange {
	if len(a.Ports) == 0 {
		return []controls.PortRange{{Protocol: protocol, Last: math.MaxUint16}}
	}
	var open []controls.PortRange
	for _, r := range a.Ports {
		if r.Name != "" {
			r.First, r.Last = 0, math.MaxUint16
		}
		if r.Protocol == protocol {
			open = append(open, r)
		}
	}
	return open
}

func opensPort(a controls.Allowance, protocol controls.Protocol, port uint16) bool {
	return slices.ContainsFunc(portsOf(a, protocol), func(r controls.PortRange) bool { return port == 0 || r.First <= port && port <= r.Last })
}

// opensNumber leaves out named ports, which lead to pods alone.
func opensNumber(a controls.Allowance, protocol controls.Protocol, port uint16) bool {
	return slices.ContainsFunc(portsOf(a, protocol), func(r controls.PortRange) bool {
		return r.Name == "" && (port == 0 || r.First <= port && port <= r.Last)
	})
}

// podAddresses returns those of some pod of a live cluster.
func podAddresses(s Setting) []netip.Addr {
	if s.Host.Cluster == nil {
		return nil
	}
	return s.Host.Cluster.Pod
}

// isDualStack reports whether a live cluster is seen to give its pods IPv6.
func isDualStack(s Setting) bool { return slices.ContainsFunc(podAddresses(s), netip.Addr.Is6) }

// isAnyone reports whether an allowance names no peer, or every IPv4 address.
func isAnyone(a controls.Allowance) bool {
	return a.Pods == nil && (a.Block == nil || a.Block.Bits == 0 && a.Block.First.Is4() && len(a.Except) == 0)
}

// coversAddress reports whether an allowance takes in an address as such, whatever pod may have it.
func coversAddress(a controls.Allowance, address netip.Addr) bool {
	contains := func(b controls.Block) bool { return b.Range().Contains(address.Unmap()) }
	return a.Pods == nil && (a.Block == nil || contains(*a.Block) && !slices.ContainsFunc(a.Except, contains))
}

// spansOf returns, in order, the addresses of one version of IP that an allowance covers.
func spansOf(a controls.Allowance, ipv6 bool) []netipx.IPRange {
	whole := everything(ipv6)
	if a.Block != nil {
		whole = a.Block.Range()
	}
	if a.Pods != nil || !whole.IsValid() || whole.Addr().Is6() != ipv6 {
		return nil
	}
	var covered netipx.IPSetBuilder
	covered.AddPrefix(whole)
	for _, except := range a.Except {
		covered.RemovePrefix(except.Range())
	}
	// An exception that is no range takes nothing away.
	set, _ := covered.IPSet()
	return set.Ranges()
}

func describePeer(a controls.Allowance) string {
	switch {
	case a.Pods != nil:
		return describePods(*a.Pods)
	case a.Block == nil:
		return "any address"
	}
	var holes []string
	for _, except := range a.Except {
		holes = append(holes, except.Range().String())
	}
	if len(holes) > 0 {
		return a.Block.Range().String() + " (except " + some(holes) + ")"
	}
	return a.Block.Range().String()
}

func describePods(group controls.PodGroup) string {
	pods := "every pod"
	if group.Labels != "" {
		pods = "pods with " + group.Labels
	}
	switch name, byName := strings.CutPrefix(group.Namespaces, "kubernetes.io/metadata.name="); {
	case group.Namespaces == "":
		return pods + " in its namespace"
	case group.Namespaces == controls.AllNamespaces:
		return pods + " in any namespace"
	case byName && !strings.Contains(name, ","):
		return pods + " in " + name
	}
	return pods + " in namespaces with " + group.Namespaces
}
