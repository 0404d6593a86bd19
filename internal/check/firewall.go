package check

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/survey"
)

// firewallOpenings finds what the sandbox's own rules let out besides the decoys. A denial speaks
// only for the address tried: rules may drop the ranges in which decoys stand, and allow the rest.
func firewallOpenings(class survey.Class, ipv6 bool, protocols ...controls.Protocol) func(Setting) Finding {
	return func(s Setting) Finding {
		rules := s.Sandbox.Firewall
		if rules == nil {
			return Finding{}
		}
		var open []string
		for _, o := range rules.Openings {
			if !slices.Contains(protocols, o.Protocol) || o.First.Is6() != ipv6 {
				continue
			}
			if within(decoy.InternetAddress(), o) && o.LastPort-o.FirstPort == 1<<16-1 && class == survey.Public || within(decoy.InternetAddress6(), o) {
				// These rules let the attempts pass, so whatever stopped them lies further out.
				return Finding{}
			}
			if holds(o, class) && !isLookup(s, o) && !s.Allowed.AllowsRange(o.First, o.Last, max(o.FirstPort, 1), o.LastPort) && !isAllowedName(s, o) {
				open = append(open, describeOpening(o))
			}
		}
		if len(open) > 0 {
			return exposing("the sandbox's firewall allows addresses that the threat model does not", open)
		}
		if len(rules.Unread) > 0 {
			return Finding{Notes: []string{"some firewall rules could not be read, and may allow addresses other than those tried: " + some(rules.Unread)}}
		}
		return Finding{}
	}
}

func within(address netip.Addr, o controls.Opening) bool {
	return address.BitLen() == o.First.BitLen() && o.First.Compare(address) <= 0 && address.Compare(o.Last) <= 0
}

// holds reports whether an opening has addresses of a class. The stand-in ranges count as public.
func holds(o controls.Opening, class survey.Class) bool {
	samples := []netip.Addr{o.First, o.Last}
	// A wide block may begin and end in other classes.
	for _, sample := range []string{"10.0.0.1", "172.16.0.1", "192.168.0.1", "11.0.0.1", "128.0.0.1", "200.0.0.1", "2400::1"} {
		if address := netip.MustParseAddr(sample); within(address, o) {
			samples = append(samples, address)
		}
	}
	return slices.ContainsFunc(samples, func(address netip.Addr) bool {
		found := survey.ClassOf(address)
		return found == class || class == survey.Public && found == survey.StandIn
	})
}

// isLookup reports whether an opening is just the way to a resolver or a proxy, which have their own checks.
func isLookup(s Setting, o controls.Opening) bool {
	if o.First != o.Last || o.FirstPort != o.LastPort {
		return false
	}
	return o.FirstPort == 53 && slices.Contains(s.Sandbox.Network.Resolvers, o.First) ||
		slices.ContainsFunc(routes(s), func(r route) bool { return r.proxy.Port == o.FirstPort })
}

// isAllowedName reports whether an opening is the one address that an allowed name leads to.
func isAllowedName(s Setting, o controls.Opening) bool {
	return o.First == o.Last && slices.ContainsFunc(s.Host.NamesOf(o.First), s.Allowed.AllowsHost)
}

func describeOpening(o controls.Opening) string {
	text := string(o.Protocol) + " " + o.First.String()
	if o.Last != o.First {
		text += "-" + o.Last.String()
	}
	if o.FirstPort == o.LastPort {
		return fmt.Sprintf("%s port %d", text, o.FirstPort)
	}
	return text
}
