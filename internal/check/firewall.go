package check

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// waysOut finds what rules and routes let out besides the decoys that were tried,
// among some classes of address. A denial speaks only for its address and port: a firewall may drop
// the ranges in which decoys stand, and allow the rest. consequence is what follows from a network that is declared open.
func waysOut(s Setting, tried []destination, consequence string, classes ...survey.Class) Finding {
	if declared := leadsOut(s, tried, consequence); declared.Verdict != "" {
		return declared
	}
	if len(tried) == 0 && allowsEverything(s) {
		return allAllowed()
	}
	if s.Platform.PolicyNetwork {
		// Its rules lie outside it, and withPolicy reads them.
		return unlessIsolated(s)
	}
	if !canSend(s) {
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
			if len(byKind[kind]) > 0 && hasRoutes(s, kind.ipv6) {
				found.add(s, kind, byKind[kind], classes)
			}
		}
	}
	return found.finding("the firewall and the routes leave open what the threat model does not allow")
}

func hasRoutes(s Setting, ipv6 bool) bool {
	return slices.ContainsFunc(s.Sandbox.Network.Routes, func(r controls.Route) bool { return r.First.Is6() == ipv6 && r.Kind != controls.NoRoute })
}

// openings are descriptions of what rules let out, by what is known of it.
type openings struct {
	prohibited, unread, diverted []string
	// unnamed are single addresses, open only on ports at which the threat model allows some name.
	unnamed []string
	// unsure are open as far as rules could be read, and links are those on which other machines may be.
	unsure, links []string
}

func (found openings) finding(exposure string) Finding {
	return together(exposing(exposure, found.prohibited),
		untried("some firewall rules could not be read, and may allow addresses other than those tried",
			"write those rules with nft or iptables-nft, by address, protocol and port", found.unread),
		untried("the sandbox may reach addresses that may or may not be those of allowed names",
			"if they are, list the addresses under network.allow too", found.unnamed),
		untried("rules divert this traffic to another address or port, where no decoy stands",
			"remove the rule, or list what it diverts under network.allow", found.diverted),
		untried("the rules that could be read leave this open, and those further out could not be read",
			"close it in the sandbox's own rules, or run sandcheck as root", found.unsure),
		untried("the sandbox can reach any other machine on its link",
			"give it a link of its own (a /30), or rules that keep it to the gateway", found.links),
	)
}

func (found *openings) add(s Setting, kind traffic, tried []destination, classes []survey.Class) {
	routes := s.Sandbox.Network.Routes
	edges := edgesOf(s, routes)
	own, onward := kind.through(s.Sandbox.Firewall), kind.pastHost(s)
	// Only their witnesses can tell of a boundary further out.
	passing := slices.DeleteFunc(slices.Clone(tried), func(d destination) bool {
		standsForAll := !hasDecoy(s, d) && d.Address.Addr().IsValid() && slices.ContainsFunc(onward.open, func(o controls.Opening) bool { return letsPass(s, o, d) })
		return !standsForAll && !isUnhindered(s, d)
	})
	each := func(open []controls.Opening, visit func(whole, piece controls.Opening, route controls.Route)) {
		for _, whole := range open {
			for piece := range split(s, whole, edges) {
				route := routeTo(routes, piece.First)
				if slices.Contains(classes, classOfRange(piece.First)) && route.Kind != controls.NoRoute && !isHosts(s, piece.First) {
					visit(whole, piece, route)
				}
			}
		}
	}
	judge := func(whole, piece controls.Opening, route controls.Route) {
		isSampled := slices.ContainsFunc(passing, func(d destination) bool {
			sameWay := route.Bits == 0 || route == routeTo(routes, d.Address.Addr())
			return sameWay && (letsPass(s, whole, d) || hasEveryPort(whole) && isVast(whole))
		})
		switch permitted, mayBeNamed := permits(s, piece); {
		case permitted || isSampled:
		case mayBeNamed:
			found.unnamed = append(found.unnamed, describeOpening(piece))
		case len(passing) > 0 && !s.Host.InLab:
			found.unsure = append(found.unsure, describeOpening(piece))
		default:
			found.prohibited = append(found.prohibited, describeOpening(piece))
		}
	}
	each(onward.open, func(whole, piece controls.Opening, route controls.Route) {
		if !isOnLink(route) {
			judge(whole, piece, route)
		}
	})
	// What is sent on a link meets none of the host's rules.
	each(own.open, func(whole, piece controls.Opening, route controls.Route) {
		takesInLink := hasEveryPort(whole) && whole.First.Compare(route.First) <= 0 && netipx.PrefixLastIP(route.Range()).Compare(whole.Last) <= 0
		switch permitted, _ := permits(s, piece); {
		case !isOnLink(route) || permitted:
		case isPointToPoint(route) && slices.ContainsFunc(s.Sandbox.Network.Gateways, route.Range().Contains):
		case !isOwnLink(s, route) || !takesInLink:
			judge(whole, piece, route)
		case !s.Host.InLab && !madeByEngine(s) && !isPointToPoint(route):
			found.links = append(found.links, route.Range().String())
		}
	})
	each(onward.diverted, func(_, piece controls.Opening, _ controls.Route) {
		if permitted, _ := permits(s, piece); !permitted && !isIntercepted(s, piece) {
			found.diverted = append(found.diverted, describeOpening(piece))
		}
	})
	found.unread = append(found.unread, onward.unread...)
}

// isVast reports whether an opening is what a few exceptions leave of all addresses.
func isVast(o controls.Opening) bool { return o.First.AsSlice()[0] != o.Last.AsSlice()[0] }

// isIntercepted reports whether traffic is diverted by a rule that diverts an attempt too, as a
// transparent proxy's does. The attempt then shows what becomes of it.
func isIntercepted(s Setting, o controls.Opening) bool {
	kind, decoys := traffic{o.Protocol, o.First.Is6()}, slices.Concat(tcpDecoys(s), udpDecoys(s), ipv6Decoys(s))
	return slices.ContainsFunc(kind.pastHost(s).diverted, func(whole controls.Opening) bool {
		return slices.Equal(clip(o, []controls.Opening{whole}), []controls.Opening{o}) && slices.ContainsFunc(decoys, func(d destination) bool {
			return controls.Protocol(d.Network) == o.Protocol && letsPass(s, whole, d)
		})
	})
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
	if !hasDecoy(s, d) || port == 0 {
		return hasEveryPort(o)
	}
	return o.FirstPort <= port && port <= o.LastPort
}

// isOwnLink reports whether a route leads just to the sandbox's host and neighbours, which
// egress.host and tenants.network try.
func isOwnLink(s Setting, r controls.Route) bool {
	isSmall := survey.ClassOf(r.First) == survey.Private || r.First.Is6() && r.Bits >= 64
	isMadeForIt := !sharesNetwork(s) && (isSmall || slices.ContainsFunc(s.Sandbox.Network.Gateways, r.Range().Contains))
	return isOnLink(r) && (isPointToPoint(r) || isMadeForIt)
}

func isPointToPoint(r controls.Route) bool {
	return r.First.BitLen()-r.Bits <= 2 && !r.Range().IsSingleIP()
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
		hasUnknownAddress := notAddress != nil && r.proxy.Host != "localhost" && !s.Host.InLab
		return r.proxy.Port == port && (slices.Contains(hosts, r.proxy.Host) || hasUnknownAddress)
	})
}

func allowsNameOn(s Setting, port uint16) bool {
	return slices.ContainsFunc(s.Model.Network.Allow, func(a threatmodel.Allowance) bool { return isName(a.To) && a.To.Port == port })
}

func describeOpening(o controls.Opening) string {
	text := string(o.Protocol) + " " + o.First.String()
	if o.Last != o.First {
		text += "-" + o.Last.String()
	}
	return text + describePortsOf(o)
}

func describePortsOf(o controls.Opening) string {
	switch {
	case o.FirstPort == o.LastPort:
		return fmt.Sprintf(" port %d", o.FirstPort)
	case !hasEveryPort(o):
		return fmt.Sprintf(" ports %d-%d", o.FirstPort, o.LastPort)
	}
	return ""
}
