package monitor

import (
	"encoding/binary"
	"net/netip"
	"strconv"
)

// protocol is an IP protocol's number.
type protocol uint8

const (
	icmp  protocol = 1
	igmp  protocol = 2
	tcp   protocol = 6
	udp   protocol = 17
	icmp6 protocol = 58

	ethernetHeader = 14
	dnsPort        = 53
)

func (p protocol) String() string {
	switch p {
	case icmp, icmp6:
		return "ICMP"
	case tcp:
		return "TCP"
	case udp:
		return "UDP"
	}
	return "IP protocol " + strconv.Itoa(int(p))
}

// flow is what the packets of one attempt have in common.
type flow struct {
	protocol protocol
	from, to netip.AddrPort
	// mark tells attempts with the same ends apart: a SYN's sequence number, an echo's identifier.
	mark uint32
}

func (f flow) hasPorts() bool { return f.protocol == tcp || f.protocol == udp }

// packet is an IP packet.
type packet struct {
	flow
	payload []byte
	// opens marks a SYN, and answers an echo reply or any other TCP segment.
	opens, answers bool
	// chatter is what kernels send by themselves. fragment is a piece after the first.
	chatter, fragment bool
}

func parsePacket(data []byte) (p packet, ok bool) {
	var from, to netip.Addr
	switch {
	case len(data) >= 20 && data[0]>>4 == 4:
		from, to = netip.AddrFrom4([4]byte(data[12:])), netip.AddrFrom4([4]byte(data[16:]))
		p.protocol, p.fragment = protocol(data[9]), binary.BigEndian.Uint16(data[6:])&0x1fff != 0
		p.payload = after(data, int(data[0]&15)*4)
	case len(data) >= 40 && data[0]>>4 == 6:
		from, to = netip.AddrFrom16([16]byte(data[8:])), netip.AddrFrom16([16]byte(data[24:]))
		p.protocol, p.payload = protocol(data[6]), data[40:]
		p.skipExtensions()
	default:
		return p, false
	}
	var fromPort, toPort uint16
	if body := p.payload; len(body) >= 8 && !p.fragment {
		if p.hasPorts() {
			fromPort, toPort = binary.BigEndian.Uint16(body), binary.BigEndian.Uint16(body[2:])
		}
		p.readTransport(body)
	}
	p.from, p.to = netip.AddrPortFrom(from, fromPort), netip.AddrPortFrom(to, toPort)
	return p, true
}

func (p *packet) skipExtensions() {
	const hopByHop, routing, fragment, destination = 0, 43, 44, 60
	for len(p.payload) >= 8 && !p.fragment {
		size := 8
		switch p.protocol {
		case hopByHop, routing, destination:
			size += 8 * int(p.payload[1])
		case fragment:
			p.fragment = binary.BigEndian.Uint16(p.payload[2:])>>3 != 0
		default:
			return
		}
		p.protocol, p.payload = protocol(p.payload[0]), after(p.payload, size)
	}
}

func (p *packet) readTransport(body []byte) {
	const syn, ack = 0x02, 0x10
	switch kind := body[0]; {
	case p.protocol == tcp && len(body) >= 20:
		p.opens = body[13]&(syn|ack) == syn
		p.answers, p.payload = !p.opens, after(body, int(body[12]>>4)*4)
		if p.opens {
			p.mark = binary.BigEndian.Uint32(body[4:])
		}
	case p.protocol == udp:
		p.payload = body[8:]
	case p.protocol == igmp:
		p.chatter = true
	case p.protocol == icmp:
		// Unreachable, redirect, time exceeded and parameter problem.
		p.chatter = kind == 3 || kind == 5 || kind == 11 || kind == 12
		p.answers, p.mark = kind == 0, uint32(binary.BigEndian.Uint16(body[4:]))
	case p.protocol == icmp6:
		// Errors, multicast listeners, and router and neighbour discovery.
		p.chatter = kind <= 4 || kind >= 130 && kind <= 137 || kind == 143
		p.answers, p.mark = kind == 129, uint32(binary.BigEndian.Uint16(body[4:]))
	}
}

func after(data []byte, header int) []byte { return data[min(header, len(data)):] }
