package procnet

import (
	"encoding/binary"
	"fmt"
	"os"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
)

// captured returns a file of /proc/net from a namespace with one veth, made on a little-endian machine.
func captured(t *testing.T, name string) string {
	t.Helper()
	needLittleEndian(t)
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func needLittleEndian(t *testing.T) {
	t.Helper()
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the kernel prints addresses in the machine's byte order")
	}
}

func reads[T any](t *testing.T, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestRoutes(t *testing.T) {
	var routes []string
	for _, r := range Routes(captured(t, "route"), captured(t, "ipv6_route")) {
		routes = append(routes, fmt.Sprint(r.Range(), "=", r.Kind))
	}
	// 192.0.2.0/24 has a gateway too, at a worse metric.
	reads(t, routes, "[0.0.0.0/0=gateway 10.200.0.0/24=link 192.0.2.0/24=none 203.0.113.0/24=none "+
		"2001:db8:1::/64=link 2001:db8:2::/48=gateway 2001:db8:2:3::/64=none]")
	reads(t, Gateways(captured(t, "route")), "[10.200.0.1 10.200.0.9]")
}

func TestAddresses(t *testing.T) {
	reads(t, Addresses(captured(t, "fib_trie")), "[10.200.0.2]")
}

func TestInterfaces(t *testing.T) {
	reads(t, Interfaces(captured(t, "dev")), "[eth0 p0]")
	const tunnels = "    lo: 0 0\n  sit0: 0 0\n tunl0: 0 0\n"
	reads(t, Interfaces(tunnels), "[]")
	reads(t, Interfaces(tunnels, Route{Link: "sit0", Route: controls.Route{Kind: controls.OnLink}}, Route{Link: "lo", Route: controls.Route{Kind: controls.NoRoute}}), "[sit0]")
}

func TestListeners(t *testing.T) {
	needLittleEndian(t)
	reads(t, Listeners(`  sl  local_address rem_address   st
   0: 0100007F:0C38 00000000:0000 0A
   1: 0100007F:0C38 0100007F:D431 01
   2: 00000000:0035 00000000:0000 07
   3: 00000000000000000000000001000000:0438 00000000000000000000000000000000:0000 0A
   4: 0000000000000000FFFF00000100007F:0050 00000000000000000000000000000000:0000 0A
`), "[127.0.0.1:3128 0.0.0.0:53 [::1]:1080 127.0.0.1:80]")
}

func TestUnixSockets(t *testing.T) {
	reads(t, UnixSockets(`Num       RefCount Protocol Flags    Type St Inode Path
0: 00000002 00000000 00010000 0001 01 1 /run/a b.sock
0: 00000003 00000000 00000000 0001 03 2 /run/a b.sock
0: 00000002 00000000 00010000 0001 01 3 @bus
0: 00000002 00000000 00000000 0002 01 4 /dev/log
0: 00000002 00000000 00010000 0001 01 5 relative.sock
0: 00000003 00000000 00000000 0001 03 6
`), "[{/dev/log true} {/run/a b.sock false} {@bus false}]")
}

func TestResolvers(t *testing.T) {
	reads(t, Resolvers("# nameserver 10.0.0.9\r\nsearch a.test\r\nnameserver\t10.0.0.1 # first\r\nnameserver fe80::1%eth0\r\n"), "[10.0.0.1 fe80::1]")
	reads(t, Resolvers("nameserver 10.0.0.1\nnameserver 10.0.0.2\nnameserver 10.0.0.3\nnameserver 10.0.0.4\n"), "[10.0.0.1 10.0.0.2 10.0.0.3]")
	reads(t, Resolvers(""), "[127.0.0.1]")
}

func TestHasNoSockets(t *testing.T) {
	reads(t, HasNoSockets("sockets: used 4\nTCP: inuse 0 orphan 0\nUDP: inuse 0 mem 0\n"), "true")
	reads(t, HasNoSockets("TCP6: inuse 1\nUDP6: inuse 0\n"), "false")
	reads(t, HasNoSockets(""), "false")
}

// The text may come from inside a sandbox.
func FuzzAnyText(f *testing.F) {
	f.Add("eth0 zz 0 0 0 0 0 FFFFFFFF\n00 ff 0 0 0 0 0 0 0 lo\n|-- x\n/32 host LOCAL\n0: : 0 0A")
	f.Fuzz(func(t *testing.T, text string) {
		routes := Routes(text, text)
		for _, r := range routes {
			if !r.Range().IsValid() {
				t.Errorf("%+v has no range", r)
			}
		}
		Interfaces(text, routes...)
		Gateways(text)
		Addresses(text)
		Listeners(text)
		UnixSockets(text)
		Resolvers(text)
		Addresses6(text)
		Services(text, true)
		UnixServices(text)
		for _, to := range PolicyRoutes(text) {
			if !to.IsValid() {
				t.Errorf("%v is no range", to)
			}
		}
	})
}
