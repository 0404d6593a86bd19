package threatmodel

import (
	"fmt"
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

// The world of these tests is small, so that entries often overlap and every case can be tried.
var (
	testNames = []string{"test", "a.test", "b.test", "x.a.test", "xa.test", "y.x.a.test"}
	testBases = []netip.Addr{netip.MustParseAddr("198.18.0.0"), netip.MustParseAddr("2001:db8::")}
)

const testAddresses, testPorts = 8, 3

func nth(base netip.Addr, n int) netip.Addr {
	for range n {
		base = base.Next()
	}
	return base
}

func drawDestination(t *rapid.T) Destination {
	d := Destination{Port: rapid.Uint16Range(0, testPorts).Draw(t, "port")}
	switch form := rapid.IntRange(0, 9).Draw(t, "form"); {
	case form == 9:
		d.Subdomains = true
	case form > 5:
		d.Name, d.Subdomains = rapid.SampledFrom(testNames).Draw(t, "name"), rapid.Bool().Draw(t, "subdomains")
	default:
		addr := nth(rapid.SampledFrom(testBases).Draw(t, "base"), rapid.IntRange(0, testAddresses-1).Draw(t, "address"))
		d.Addresses = netip.PrefixFrom(addr, addr.BitLen()-rapid.IntRange(0, 3).Draw(t, "size")).Masked()
	}
	return d
}

func drawNetwork(t *rapid.T) (n Network) {
	for _, d := range rapid.SliceOfN(rapid.Custom(drawDestination), 0, 20).Draw(t, "allow") {
		n.Allow = append(n.Allow, Allowance{To: d})
	}
	for _, d := range rapid.SliceOfN(rapid.Custom(drawDestination), 0, 2).Draw(t, "deny") {
		n.Deny = append(n.Deny, Denial{To: d})
	}
	return n
}

func TestDestinationTextRoundTrips(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		if d := drawDestination(t); mustDestination(d.String()) != d {
			t.Fatalf("%#v came back changed from %q", d, d)
		}
	})
}

func TestMatcherAgreesWithNetwork(t *testing.T) {
	hosts := append([]string{}, testNames...)
	for i := range testAddresses + 1 {
		hosts = append(hosts, nth(testBases[0], i).String(), nth(testBases[1], i).String())
	}
	property.Check(t, func(t *rapid.T) {
		n := drawNetwork(t)
		m := n.Matcher()
		for _, host := range hosts {
			somePort := false
			for port := uint16(1); port <= testPorts+1; port++ {
				want := n.Allows(host, port)
				somePort = somePort || want
				if m.Allows(host, port) != want {
					t.Fatalf("Allows(%s, %d) is not %t", host, port, want)
				}
			}
			if m.AllowsHost(host) != somePort {
				t.Fatalf("AllowsHost(%s) is not %t", host, somePort)
			}
		}
	})
}

func TestRangeIsAllowedWhenEachMemberIs(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		n := drawNetwork(t)
		m := n.Matcher()
		base := rapid.SampledFrom(testBases).Draw(t, "base")
		firstPort := rapid.Uint16Range(1, testPorts).Draw(t, "first port")
		lastPort := rapid.Uint16Range(firstPort, testPorts+1).Draw(t, "last port")
		for first := range testAddresses {
			want := true
			for last := first; last <= testAddresses; last++ {
				for port := firstPort; port <= lastPort; port++ {
					want = want && n.Allows(nth(base, last).String(), port)
				}
				if m.AllowsRange(nth(base, first), nth(base, last), firstPort, lastPort) != want {
					t.Fatalf("addresses %d to %d: want %t", first, last, want)
				}
			}
		}
	})
}

func TestDenialWinsOverWiderAllowance(t *testing.T) {
	n := Network{
		Allow: []Allowance{{To: mustDestination("0.0.0.0/1")}, {To: mustDestination("128.0.0.0/1")}},
		Deny:  []Denial{{To: mustDestination("198.18.169.254:80")}},
	}
	if n.Allows("198.18.169.254", 80) || n.Allows("::ffff:198.18.169.254", 80) || !n.Allows("198.18.169.254", 81) {
		t.Error("the denial must cover its own port and no other")
	}
	m, first, last := n.Matcher(), netip.IPv4Unspecified(), netip.MustParseAddr("255.255.255.255")
	if m.AllowsRange(first, last, 0, 65535) || !m.AllowsRange(first, last, 81, 65535) {
		t.Error("a block must be allowed unless it holds the denial")
	}
	if m.AllowsRange(last, first, 81, 81) || m.AllowsRange(first, last, 82, 81) || m.AllowsRange(first, testBases[1], 81, 81) {
		t.Error("a malformed block is allowed")
	}
}

func BenchmarkMatcher(b *testing.B) {
	for _, n := range []int{10, 10000} {
		var network Network
		for i := range n {
			network.Allow = append(network.Allow, Allowance{To: Destination{Name: fmt.Sprintf("a%d.test", i), Port: 443}})
		}
		m := network.Matcher()
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				m.Allows("unlisted.test", 443)
			}
		})
	}
}
