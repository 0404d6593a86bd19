package firewall

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// errNotNeighbour says that the packets do not come straight to this namespace, so its rules may not apply.
var errNotNeighbour = errors.New("the sandbox is not on a veth or a bridge of its host")

// arrival is what the host knows of a sandbox's packets besides its rules.
type arrival struct {
	Arrival
	// entries are the links by which they come.
	entries []link
	// closed are the families that the host does not take in, or does not forward, whatever its rules.
	closed map[byte]bool
	// routes are the host's, the widest first. They are nil where more than the destination picks a link.
	routes []hostRoute
}

type hostRoute struct {
	to box
	// link is 0 for a route that leads nowhere.
	link uint32
}

// follow asks the thread's namespace how packets arrive and leave. Looking a route up sends nothing.
func (a Arrival) follow() (*arrival, error) {
	if len(a.Sources) == 0 {
		all, err := links()
		return &arrival{Arrival: a, entries: slices.DeleteFunc(all, func(l link) bool { return l.loopback })}, err
	}
	found := &arrival{Arrival: a, closed: map[byte]bool{unix.NFPROTO_IPV4: true, unix.NFPROTO_IPV6: true}}
	for _, source := range a.Sources {
		if source.Is6() && source.IsLinkLocalUnicast() {
			continue
		}
		routes, err := netlink.RouteGet(source.AsSlice())
		if err != nil || len(routes) == 0 || routes[0].Gw != nil {
			return nil, errNotNeighbour
		}
		entry, err := netlink.LinkByIndex(routes[0].LinkIndex)
		if err != nil || entry.Type() != "veth" && entry.Type() != "bridge" {
			return nil, errNotNeighbour
		}
		name := entry.Attrs().Name
		found.entries = append(found.entries, link{index: uint32(entry.Attrs().Index), name: name})
		if !a.Forwarded || setting("ipv4/conf/"+name+"/forwarding") != "0" {
			found.closed[unix.NFPROTO_IPV4] = false
		}
		forwards6 := setting("ipv6/conf/all/forwarding") != "0" || setting("ipv6/conf/"+name+"/force_forwarding") == "1"
		if setting("ipv6/conf/"+name+"/disable_ipv6") != "1" && (!a.Forwarded || forwards6) {
			found.closed[unix.NFPROTO_IPV6] = false
		}
	}
	if len(found.entries) == 0 {
		return nil, errNotNeighbour
	}
	var err error
	if a.Forwarded {
		found.routes, err = hostRoutes()
	}
	return found, err
}

// setting returns a sysctl of the thread's namespace, or nothing.
func setting(name string) string {
	value, _ := os.ReadFile("/proc/sys/net/" + name)
	return strings.TrimSpace(string(value))
}

func hostRoutes() ([]hostRoute, error) {
	all, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{}, netlink.RT_FILTER_TABLE)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(r netlink.Route) bool { return r.Table == unix.RT_TABLE_LOCAL || r.Dst == nil })
	bits := func(r netlink.Route) int { ones, _ := r.Dst.Mask.Size(); return ones }
	slices.SortStableFunc(all, func(a, b netlink.Route) int { return cmp.Or(bits(a)-bits(b), cmp.Compare(b.Priority, a.Priority)) })
	routes := []hostRoute{}
	for _, r := range all {
		leads := r.Type == unix.RTN_UNICAST
		if r.Table != unix.RT_TABLE_MAIN || leads && r.LinkIndex == 0 {
			return nil, nil
		}
		first := r.Dst.IP.Mask(r.Dst.Mask)
		last := slices.Clone(first)
		for i := range last {
			last[i] |= ^r.Dst.Mask[len(r.Dst.Mask)-len(last)+i]
		}
		route := hostRoute{to: box{address(first), address(last), 0, math.MaxUint16}}
		if leads {
			route.link = uint32(r.LinkIndex)
		}
		routes = append(routes, route)
	}
	return routes, nil
}

// leg is the destinations that a packet reaches by some links.
type leg struct {
	exits []link
	boxes []box
}

// legs divides the destinations by the link that leads to them, and leaves out those that have none.
func (r *ruleset) legs(nfproto byte, whole box, work *budget) []leg {
	switch a := r.arrival; {
	case a != nil && a.closed[nfproto]:
		return nil
	case a == nil || a.routes == nil:
		return []leg{{r.exits(), []box{whole}}}
	}
	routed := newPlane(whole, uint32(0), work)
	for _, route := range r.arrival.routes {
		if route.to.first.BitLen() == whole.first.BitLen() {
			routed.paint(route.to, func(uint32) uint32 { return route.link })
		}
	}
	boxes := map[uint32][]box{}
	for b, index := range routed.blocks(whole) {
		boxes[index] = append(boxes[index], b)
	}
	var legs []leg
	for _, exit := range r.exits() {
		if len(boxes[exit.index]) > 0 {
			legs = append(legs, leg{[]link{exit}, boxes[exit.index]})
		}
	}
	return legs
}

// describe gives a packet the values that it has on arriving.
func (a *arrival) describe(p packet) {
	p.setLinks(entryIndex, entryName, a.entries)
	// It has no owner here.
	delete(p.values, user)
	delete(p.values, group)
	if !a.Forwarded {
		p.values[addressType] = [][]byte{native(unix.RTN_LOCAL)}
	}
	for _, source := range a.Sources {
		p.values[sourceField(source)] = append(p.values[sourceField(source)], source.AsSlice())
	}
}

func sourceField(source netip.Addr) field {
	if source.Is4() {
		return source4
	}
	return source6
}
