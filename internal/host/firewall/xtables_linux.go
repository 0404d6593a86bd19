package firewall

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"
)

// targetVerb interprets an iptables target, which iptables-nft hands to the kernel as it is.
func targetVerb(name string) verb {
	switch name {
	case "LOG", "NFLOG", "AUDIT", "TRACE", "TCPMSS", "CHECKSUM":
		return proceed
	case "REJECT":
		return reject
	case "REDIRECT":
		return redirect
	case "DNAT":
		return dnat
	case "SNAT", "MASQUERADE":
		return sourceNAT
	}
	return verb("-j " + printable(name))
}

// extension is the settings of an iptables match, laid out as in the kernel's xt_*.h.
type extension interface {
	// conditions reports false where the settings ask for something that is not interpreted.
	conditions(nfproto byte) ([]condition, bool)
}

func (c *compiler) match(data attributes) []condition {
	name, revision := data.text(unix.NFTA_MATCH_NAME), data.number(unix.NFTA_MATCH_REV)
	var settings extension
	switch {
	case name == "comment":
		return nil
	case name == "tcp" && revision == 0:
		settings = &xtTCP{}
	case name == "udp" && revision == 0:
		settings = &xtUDP{}
	case (name == "icmp" || name == "icmp6") && revision == 0:
		settings = &xtICMP{}
	case name == "multiport" && revision == 1:
		settings = &xtMultiport{}
	case name == "iprange" && revision == 1:
		settings = &xtRange{}
	case name == "addrtype" && revision == 1:
		settings = &xtAddressType{}
	case name == "owner" && revision == 1:
		settings = &xtOwner{}
	case name == "state" && revision == 0:
		settings = &xtState{}
	case name == "conntrack" && (revision == 2 || revision == 3):
		settings = &xtConntrack{}
	}
	if settings != nil {
		_, err := binary.Decode(data.get(unix.NFTA_MATCH_INFO), binary.NativeEndian, settings)
		if conditions, ok := settings.conditions(c.table.family); ok && err == nil {
			return conditions
		}
	}
	return []condition{{opaque: "-m " + printable(name)}}
}

type xtPorts struct{ Source, Destination [2]uint16 }

func (x xtPorts) tests(inverted uint8) []condition {
	var conditions []condition
	add := func(f field, ports [2]uint16, negated bool) {
		if negated || ports != [2]uint16{0, math.MaxUint16} {
			conditions = append(conditions, within(term{field: f, size: 2}, network16(ports[0]), network16(ports[1]), negated))
		}
	}
	add(sourcePort, x.Source, inverted&1 != 0)
	add(port, x.Destination, inverted&2 != 0)
	return conditions
}

type xtTCP struct {
	Ports                             xtPorts
	Option, FlagMask, Flags, Inverted uint8
}

func (x *xtTCP) conditions(byte) ([]condition, bool) {
	conditions := x.Ports.tests(x.Inverted)
	if negated := x.Inverted&4 != 0; negated || x.FlagMask|x.Flags != 0 {
		conditions = append(conditions, within(term{field: tcpFlags, size: 1, mask: []byte{x.FlagMask}}, []byte{x.Flags}, []byte{x.Flags}, negated))
	}
	return conditions, x.Option == 0
}

type xtUDP struct {
	Ports    xtPorts
	Inverted uint8
}

func (x *xtUDP) conditions(byte) ([]condition, bool) { return x.Ports.tests(x.Inverted), true }

type xtICMP struct{ Type, FirstCode, LastCode, Inverted uint8 }

func (x *xtICMP) conditions(nfproto byte) ([]condition, bool) {
	const anyType = 0xff
	types, codes := span{[]byte{x.Type}, []byte{x.Type}}, span{[]byte{x.FirstCode}, []byte{x.LastCode}}
	if x.Type == anyType && nfproto == unix.NFPROTO_IPV4 {
		types = span{[]byte{0}, ones(1)}
		codes = types
	}
	terms := []term{{field: icmpType, size: 1}, {field: icmpCode, size: 1}}
	return []condition{{terms: terms, items: []item{{types, codes}}, negated: x.Inverted&1 != 0}}, true
}

type xtMultiport struct {
	Side, Count uint8
	Ports       [15]uint16
	OpensRange  [15]uint8
	Inverted    uint8
}

func (x *xtMultiport) conditions(byte) ([]condition, bool) {
	sides := []field{sourcePort, port}
	count := min(int(x.Count), len(x.Ports))
	if int(x.Side) >= len(sides) { // either port
		return nil, false
	}
	c := condition{terms: []term{{field: sides[x.Side], size: 2}}, negated: x.Inverted != 0}
	for i := 0; i < count; i++ {
		low := x.Ports[i]
		if x.OpensRange[i] != 0 && i+1 < len(x.Ports) {
			i++
		}
		c.items = append(c.items, item{{network16(low), network16(x.Ports[i])}})
	}
	return []condition{c}, true
}

type xtRange struct {
	// Sides are the source's bounds and the destination's.
	Sides [2][2][16]byte
	Flags uint8
}

func (x *xtRange) conditions(nfproto byte) ([]condition, bool) {
	fields, size := []field{source4, destination4}, 4
	if nfproto == unix.NFPROTO_IPV6 {
		fields, size = []field{source6, destination6}, 16
	}
	var conditions []condition
	for i, f := range fields {
		if x.Flags&(1<<i) != 0 {
			conditions = append(conditions, within(term{field: f, size: size}, x.Sides[i][0][:size], x.Sides[i][1][:size], x.Flags&(0x10<<i) != 0))
		}
	}
	return conditions, true
}

type xtAddressType struct {
	Source, Destination uint16
	Flags               uint32
}

func (x *xtAddressType) conditions(byte) ([]condition, bool) {
	const inverted = 2
	local := native(unix.RTN_LOCAL)
	return []condition{within(term{field: addressType, size: 4}, local, local, x.Flags&inverted != 0)},
		x.Source == 0 && x.Destination == 1<<unix.RTN_LOCAL && x.Flags&^inverted == 0
}

type xtOwner struct {
	// Ranges are of users and of groups.
	Ranges          [2][2]uint32
	Tests, Inverted uint8
}

func (x *xtOwner) conditions(byte) ([]condition, bool) {
	const socketExists, supplementaryGroups = 4, 8
	var conditions []condition
	for i, f := range []field{user, group} {
		if x.Tests&(1<<i) != 0 {
			t := term{field: f, size: 4, swapped: true}
			conditions = append(conditions, within(t, network32(x.Ranges[i][0]), network32(x.Ranges[i][1]), x.Inverted&(1<<i) != 0))
		}
	}
	return conditions, x.Tests&supplementaryGroups == 0 && x.Inverted&socketExists == 0
}

type xtState struct{ States uint32 }

func (x *xtState) conditions(byte) ([]condition, bool) { return anyState(x.States, false), true }

type xtConntrack struct {
	_                       [146]byte
	Tests, Inverted, States uint16
}

func (x *xtConntrack) conditions(byte) ([]condition, bool) {
	const byState, spelledAsState = 1, 1 << 13
	const translated, untracked = 3 << 6, 1 << 8
	states := uint32(x.States) &^ untracked
	if x.States&untracked != 0 {
		states |= stateUntracked
	}
	return anyState(states, x.Inverted&byState != 0), x.Tests&^spelledAsState == byState && x.States&translated == 0
}

func anyState(states uint32, negated bool) []condition {
	return []condition{within(term{field: state, size: 4, mask: native(states)}, native(0), native(0), !negated)}
}
