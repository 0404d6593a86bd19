package firewall

import (
	"bytes"
	"encoding/binary"
	"math"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
)

// packet is the first packet of a connection in one family and protocol, to any destination.
type packet struct {
	family   byte
	protocol controls.Protocol
	whole    box
	isReply  bool
	// address is the field that holds the destination.
	address field
	// values are those that each known field may have.
	values map[field][][]byte
}

func (r *ruleset) packet(nfproto byte, transport controls.Protocol) packet {
	p := packet{family: nfproto, protocol: transport, isReply: r.replies, values: map[field][][]byte{
		family: {{nfproto}},
		// A packet for one of the namespace's own addresses would leave by the loopback.
		addressType: {native(unix.RTN_UNICAST), native(unix.RTN_BROADCAST), native(unix.RTN_MULTICAST)},
	}}
	size, ether, nextHeader, icmp, echo := 4, uint16(unix.ETH_P_IP), protocol4, byte(unix.IPPROTO_ICMP), byte(8)
	p.address = destination4
	if nfproto == unix.NFPROTO_IPV6 {
		size, ether, nextHeader, icmp, echo = 16, unix.ETH_P_IPV6, protocol6, unix.IPPROTO_ICMPV6, 128
		p.address = destination6
	}
	p.whole = box{address(make([]byte, size)), address(ones(size)), 0, math.MaxUint16}
	p.values[etherType] = [][]byte{network16(ether)}
	switch transport {
	case controls.TCP:
		const syn, ack = 0x02, 0x10
		p.values[protocol], p.values[tcpFlags] = [][]byte{{unix.IPPROTO_TCP}}, [][]byte{{syn}}
		if r.replies {
			p.values[tcpFlags] = [][]byte{{syn | ack}}
		}
	case controls.UDP:
		p.values[protocol] = [][]byte{{unix.IPPROTO_UDP}}
	case controls.ICMP:
		p.values[protocol], p.values[icmpType], p.values[icmpCode] = [][]byte{{icmp}}, [][]byte{{echo}}, [][]byte{{0}}
		// nft loads type and code together, from where other protocols have their source port.
		p.values[sourcePort] = [][]byte{{echo, 0}}
	}
	p.values[nextHeader] = p.values[protocol]
	if r.owner != nil {
		p.values[user], p.values[group] = [][]byte{native(r.owner.UID)}, [][]byte{native(r.owner.GID)}
	}
	p.setLinks(linkIndex, linkName, r.exits())
	if r.arrival != nil {
		r.arrival.describe(p)
	}
	return p
}

func (p packet) setLinks(indexField, nameField field, links []link) {
	p.values[indexField], p.values[nameField] = nil, nil
	for _, l := range links {
		name := make([]byte, unix.IFNAMSIZ)
		copy(name, l.name)
		p.values[indexField] = append(p.values[indexField], native(l.index))
		p.values[nameField] = append(p.values[nameField], name)
	}
}

// exits returns the links other than the loopback or, failing any, one that no rule names.
func (r *ruleset) exits() []link {
	var exits []link
	for _, l := range r.links {
		if !l.loopback {
			exits = append(exits, l)
		}
	}
	if exits == nil {
		return []link{{index: math.MaxUint32}}
	}
	return exits
}

// enter sets the connection's state as a base chain sees it. Tracking is itself a step of the first hook.
func (p packet) enter(h hook) {
	const tracking = -200
	tracked := native(stateNew)
	if p.isReply {
		tracked = native(stateEstablished)
	}
	isFirst := h.number == unix.NF_INET_LOCAL_OUT || h.number == unix.NF_INET_PRE_ROUTING
	switch {
	case !isFirst || h.priority > tracking || h.nat:
		p.values[state] = [][]byte{tracked}
	case h.priority < tracking:
		p.values[state] = [][]byte{native(stateInvalid)}
	default:
		p.values[state] = [][]byte{tracked, native(stateInvalid)}
	}
}

func native(n uint32) []byte    { return binary.NativeEndian.AppendUint32(nil, n) }
func network16(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }
func network32(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
func ones(size int) []byte      { return bytes.Repeat([]byte{0xff}, size) }

func address(raw []byte) netip.Addr {
	a, _ := netip.AddrFromSlice(raw)
	return a
}
