package procnet

import (
	"cmp"
	"encoding/hex"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// Route is a line of a routing table.
type Route struct {
	controls.Route
	Link   string
	metric uint64
}

// From linux/route.h and linux/ipv6_route.h.
const (
	rejectFlag = 0x200
	localFlag  = 0x80000000
	// anycastFlag marks the address of a subnet's routers, which a forwarding host answers for itself.
	anycastFlag = 0x100000
)

// Routes returns the route in force for each range in /proc/net/route and /proc/net/ipv6_route, in
// order. It leaves out those that stay in the namespace or on a link's own scope.
func Routes(route, route6 string) []Route {
	var routes []Route
	add := func(to netip.Prefix, gateway netip.Addr, link string, flags, metric uint64) {
		r := Route{Route: controls.Route{First: to.Masked().Addr(), Bits: to.Bits(), Kind: controls.OnLink}, Link: link, metric: metric}
		switch first := to.Addr(); {
		case !to.IsValid() || flags&(localFlag|anycastFlag) != 0 || first.IsLoopback() || first.IsMulticast() || first.Is6() && first.IsLinkLocalUnicast():
			return
		case flags&rejectFlag != 0 || link == "*" || link == "lo":
			r.Kind = controls.NoRoute
		case gateway.IsValid() && !gateway.IsUnspecified():
			r.Kind = controls.ByGateway
		}
		routes = append(routes, r)
	}
	for f := range rows(route, 8) {
		to, _ := address(f[1])
		gateway, _ := address(f[2])
		if mask, err := strconv.ParseUint(f[7], 16, 32); err == nil {
			add(netip.PrefixFrom(to, bits.OnesCount64(mask)), gateway, f[0], number(f[3], 16), number(f[6], 10))
		}
	}
	for f := range rows(route6, 10) {
		add(netip.PrefixFrom(plainAddress(f[0]), int(number(f[1], 16))), plainAddress(f[4]), f[9], number(f[8], 16), number(f[5], 16))
	}
	slices.SortStableFunc(routes, func(a, b Route) int { return cmp.Or(a.Range().Compare(b.Range()), cmp.Compare(a.metric, b.metric)) })
	routes = slices.CompactFunc(routes, func(a, b Route) bool { return a.Range() == b.Range() })
	// Every IPv6 table ends in one of these, which is the same as none.
	return slices.DeleteFunc(routes, func(r Route) bool { return r.Bits == 0 && r.Kind == controls.NoRoute })
}

// Gateways returns the next hops in /proc/net/route, in order.
func Gateways(route string) []netip.Addr {
	var gateways []netip.Addr
	for f := range rows(route, 3) {
		if gateway, ok := address(f[2]); ok && !gateway.IsUnspecified() {
			gateways = append(gateways, gateway)
		}
	}
	slices.SortFunc(gateways, netip.Addr.Compare)
	return slices.Compact(gateways)
}

// Addresses returns the namespace's own IPv4 addresses in /proc/net/fib_trie, apart from the loopback's.
func Addresses(trie string) []netip.Addr {
	var own []netip.Addr
	var leaf netip.Addr
	for f := range rows(trie, 2) {
		if f[0] == "|--" {
			leaf, _ = netip.ParseAddr(f[1])
		} else if slices.Equal(f, []string{"/32", "host", "LOCAL"}) && leaf.Is4() && !leaf.IsLoopback() {
			own = append(own, leaf)
		}
	}
	slices.SortFunc(own, netip.Addr.Compare)
	return slices.Compact(own)
}

func number(digits string, base int) uint64 {
	n, _ := strconv.ParseUint(digits, base, 32)
	return n
}

// plainAddress decodes an address that the kernel printed byte by byte.
func plainAddress(digits string) netip.Addr {
	raw, _ := hex.DecodeString(digits)
	parsed, _ := netip.AddrFromSlice(raw)
	return parsed
}

// Address6 is a line of /proc/net/if_inet6.
type Address6 struct {
	netip.Addr
	Link  string
	Index uint32
	// Tentative says that it cannot be used yet.
	Tentative bool
}

// Scoped returns the address, with its link for a zone if it needs one.
func (a Address6) Scoped() netip.Addr {
	if a.IsLinkLocalUnicast() {
		return a.WithZone(a.Link)
	}
	return a.Addr
}

// Addresses6 returns the addresses in /proc/net/if_inet6, apart from the loopback's.
func Addresses6(table string) []Address6 {
	const tentative, failed = 0x40, 0x08
	var own []Address6
	for f := range rows(table, 6) {
		if address := plainAddress(f[0]); address.Is6() && !address.IsLoopback() {
			own = append(own, Address6{address, f[5], uint32(number(f[1], 16)), number(f[4], 16)&(tentative|failed) == tentative})
		}
	}
	return own
}

// PolicyRoutes returns the IPv4 ranges to which the numbered tables in /proc/net/fib_trie lead.
// /proc/net/route has only the main table.
func PolicyRoutes(trie string) []netip.Prefix {
	var ranges []netip.Prefix
	var leaf string
	numbered := false
	for f := range rows(trie, 1) {
		switch {
		case strings.HasSuffix(f[len(f)-1], ":"):
			numbered = f[0] == "Id"
		case f[0] == "|--":
			leaf = f[len(f)-1]
		case numbered && slices.Contains(f, "UNICAST"):
			if to, err := netip.ParsePrefix(leaf + f[0]); err == nil && to.Addr().Is4() {
				ranges = append(ranges, to.Masked())
			}
		}
	}
	return ranges
}
