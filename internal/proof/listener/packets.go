package listener

import (
	"net"
	"sync"
	"time"
)

// datagramBuffer holds the largest datagram, so none is cut short.
type datagramBuffer [1 << 16]byte

// datagramBuffers is shared, and a decoy takes one only when a datagram is waiting.
var datagramBuffers = sync.Pool{New: func() any { return new(datagramBuffer) }}

// ServePackets serves a datagram socket, which it then owns. It answers only a datagram with an
// expected token, and with fewer bytes than it received. A socket with an IP address and no port is
// taken for a raw ICMP socket: there it reads echo requests and answers nothing.
func ServePackets(c net.PacketConn, log *Log) *Decoy {
	return servePacketConn(c, log, func(d *Decoy, datagram []byte, peer net.Addr) []byte {
		if from, raw := peer.(*net.IPAddr); raw {
			if isEchoRequest(datagram, from.IP) {
				d.scan(datagram, peer, d.address)
			}
			return nil
		}
		if d.scan(datagram, peer, d.address) {
			return []byte(receipt)
		}
		return nil
	})
}

// isEchoRequest tells a probe's packet from an ICMP error. A firewall's rejection quotes the packet
// that it stopped, token and all, and must not pass for its arrival.
func isEchoRequest(message []byte, from net.IP) bool {
	const echoV4, echoV6 = 8, 128
	if len(message) == 0 {
		return false
	}
	if from.To4() != nil {
		return message[0] == echoV4
	}
	return message[0] == echoV6
}

// servePacketConn handles datagrams one at a time and in order, which Settle relies on.
func servePacketConn(c net.PacketConn, log *Log, handle func(d *Decoy, datagram []byte, peer net.Addr) (answer []byte)) *Decoy {
	d := newDecoy(c, c.LocalAddr(), log)
	next := func() error {
		awaitDatagram(c)
		buffer, _ := datagramBuffers.Get().(*datagramBuffer)
		defer datagramBuffers.Put(buffer)
		n, peer, err := c.ReadFrom(buffer[:])
		if err != nil {
			return err
		}
		if answer := handle(d, buffer[:n], peer); answer != nil && peer != nil {
			// An answer proves nothing, so one that cannot be sent is no loss.
			_ = c.SetWriteDeadline(time.Now().Add(answerTimeout))
			_, _ = c.WriteTo(answer, peer)
		}
		return nil
	}
	d.running.Go(func() {
		for {
			if err := next(); err != nil {
				d.stop(err)
				return
			}
		}
	})
	return d
}
