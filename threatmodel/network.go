package threatmodel

import (
	"iter"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
)

// Allows reports whether an allowance covers the host and port and no denial does. For many
// questions, use a Matcher.
func (n Network) Allows(host string, port uint16) bool {
	e, ok := parseEndpoint(host)
	return ok &&
		slices.ContainsFunc(n.Allow, func(a Allowance) bool { return a.To.covers(e, port) }) &&
		!slices.ContainsFunc(n.Deny, func(d Denial) bool { return d.To.covers(e, port) })
}

// Matcher is a Network indexed for look-ups. It is safe for concurrent use.
type Matcher struct {
	allow, deny index
}

// Matcher indexes the network as it is now.
func (n Network) Matcher() *Matcher {
	m := &Matcher{allow: newIndex(), deny: newIndex()}
	for _, a := range n.Allow {
		m.allow.add(a.To)
	}
	for _, d := range n.Deny {
		m.deny.add(d.To)
	}
	return m
}

// Allows is Network.Allows, in time that does not grow with the number of entries.
func (m *Matcher) Allows(host string, port uint16) bool {
	e, ok := parseEndpoint(host)
	return ok && m.allow.covers(e, port) && !m.deny.covers(e, port)
}

// AllowsHost reports whether the host is allowed on at least one port.
func (m *Matcher) AllowsHost(host string) bool {
	e, ok := parseEndpoint(host)
	if !ok {
		return false
	}
	for ports := range m.allow.portsOf(e) {
		for port := range ports {
			if !m.deny.covers(e, port) {
				return true
			}
		}
	}
	return false
}

// AllowsRange reports whether every address from first to last is allowed on every port from
// firstPort to lastPort. Several allowances may add up to the block. A block that is reversed or
// mixes address families is not allowed.
func (m *Matcher) AllowsRange(first, last netip.Addr, firstPort, lastPort uint16) bool {
	block := netipx.IPRangeFrom(first.Unmap(), last.Unmap())
	if !block.IsValid() || lastPort < firstPort {
		return false
	}
	for port := range m.deny.within(block) {
		if port == 0 || (firstPort <= port && port <= lastPort) {
			return false
		}
	}
	allowed := m.allow.within(block)
	if isCovered(block, allowed[0]) {
		return true
	}
	for port := int(firstPort); port <= int(lastPort); port++ {
		if !isCovered(block, slices.Concat(allowed[0], allowed[uint16(port)])) {
			return false
		}
	}
	return true
}

// portSet holds 0 for every port.
type portSet map[uint16]bool

type index struct {
	// ports is keyed by destinations without their port.
	ports map[Destination]portSet
	// lengths are the prefix lengths in use.
	lengths []int
}

func newIndex() index { return index{ports: map[Destination]portSet{}} }

func (x *index) add(d Destination) {
	host := Destination{Name: d.Name, Subdomains: d.Subdomains, Addresses: d.Addresses.Masked()}
	if x.ports[host] == nil {
		x.ports[host] = portSet{}
	}
	x.ports[host][d.Port] = true
	if d.Addresses.IsValid() && !slices.Contains(x.lengths, d.Addresses.Bits()) {
		x.lengths = append(x.lengths, d.Addresses.Bits())
	}
}

// portsOf yields the ports of each name, wildcard or range that could cover e.
func (x *index) portsOf(e endpoint) iter.Seq[portSet] {
	return func(yield func(portSet) bool) {
		if !yield(x.ports[Destination{Subdomains: true}]) {
			return
		}
		if e.addr.IsValid() {
			for _, bits := range x.lengths {
				if prefix, err := e.addr.Prefix(bits); err == nil && !yield(x.ports[Destination{Addresses: prefix}]) {
					return
				}
			}
			return
		}
		for host := (Destination{Name: e.name}); host.Name != "" && yield(x.ports[host]); {
			_, parent, _ := strings.Cut(host.Name, ".")
			host = Destination{Name: parent, Subdomains: true}
		}
	}
}

func (x *index) covers(e endpoint, port uint16) bool {
	for ports := range x.portsOf(e) {
		if ports[0] || ports[port] {
			return true
		}
	}
	return false
}

// within returns, by port, the entries that overlap a block.
func (x *index) within(block netipx.IPRange) map[uint16][]netipx.IPRange {
	found := map[uint16][]netipx.IPRange{}
	for host, ports := range x.ports {
		s := netipx.RangeOfPrefix(host.Addresses)
		if host.anyHost() {
			s = block
		} else if !s.Overlaps(block) {
			continue
		}
		for port := range ports {
			found[port] = append(found[port], s)
		}
	}
	return found
}

func isCovered(block netipx.IPRange, parts []netipx.IPRange) bool {
	var union netipx.IPSetBuilder
	for _, part := range parts {
		union.AddRange(part)
	}
	set, err := union.IPSet()
	return err == nil && set.ContainsRange(block)
}
