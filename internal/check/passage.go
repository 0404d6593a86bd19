package check

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/sandcheck/sandcheck/controls"
)

// This follows traffic through the rules that could be read: the sandbox's own, and then its host's.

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

// passage is what rules do with one kind of traffic. They stop all that it leaves out.
type passage struct {
	open, diverted []controls.Opening
	// unread are the rules that may let more pass.
	unread []string
}

// through returns the passage through one firewall, which may be nil.
func (t traffic) through(rules *controls.Firewall) passage {
	if rules == nil {
		all := everything(t.ipv6)
		return passage{open: []controls.Opening{t.to(all.Addr(), netipx.PrefixLastIP(all))}}
	}
	isOther := func(o controls.Opening) bool { return o.Protocol != t.protocol || o.First.Is6() != t.ipv6 }
	otherFamily := []string{"ip6 ", "ip6tables"}
	if t.ipv6 {
		otherFamily = []string{"ip ", "iptables"}
	}
	return passage{
		open: slices.DeleteFunc(slices.Clone(rules.Openings), isOther), diverted: slices.DeleteFunc(slices.Clone(rules.Diverted), isOther),
		unread: slices.DeleteFunc(slices.Clone(rules.Unread), func(rule string) bool {
			return strings.HasPrefix(rule, otherFamily[0]) || strings.HasPrefix(rule, otherFamily[1])
		}),
	}
}

// to is this traffic to every port of some addresses.
func (t traffic) to(first, last netip.Addr) controls.Opening {
	return controls.Opening{Protocol: t.protocol, First: first, Last: last, LastPort: math.MaxUint16}
}

// maxOverlaps bounds the work of comparing two firewalls.
const maxOverlaps = 10_000_000

// then returns the passage through these rules and then through others.
func (p passage) then(next passage) passage {
	if len(p.open) == 0 {
		return p
	}
	if len(p.open)*(len(next.open)+len(next.diverted)) > maxOverlaps {
		return passage{diverted: p.diverted, unread: append(slices.Clone(p.unread), "the rules of the sandbox and its host are too many to compare")}
	}
	both := passage{diverted: slices.Clone(p.diverted), unread: slices.Concat(p.unread, next.unread)}
	for _, o := range p.open {
		both.open, both.diverted = append(both.open, clip(o, next.open)...), append(both.diverted, clip(o, next.diverted)...)
	}
	return both
}

// clip returns the parts of some openings that lie within another.
func clip(within controls.Opening, openings []controls.Opening) (parts []controls.Opening) {
	for _, o := range openings {
		if o.First.Less(within.First) {
			o.First = within.First
		}
		if within.Last.Less(o.Last) {
			o.Last = within.Last
		}
		o.FirstPort, o.LastPort = max(o.FirstPort, within.FirstPort), min(o.LastPort, within.LastPort)
		if o.First.Compare(o.Last) <= 0 && o.FirstPort <= o.LastPort {
			parts = append(parts, o)
		}
	}
	return parts
}

// pastHost is the passage to other machines, and toHost that to the host itself.
func (t traffic) pastHost(s Setting) passage {
	return t.through(s.Sandbox.Firewall).then(t.through(s.Sandbox.Network.PastHost))
}

func (t traffic) toHost(s Setting) passage {
	return t.through(s.Sandbox.Firewall).then(t.through(s.Sandbox.Network.ToHost))
}

// toward returns the passage that leads to an address. It is empty where no route does.
func (t traffic) toward(s Setting, address netip.Addr) passage {
	network := s.Sandbox.Network
	switch route := routeTo(network.Routes, address); {
	case route.Kind == controls.NoRoute:
		return passage{}
	case isHosts(s, address):
		return t.toHost(s)
	case isOnLink(route):
		return t.through(s.Sandbox.Firewall)
	}
	return t.pastHost(s)
}

func isOnLink(r controls.Route) bool { return r.Kind == controls.OnLink && r.Bits > 0 }

// isHosts reports whether an address is, or may stand for, the host of a sandbox with a network of its own.
func isHosts(s Setting, address netip.Addr) bool {
	network := s.Sandbox.Network
	return !sharesNetwork(s) && (slices.Contains(network.Gateways, address) || slices.Contains(network.HostAddresses, address))
}

func hasEveryPort(o controls.Opening) bool { return o.FirstPort <= 1 && o.LastPort == math.MaxUint16 }

// canSend reports whether the sandbox has a link, and can make a socket with which to use it.
func canSend(s Setting) bool {
	packets, _ := s.Sandbox.Syscalls.Call(controls.CallPacketSocket)
	return s.Sandbox.Network != nil && len(s.Sandbox.Network.Interfaces) > 0 && (packets.Open || !closedBySandbox(s, controls.CallInetSocket))
}
