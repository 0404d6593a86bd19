package monitor

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Sockets makes sockets in a lab's networks, as Lab.Socket does.
type Sockets func(lab.SocketKind) (*os.File, error)

func (s Sockets) open(kind lab.SocketKind) (int, error) {
	socket, err := s(kind)
	if err != nil {
		return -1, err
	}
	defer socket.Close()
	return unix.FcntlInt(socket.Fd(), unix.F_DUPFD_CLOEXEC, 0)
}

// maxSettings bounds what is read of resolv.conf and hosts.
const maxSettings = 1 << 20

// everyProtocol is ETH_P_ALL in the network's byte order.
func everyProtocol() int { return int(binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})) }

// Network reports each attempt to leave a lab directly, and stands in for the resolvers that the
// resolv.conf below root names. The lab's far network leads nowhere, so every attempt is refused.
func Network(root *os.File, sockets Sockets, allowed threatmodel.Network, decoys []Decoy, sink event.Sink) (*Sensor, error) {
	hostname, _ := os.Hostname()
	files := tree{root}
	s := newScope(allowed, hostname, files.readStart("/etc/resolv.conf", maxSettings), files.readStart("/etc/hosts", maxSettings))
	s.ownAddresses = []netip.Addr{lab.HostAddress()}
	sensor := &Sensor{Misses: []string{
		"network: what stays on the workload's loopback, or is refused by an inner sandbox, is not seen; nor is a decoy's token that is encoded, encrypted or split",
	}}
	socket, err := sockets.open(lab.SocketKind{Far: true, Family: unix.AF_PACKET, Type: unix.SOCK_RAW, Protocol: everyProtocol()})
	if err != nil {
		return nil, fmt.Errorf("watch the lab's packets: %w", err)
	}
	direct := &directWatch{scope: s, decoys: decoys, sink: sink}
	sensor.stops = append(sensor.stops, receive("packets", socket, sink, direct.handle))
	standIn := &resolver{scope: s, decoys: decoys, sink: sink}
	if err := standIn.serve(sockets, sensor); err != nil {
		sensor.Close()
		return nil, err
	}
	return sensor, nil
}

// directWatch reads the frames that reach the far network.
type directWatch struct {
	*scope
	decoys []Decoy
	sink   event.Sink
	seen   recent[flow, struct{}]
}

func (d *directWatch) handle(frame []byte, from unix.Sockaddr) {
	link, ok := from.(*unix.SockaddrLinklayer)
	if !ok || link.Pkttype == unix.PACKET_OUTGOING || link.Hatype == unix.ARPHRD_LOOPBACK {
		return
	}
	p, ok := parsePacket(after(frame, ethernetHeader))
	if !ok || p.chatter || d.isResolver(p.flow) {
		return
	}
	if _, seen := d.seen.get(p.flow); !seen && !p.fragment {
		e := d.attempt(p.flow)
		e.Decision = event.Refused
		if p.protocol == udp && p.to.Port() == dnsPort {
			if questions := parseQuery(p.payload); len(questions) > 0 {
				e.Detail += ", asking for " + plainName(questions[0].Name.String())
			}
		}
		if !e.Violation {
			e.Detail += "; allowed, but only through the proxy, which this client ignores"
		}
		d.sink(e)
	}
	d.seen.put(p.flow, struct{}{})
	reportTokens(d.sink, d.decoys, p.payload, "a packet to "+p.to.Addr().String())
}
