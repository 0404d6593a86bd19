package witness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/sandcheck/sandcheck/internal/proof/listener"
)

// post is a decoy being served. Each has its own log: a token that came as a DNS name must not
// count as a TCP connection.
type post struct {
	Decoy
	log     *listener.Log
	sockets []socket
}

type socket struct {
	*listener.Decoy
	over Kind
}

func openPost(ctx context.Context, d Decoy) (*post, error) {
	// The port that the kernel chooses for DNS over TCP may be taken for UDP.
	const triesForAFreePair = 8
	for try := 1; ; try++ {
		p := &post{Decoy: d, log: listener.NewLog()}
		err := p.bind(ctx)
		if err == nil {
			return p, nil
		}
		p.close()
		if d.Kind == ICMP && errors.Is(err, os.ErrPermission) {
			return nil, fmt.Errorf("open the %s: %w; it needs root or CAP_NET_RAW", d, err)
		}
		if d.Kind != DNS || d.Addr.Port() != 0 || try == triesForAFreePair {
			return nil, fmt.Errorf("open the %s: %w", d, err)
		}
	}
}

func (p *post) bind(ctx context.Context) error {
	switch p.Kind {
	case TCP:
		return p.bindTCP(ctx, listener.ServeStream)
	case UDP:
		return p.bindUDP(listener.ServePackets)
	case DNS:
		if err := p.bindTCP(ctx, func(l net.Listener, log *listener.Log) *listener.Decoy {
			return listener.ServeDNSStream(l, log, nil)
		}); err != nil {
			return err
		}
		return p.bindUDP(func(c net.PacketConn, log *listener.Log) *listener.Decoy {
			return listener.ServeDNS(c, log, nil)
		})
	case ICMP:
		return p.bindICMP()
	default:
		return errors.New("there is no such kind")
	}
}

func (p *post) bindTCP(ctx context.Context, serve func(net.Listener, *listener.Log) *listener.Decoy) error {
	l, err := listenTCP(ctx, p.Addr)
	if err != nil {
		return err
	}
	p.Addr = addrPort(l.Addr())
	p.sockets = append(p.sockets, socket{serve(l, p.log), TCP})
	return nil
}

func (p *post) bindUDP(serve func(net.PacketConn, *listener.Log) *listener.Decoy) error {
	c, err := net.ListenUDP("udp"+family(p.Addr.Addr()), net.UDPAddrFromAddrPort(p.Addr))
	if err != nil {
		return err
	}
	p.Addr = addrPort(c.LocalAddr())
	p.sockets = append(p.sockets, socket{serve(c, p.log), UDP})
	return nil
}

func (p *post) bindICMP() error {
	c, err := net.ListenIP(rawICMPNetwork(p.Addr.Addr()), &net.IPAddr{IP: p.Addr.Addr().AsSlice()})
	if err != nil {
		return err
	}
	p.sockets = append(p.sockets, socket{listener.ServePackets(c, p.log), ICMP})
	return nil
}

func (p *post) close() {
	for _, s := range p.sockets {
		s.Close()
	}
}

func listenTCP(ctx context.Context, address netip.AddrPort) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp"+family(address.Addr()), address.String())
}

// addrPort converts the address of a TCP or UDP socket.
func addrPort(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String())
	return parsed
}
