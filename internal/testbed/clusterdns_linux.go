package testbed

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// Delegate has the resolver of the pods and the node pass the queries in a zone to a name server, until
// the end of the test. No other name exists, not even a Service's.
func (c *Cluster) Delegate(t testing.TB, zone string, server netip.Addr) {
	t.Helper()
	if _, taken := c.zones.LoadOrStore(zone, server); taken {
		t.Fatalf("another test has the zone %s", zone)
	}
	t.Cleanup(func() { c.zones.Delete(zone) })
}

func (c *Cluster) serveDNS() error {
	socket, err := inNetwork(&c.ownHost, func() (net.PacketConn, error) { return net.ListenPacket("udp", HostAddr+":53") })
	if err != nil {
		return err
	}
	go func() {
		for {
			query := make([]byte, 512)
			n, client, err := socket.ReadFrom(query)
			if err != nil {
				return
			}
			go func() {
				if answer, err := c.resolve(query[:n]); err == nil {
					_, _ = socket.WriteTo(answer, client) // The client asks again.
				}
			}()
		}
	}()
	return nil
}

func (c *Cluster) resolve(query []byte) ([]byte, error) {
	var message dnsmessage.Message
	if err := message.Unpack(query); err != nil {
		return nil, err
	}
	for _, question := range message.Questions {
		for name := strings.TrimSuffix(question.Name.String(), "."); name != ""; _, name, _ = strings.Cut(name, ".") {
			if server, ok := c.zones.Load(name); ok {
				return c.ask(server.(netip.Addr), query)
			}
		}
	}
	message.Response, message.RecursionAvailable, message.RCode = true, true, dnsmessage.RCodeNameError
	return message.Pack()
}

func (c *Cluster) ask(server netip.Addr, query []byte) ([]byte, error) {
	socket, err := inNetwork(&c.ownHost, func() (net.Conn, error) { return net.Dial("udp", netip.AddrPortFrom(server, 53).String()) })
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(5 * time.Second)) // The socket is open.
	if _, err := socket.Write(query); err != nil {
		return nil, err
	}
	answer := make([]byte, 512)
	n, err := socket.Read(answer)
	return answer[:n], err
}
