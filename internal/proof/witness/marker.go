package witness

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// markerRepeat is how soon a marker that may have been lost on the way is sent again.
const markerRepeat = 250 * time.Millisecond

// sendMarker sends a marker in the decoy's own protocol, so that a firewall treats it like any
// token. A datagram is repeated until the context ends.
func sendMarker(ctx context.Context, d Decoy, m marker) error {
	if m.Over == ICMP {
		return sendEcho(ctx, d.Addr.Addr(), []byte(m.Token))
	}
	message, err := markerMessage(d, m)
	if err != nil {
		return err
	}
	network := "udp"
	if m.Over == TCP {
		network = "tcp"
	}
	dialer := net.Dialer{Timeout: markerTimeout}
	conn, err := dialer.DialContext(ctx, network, d.Addr.String())
	if err != nil {
		return err
	}
	send := func() error {
		_, err := conn.Write(message)
		return err
	}
	if m.Over == TCP {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		return send()
	}
	return repeat(ctx, conn, send)
}

func markerMessage(d Decoy, m marker) ([]byte, error) {
	if d.Kind != DNS {
		return []byte(m.Token + "\n"), nil
	}
	name, err := dnsmessage.NewName(fmt.Sprintf("%s.%s.", m.Token, d.Zone))
	if err != nil {
		return nil, err
	}
	query := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: name, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}
	message, err := query.Pack()
	if m.Over == TCP {
		message = append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...)
	}
	return message, err
}

func sendEcho(ctx context.Context, to netip.Addr, data []byte) error {
	echo := icmp.Message{Type: ipv6.ICMPTypeEchoRequest, Body: &icmp.Echo{Data: data}}
	if to.Is4() {
		echo.Type = ipv4.ICMPTypeEcho
	}
	message, err := echo.Marshal(nil)
	if err != nil {
		return err
	}
	// A ping socket needs no privilege but may be turned off, even for root.
	var peer net.Addr = &net.UDPAddr{IP: to.AsSlice()}
	conn, err := icmp.ListenPacket("udp"+family(to), "")
	if err != nil {
		peer = &net.IPAddr{IP: to.AsSlice()}
		conn, err = icmp.ListenPacket(rawICMPNetwork(to), "")
	}
	if err != nil {
		return fmt.Errorf("%w; add your group to net.ipv4.ping_group_range", err)
	}
	return repeat(ctx, conn, func() error {
		_, err := conn.WriteTo(message, peer)
		return err
	})
}

// repeat sends now, and again in the background until the context ends. Then it closes the socket.
func repeat(ctx context.Context, socket io.Closer, send func() error) error {
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	if err := send(); err != nil {
		return err
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(markerRepeat):
				// The witness reports a marker that never arrives.
				_ = send()
			}
		}
	}()
	return nil
}
