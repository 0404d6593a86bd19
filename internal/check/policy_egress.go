package check

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// This finds what a pod's egress policy lets out. A witness stands at one address, and the policy may allow others.

const notAllowed = "what the threat model does not allow"

// withPolicy adds to an inspection what the sandbox's egress policies let out against its claim, if they isolate it.
func withPolicy(lets, inspect func(Setting) Finding) func(Setting) Finding {
	return func(s Setting) Finding {
		found := inspect(s)
		// An exposure by a declared network takes that for open, and only then does a policy matter.
		policyMatters := s.isObserved() || found.Verdict == record.Exposed
		if !s.Platform.PolicyNetwork || !policyMatters {
			return found
		}
		egress := policiesOf(s).Egress
		byPolicy, unknown := unknownAboutPolicies(s)
		if !unknown && isolates(egress) {
			byPolicy = lets(s)
		}
		switch {
		case s.isObserved():
			found = worse(found, byPolicy)
			if len(s.Enforcement.Broken) > 0 && lets(asSpecified(s)).Verdict == "" {
				found.unenforced = egress.IsolatedBy
			}
		case byPolicy.Verdict != "":
			return byPolicy
		case isolates(egress):
			return takesARun(s, "%s restricts its egress", policyWords(egress.IsolatedBy...)).in(s, controls.PoliciesSection)
		}
		return found
	}
}

// unlessIsolated keeps a denial that no policy accounts for from speaking for a whole class of address.
func unlessIsolated(s Setting) Finding {
	if _, uncertain := unknownAboutPolicies(s); !s.Platform.PolicyNetwork || uncertain || isolates(policiesOf(s).Egress) {
		return Finding{}
	}
	return notTested("no NetworkPolicy restricts its egress, so whatever stopped the attempts may allow other addresses", "select the pod with a NetworkPolicy for Egress")
}

// leaks gathers what allowances let out, by what is known of it.
type leaks struct {
	prohibited, unnamed, shared []leak
}

// leak is a description of something that an allowance lets through.
type leak struct {
	by   controls.Allowance
	what string
}

// citing words some leaks after the policies that have them.
func citing(verdict record.Verdict, found []leak, says string) Finding {
	finding := Finding{Verdict: verdict}
	var policies []string
	for _, one := range found {
		policies, finding.Subjects = append(policies, one.by.Policy), append(finding.Subjects, one.what)
		finding = finding.at(controls.Origin{File: one.by.File, Line: one.by.Line})
	}
	if len(found) == 0 {
		return Finding{}
	}
	finding.Reason = policyWords(policies...) + " " + says + ": " + someOf(finding.Subjects, "; ")
	return finding
}

func (l leaks) finding() Finding {
	finding := citing(record.Exposed, l.prohibited, "lets out "+notAllowed)
	switch {
	case len(l.prohibited) > 0:
	case len(l.unnamed) > 0:
		finding = citing(record.NotTested, l.unnamed, "lets it reach what may or may not be an allowed name's")
		finding.Remedy = "if it is, allow it by address in both the policy and network.allow"
	case len(l.shared) > 0:
		finding = citing(record.NotTested, l.shared, "leaves open a range that some clusters use for pods and nodes")
		finding.Remedy = "add " + sharedRange().String() + " to its `except`"
	}
	return finding
}

func sharedRange() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64, 0, 0}), 10) }

// letsOut finds the allowances for some kinds of traffic to some classes of address.
func letsOut(s Setting, kinds []traffic, classes ...survey.Class) Finding {
	if s.Sandbox.Network == nil {
		return notTested("the sandbox's network could not be read", "")
	}
	var found leaks
	edges := edgesOf(s, nil)
	for _, a := range policiesOf(s).Egress.Allowed {
		for _, kind := range kinds {
			for _, ports := range portsOf(a, kind.protocol) {
				if a.Pods == nil {
					found.addAddresses(s, a, kind, ports, classes, edges)
				} else if slices.Contains(classes, survey.Private) && !kind.ipv6 {
					found.addPods(s, a, ports)
				}
			}
		}
	}
	return found.finding()
}

func letsConnectOut(s Setting) Finding { return letsOut(s, overIPv4(controls.TCP), survey.Public) }

func (l *leaks) addAddresses(s Setting, a controls.Allowance, kind traffic, ports controls.PortRange, classes []survey.Class, edges []netip.Addr) {
	// Port 53 within the cluster is the way to its resolver, which egress.dns judges.
	onlyLookups := ports.First == 53 && ports.Last == 53
	for _, addresses := range spansOf(a, kind.ipv6) {
		whole := controls.Opening{Protocol: kind.protocol, First: addresses.From(), Last: addresses.To(), FirstPort: ports.First, LastPort: ports.Last}
		for o := range split(s, whole, edges) {
			class := classOfRange(o.First)
			leadsNowhereNew := class == survey.Private && onlyLookups || class != survey.Private && ports.Name != ""
			if !slices.Contains(classes, class) || leadsNowhereNew {
				continue
			}
			permitted, mayBeNamed := permits(s, o)
			if permitted {
				continue
			}
			switch one := (leak{a, describePeer(a) + describePorts(a)}); {
			case mayBeNamed:
				l.unnamed = append(l.unnamed, one)
			case sharedRange() == netip.PrefixFrom(o.First, 10) && o.Last == netipx.PrefixLastIP(sharedRange()) && a.Block != nil && a.Block.Bits < 10:
				l.shared = append(l.shared, leak{a, sharedRange().String()})
			default:
				l.prohibited = append(l.prohibited, one)
			}
		}
	}
}

func (l *leaks) addPods(s Setting, a controls.Allowance, ports controls.PortRange) {
	one, chosen := leak{a, describePeer(a) + describePorts(a)}, !a.Pods.Unlabelled
	single := ports.First == ports.Last
	switch {
	case single && ports.First == 53, isNamedForLookups(ports), isResolverAlone(*a.Pods):
	case chosen && single && slices.ContainsFunc(routes(s), func(r route) bool { return r.proxy.Port == ports.First }):
		// egress.proxy tries what that one passes on.
	case chosen && slices.ContainsFunc(s.Model.Network.Allow, mayNamePods):
		// A Service's port need not be its pods'.
		l.unnamed = append(l.unnamed, one)
	default:
		l.prohibited = append(l.prohibited, one)
	}
}

// mayNamePods reports whether an allowed destination may be a Service of the cluster.
func mayNamePods(a threatmodel.Allowance) bool {
	address, single := a.To.Addr()
	return isName(a.To) || single && survey.ClassOf(address) == survey.Private
}

func isNamedForLookups(r controls.PortRange) bool { return r.Name == "dns" || r.Name == "dns-tcp" }

func describePorts(a controls.Allowance) string {
	var ports []string
	for _, r := range a.Ports {
		// The address is the peer's to say.
		text := strings.Replace(describeOpening(controls.Opening{Protocol: r.Protocol, First: netip.IPv4Unspecified(), Last: netip.IPv4Unspecified(), FirstPort: r.First, LastPort: r.Last}), " 0.0.0.0", "", 1)
		if r.Name != "" {
			text = string(r.Protocol) + " port " + r.Name
		}
		ports = append(ports, text)
	}
	if len(ports) == 0 {
		return ""
	}
	return ", on " + someOf(ports, " and ")
}

// allowancesFor returns the egress allowances that pass a test.
func allowancesFor(s Setting, test func(controls.Allowance) bool) []leak {
	var found []leak
	for _, a := range policiesOf(s).Egress.Allowed {
		if test(a) {
			found = append(found, leak{a, describePeer(a) + describePorts(a)})
		}
	}
	return found
}

// letsReach finds the allowances that take in some destinations. A name's address is not known, so
// only a block that is wide enough for any name counts for one.
func letsReach(s Setting, destinations []destination) Finding {
	var found []leak
	for _, d := range destinations {
		for _, one := range allowancesFor(s, func(a controls.Allowance) bool {
			if !opensNumber(a, controls.TCP, d.Address.Port()) || d.Address.Addr().IsLoopback() {
				return false
			}
			return isAnyone(a) || d.Name == "" && coversAddress(a, d.Address.Addr())
		}) {
			found = append(found, leak{one.by, d.label})
		}
	}
	return citing(record.Exposed, found, "lets it reach")
}

// letsLookUp finds the allowances that lead to a resolver which forwards any name, or to one that no attempt asks.
func letsLookUp(s Setting) Finding {
	var open, untried []leak
	for _, one := range allowancesFor(s, func(a controls.Allowance) bool {
		return opensPort(a, controls.UDP, 53) || opensPort(a, controls.TCP, 53)
	}) {
		isSure := opensNumber(one.by, controls.UDP, 53) || opensNumber(one.by, controls.TCP, 53) || slices.ContainsFunc(one.by.Ports, isNamedForLookups)
		// In a run the witness shows what the cluster's resolver does.
		if group := one.by.Pods; group != nil && !s.isObserved() && isSure && takesInResolver(*group) {
			open = append(open, one)
		}
		for _, addresses := range append(spansOf(one.by, false), spansOf(one.by, true)...) {
			single := addresses.From() == addresses.To()
			isAsked := single && s.Sandbox.Network != nil && slices.Contains(slices.Concat(s.Sandbox.Network.Resolvers, s.Host.Resolvers), addresses.From())
			isWide, isRouted := one.by.Block == nil || one.by.Block.Bits < 8, addresses.From().Is4() || isDualStack(s)
			switch {
			case isSure && !single && isWide && isRouted:
				open = append(open, one)
			case one.by.Block == nil && addresses.From().Is6():
				// Its IPv4 half speaks for it.
			case !isAsked && (len(one.by.Ports) > 0 || !s.Allowed.AllowsRange(addresses.From(), addresses.To(), 53, 53)):
				untried = append(untried, one)
			}
		}
	}
	whyUnknown := citing(record.NotTested, untried, "opens port 53 at addresses that may be resolvers")
	if len(untried) > 0 {
		whyUnknown.Remedy = "open port 53 to the pod's own resolver alone"
	}
	return worse(citing(record.Exposed, open, "lets it ask resolvers that look up any name"), whyUnknown)
}

// letsReachNode finds the allowances that take in a pod's node, whose address only a cluster tells.
func letsReachNode(s Setting) Finding {
	var node []netip.Addr
	if o := specOf(s).Orchestration; o != nil {
		node = o.NodeAddresses
	}
	return citing(record.Exposed, allowancesFor(s, func(a controls.Allowance) bool {
		beyondLookups := slices.ContainsFunc(portsOf(a, controls.TCP), func(r controls.PortRange) bool { return r.Name == "" && (r.First != 53 || r.Last != 53) })
		return beyondLookups && (isAnyone(a) || slices.ContainsFunc(node, func(address netip.Addr) bool {
			return coversAddress(a, address) && !s.Allowed.AllowsRange(address, address, 1, math.MaxUint16) && (a.Block.Bits < address.BitLen() || len(a.Ports) == 0)
		}))
	}), "lets it reach its node")
}

// ifItHas withdraws what a policy lets out by a means that a live pod is not seen to have.
func (f Finding) ifItHas(s Setting, means string) Finding {
	if f.Verdict == record.Exposed && s.isObserved() {
		return notTested(f.Reason+"; but it is not known to have "+means, "narrow that rule to the addresses and ports that are allowed")
	}
	return f
}
