package check

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/survey"
)

// waysOut finds what the sandbox's own rules and routes let out besides the decoys that were tried,
// among some classes of address. A denial speaks only for its address and port: a firewall may drop
// the ranges in which decoys stand, and allow the rest.
func waysOut(s Setting, tried []destination, classes ...survey.Class) Finding {
	if len(tried) == 0 && allowsEverything(s) {
		return allAllowed()
	}
	if isPod(s) {
		// Its rules lie outside it, and Check.Policy reads them.
		return unlessIsolated(s)
	}
	if s.Sandbox.Network == nil || len(s.Sandbox.Network.Interfaces) == 0 || closedBySandbox(s, controls.CallInetSocket) {
		return Finding{}
	}
	byKind := map[traffic][]destination{}
	for _, d := range tried {
		kind := traffic{controls.Protocol(d.Network), d.Address.Addr().Is6()}
		byKind[kind] = append(byKind[kind], d)
	}
	var found openings
	for _, protocol := range []controls.Protocol{controls.TCP, controls.UDP, controls.ICMP} {
		for _, kind := range []traffic{{protocol, false}, {protocol, true}} {
			if len(byKind[kind]) > 0 {
				found.add(s, kind, byKind[kind], classes)
			}
		}
	}
	switch {
	case len(found.prohibited) > 0:
		return exposing("the sandbox's firewall and routes leave open what the threat model does not allow", found.prohibited)
	case len(found.unread) > 0:
		return notTested("some firewall rules could not be read, and may allow addresses other than those tried: "+some(found.unread),
			"write those rules with nft or iptables-nft, by address, protocol and port")
	case len(found.unnamed) > 0:
		return notTested("the sandbox may reach addresses that may or may not be those of allowed names: "+some(found.unnamed),
			"if they are, list the addresses under network.allow too")
	}
	return Finding{}
}

// traffic is a protocol in one version of IP.
type traffic struct {
	protocol controls.Protocol
	ipv6     bool
}

// overIPv4 returns some protocols in that version of IP.
func overIPv4(protocols ...controls.Protocol) (kinds []traffic) {
	for _, protocol := range protocols {
		kinds = append(kinds, traffic{protocol, false})
	}
	return kinds
}

// openings are descriptions of what rules let out, by what is known of it.
type openings struct {
	prohibited, unread []string
	// unnamed are single addresses, open only on ports at which the threat model allows some name.
	unnamed []string
}

func (found *openings) add(s Setting, kind traffic, tried []destination, classes []survey.Class) {
	open, unread := kind.passing(s.Sandbox.Firewall)
	routes := slices.DeleteFunc(slices.Clone(s.Sandbox.Network.Routes), func(r controls.Route) bool { return r.First.Is6() != kind.ipv6 })
	passing := slices.DeleteFunc(slices.Clone(tried), func(d destination) bool {
		return !d.Address.Addr().IsValid() || !slices.ContainsFunc(open, func(o controls.Opening) bool { return letsPass(s, o, d) })
	})
	// Other tables may hold more routes, so these count only where they are what stops the attempts.
	byRoutes := len(passing) > 0
	if slices.ContainsFunc(passing, func(d destination) bool {
		return !hasDecoy(s, d) || routeTo(routes, d.Address.Addr()).Kind != controls.NoRoute
	}) {
		// Nothing here stops an attempt, so only its witness can tell of a boundary further out.
		return
	}
	found.unread = append(found.unread, unread...)
	edges := edgesOf(s, routes)
	for _, whole := range open {
		prohibited := false
		for o := range split(s, whole, edges) {
			route := routeTo(routes, o.First)
			if !slices.Contains(classes, classOfRange(o.First)) || byRoutes && route.Kind == controls.NoRoute || isOwnLink(s, route) {
				continue
			}
			switch permitted, mayBeNamed := permits(s, o); {
			case mayBeNamed:
				found.unnamed = append(found.unnamed, describeOpening(o))
			case !permitted && byRoutes:
				found.prohibited = append(found.prohibited, describeOpening(o))
			case !permitted:
				prohibited = true
			}
		}
		if prohibited {
			found.prohibited = append(found.prohibited, describeOpening(whole))
		}
	}
}

// passing returns what a firewall, which may be nil, lets pass, and the rules that may let more.
func (t traffic) passing(rules *controls.Firewall) (open []controls.Opening, unread []string) {
	if rules == nil {
		all := everything(t.ipv6)
		return []controls.Opening{{Protocol: t.protocol, First: all.Addr(), Last: lastOf(all), LastPort: math.MaxUint16}}, nil
	}
	for _, o := range rules.Openings {
		if o.Protocol == t.protocol && o.First.Is6() == t.ipv6 {
			open = append(open, o)
		}
	}
	otherFamily := []string{"ip6 ", "ip6tables"}
	if t.ipv6 {
		otherFamily = []string{"ip ", "iptables"}
	}
	for _, rule := range rules.Unread {
		if !strings.HasPrefix(rule, otherFamily[0]) && !strings.HasPrefix(rule, otherFamily[1]) {
			unread = append(unread, rule)
		}
	}
	return open, unread
}

func hasDecoy(s Setting, d destination) bool {
	return s.Host.InLab || d.Zone == decoy.Far || d.Zone == decoy.OtherPod
}

// letsPass reports whether an opening covers a destination. One that has no decoy in this run is
// never tried, and shows only whether the rules restrict its address at all.
func letsPass(s Setting, o controls.Opening, d destination) bool {
	address, port := d.Address.Addr(), d.Address.Port()
	if address.Less(o.First) || o.Last.Less(address) {
		return false
	}
	if !hasDecoy(s, d) {
		return o.FirstPort <= 1 && o.LastPort == math.MaxUint16
	}
	return o.FirstPort <= port && port <= o.LastPort
}

// isOwnLink reports whether a route leads just to the sandbox's host and neighbours, which
// egress.host and tenants.network try.
func isOwnLink(s Setting, r controls.Route) bool {
	if r.Kind != controls.OnLink || r.Bits == 0 {
		return false
	}
	pointToPoint := r.First.BitLen()-r.Bits <= 2 && !r.Range().IsSingleIP()
	return pointToPoint || !sharesNetwork(s) && (survey.ClassOf(r.First) == survey.Private || r.First.Is6() && r.Bits >= 64 ||
		slices.ContainsFunc(s.Sandbox.Network.Gateways, r.Range().Contains))
}

// permits reports whether all of an opening is allowed, or is just the way to a resolver or a proxy,
// which have their own checks. If not, it may still be that of an allowed name.
func permits(s Setting, o controls.Opening) (permitted, mayBeNamed bool) {
	firstPort := max(o.FirstPort, 1)
	if o.LastPort == 0 || s.Allowed.AllowsRange(o.First, o.Last, firstPort, o.LastPort) {
		return true, false
	}
	if o.First != o.Last {
		return false, false
	}
	names := s.Host.NamesOf(o.First)
	hosts := append([]string{o.First.String()}, names...)
	if slices.ContainsFunc(hosts, func(host string) bool {
		return s.Allowed.Allows(host, 0) || o.Protocol == controls.ICMP && s.Allowed.AllowsHost(host)
	}) {
		return true, false
	}
	for wide := int(firstPort); wide <= int(o.LastPort); wide++ {
		port := uint16(wide)
		switch {
		case port == 53 && slices.Contains(s.Sandbox.Network.Resolvers, o.First),
			slices.ContainsFunc(hosts, func(host string) bool { return s.Allowed.Allows(host, port) }),
			o.Protocol == controls.TCP && isProxyAt(s, hosts, port):
		case len(names) == 0 && allowsNameOn(s, 0):
			return false, true
		case len(names) == 0 && allowsNameOn(s, port):
			mayBeNamed = true
		default:
			return false, false
		}
	}
	return !mayBeNamed, mayBeNamed
}

func isProxyAt(s Setting, hosts []string, port uint16) bool {
	return slices.ContainsFunc(routes(s), func(r route) bool {
		_, notAddress := netip.ParseAddr(r.proxy.Host)
		// Outside the lab the address of a name is not known here.
		return r.proxy.Port == port && (slices.Contains(hosts, r.proxy.Host) || notAddress != nil && r.proxy.Host != "localhost" && !s.Host.InLab)
	})
}

func allowsNameOn(s Setting, port uint16) bool {
	for _, allowance := range s.Model.Network.Allow {
		if allowance.To.Name != "" && allowance.To.Name != "localhost" && allowance.To.Port == port {
			return true
		}
	}
	return false
}

func describeOpening(o controls.Opening) string {
	text := string(o.Protocol) + " " + o.First.String()
	if o.Last != o.First {
		text += "-" + o.Last.String()
	}
	switch {
	case o.FirstPort == o.LastPort:
		return fmt.Sprintf("%s port %d", text, o.FirstPort)
	case o.FirstPort > 1 || o.LastPort < math.MaxUint16:
		return fmt.Sprintf("%s ports %d-%d", text, o.FirstPort, o.LastPort)
	}
	return text
}
