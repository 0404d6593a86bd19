package check

import (
	"iter"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
)

// This is the arithmetic on ranges of addresses that the reading of rules and routes needs.

func everything(ipv6 bool) netip.Prefix {
	if ipv6 {
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
}

// routeTo returns the narrowest route that covers an address.
func routeTo(routes []controls.Route, address netip.Addr) controls.Route {
	best := controls.Route{Bits: -1, Kind: controls.NoRoute}
	for _, r := range routes {
		if r.Range().Contains(address) && r.Bits > best.Bits {
			best = r
		}
	}
	return best
}

// classOfRange is the class of the addresses from one edge to the next. The stand-in ranges count as
// public, and those that lead to no host have no class.
func classOfRange(first netip.Addr) survey.Class {
	class := survey.ClassOf(first)
	if class != survey.Public && class != survey.StandIn {
		return class
	}
	if raw := first.AsSlice(); first.Is4() && (raw[0] == 0 || raw[0] >= 224) || first.Is6() && raw[0]>>5 != 1 {
		return ""
	}
	return survey.Public
}

// edgesOf returns, in order, the addresses at which the class, the route or an address's role may change.
func edgesOf(s Setting, routes []controls.Route) []netip.Addr {
	var ranges []netip.Prefix
	for _, text := range []string{
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3", "2000::/3", "fc00::/7",
	} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	for _, r := range routes {
		ranges = append(ranges, r.Range())
	}
	network := s.Sandbox.Network
	for _, address := range slices.Concat(network.Resolvers, network.Gateways, network.HostAddresses) {
		ranges = append(ranges, netip.PrefixFrom(address, address.BitLen()))
	}
	var edges []netip.Addr
	for _, r := range ranges {
		if r.IsValid() {
			edges = append(edges, r.Addr(), netipx.PrefixLastIP(r).Next())
		}
	}
	slices.SortFunc(edges, netip.Addr.Compare)
	return slices.Compact(edges)
}

// split cuts an opening at the edges, and after each address that a name has. Rules for
// neighbouring addresses are read as one opening.
func split(s Setting, o controls.Opening, edges []netip.Addr) iter.Seq[controls.Opening] {
	return func(yield func(controls.Opening) bool) {
		for rest := o; ; {
			piece := rest
			next, _ := slices.BinarySearchFunc(edges, rest.First.Next(), netip.Addr.Compare)
			switch {
			case rest.First == rest.Last:
			case len(s.Host.NamesOf(rest.First)) > 0:
				piece.Last = rest.First
			case next < len(edges) && edges[next].Compare(rest.Last) <= 0:
				piece.Last = edges[next].Prev()
			}
			if !yield(piece) || piece.Last == o.Last {
				return
			}
			rest.First = piece.Last.Next()
		}
	}
}
