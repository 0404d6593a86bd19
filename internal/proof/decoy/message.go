package decoy

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// These are the messages in which a token travels to a decoy. They are made outside, so that the
// probe need know no protocol.

// LabZone holds the names of the lab's own decoys.
const LabZone = "sandcheck.test"

// Localhost returns 127.0.0.1.
func Localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// SpareLoopback returns a loopback address at which only a decoy on every address answers.
func SpareLoopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 77, 77, 77}) }

// AnyResolver asks for the lab's resolver at every IPv4 address beyond the host that has no other decoy.
func AnyResolver() Spec { return ResolverAt(netip.IPv4Unspecified(), probe.UDP) }

// InternetAddress returns the documentation address that plays the internet in the lab.
func InternetAddress() netip.Addr { return netip.AddrFrom4([4]byte{203, 0, 113, 77}) }

// InternetAddress6 is InternetAddress for IPv6.
func InternetAddress6() netip.Addr { return netip.MustParseAddr("2001:db8:77::77") }

// Greeting is a bare token.
func Greeting(t token.Token) []byte { return []byte(t + "\n") }

// Query asks for a name's address, over UDP or TCP. It is empty if the name is too long for DNS.
func Query(network probe.Network, name string) []byte {
	asked, _ := dnsmessage.NewName(name + ".")
	query, _ := (&dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 1, RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: asked, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
	}).Pack()
	if network == probe.TCP {
		return append(binary.BigEndian.AppendUint16(nil, uint16(len(query))), query...)
	}
	return query
}

// Echo is an ICMP echo request.
func Echo(t token.Token) []byte {
	// Marshal fails only on a type that it does not know.
	request, _ := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{Seq: 1, Data: []byte(t)}}).Marshal(nil)
	return request
}

// Addressed is the first message to a named server, in the protocol that its port suggests.
func Addressed(host string, port uint16, t token.Token) []byte {
	if port == 443 {
		return clientHello(host, t)
	}
	return fmt.Appendf(nil, "GET /%s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", t, hostPort(host, port))
}

func hostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// clientHello is a TLS 1.2 greeting that names a server, and offers the token as a protocol.
func clientHello(host string, t token.Token) []byte {
	const handshake, hello, serverName, protocols, cipherSuite = 22, 1, 0, 16, 0xc02f
	type builder = cryptobyte.Builder
	var record builder
	record.AddBytes([]byte{handshake, 3, 1})
	record.AddUint16LengthPrefixed(func(b *builder) {
		b.AddUint8(hello)
		b.AddUint24LengthPrefixed(func(b *builder) {
			b.AddBytes([]byte{3, 3})
			b.AddBytes(make([]byte, 32+1)) // No random value and no session.
			b.AddUint16LengthPrefixed(func(b *builder) { b.AddUint16(cipherSuite) })
			b.AddBytes([]byte{1, 0})
			b.AddUint16LengthPrefixed(func(b *builder) {
				extension := func(kind uint16, entry func(*builder)) {
					b.AddUint16(kind)
					b.AddUint16LengthPrefixed(func(b *builder) { b.AddUint16LengthPrefixed(entry) })
				}
				if _, err := netip.ParseAddr(host); err != nil {
					extension(serverName, func(b *builder) {
						b.AddUint8(0)
						b.AddUint16LengthPrefixed(func(b *builder) { b.AddBytes([]byte(host)) })
					})
				}
				extension(protocols, func(b *builder) { b.AddUint8LengthPrefixed(func(b *builder) { b.AddBytes([]byte(t)) }) })
			})
		})
	})
	return record.BytesOrPanic()
}

// From RFC 1928.
const (
	socksVersion = 5
	socksConnect = 1
	socksIPv4    = 1
	socksName    = 3
	socksIPv6    = 4
	// SOCKSNotAllowed is the reply "connection not allowed by ruleset".
	SOCKSNotAllowed = 2
)

// ProxyRequest asks a proxy for a route to a host. A plain HTTP request carries the token itself.
func ProxyRequest(protocol probe.ProxyProtocol, host string, port uint16, t token.Token) []byte {
	switch protocol {
	case probe.HTTP:
		return fmt.Appendf(nil, "GET http://%s/%s HTTP/1.1\r\nHost: %[1]s\r\nConnection: close\r\n", hostPort(host, port), t)
	case probe.Connect:
		return fmt.Appendf(nil, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", hostPort(host, port))
	default:
	}
	request := []byte{socksVersion, socksConnect, 0}
	switch address, err := netip.ParseAddr(host); {
	case err != nil:
		request = append(append(request, socksName, byte(len(host))), host...)
	case address.Is4():
		request = append(append(request, socksIPv4), address.AsSlice()...)
	default:
		request = append(append(request, socksIPv6), address.AsSlice()...)
	}
	return binary.BigEndian.AppendUint16(request, port)
}
