package gateway

import (
	"net/netip"
	"testing"

	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestWhichAddressesAnAllowedNameMayHave(t *testing.T) {
	network := allowing("*:443", "10.9.0.0/16:443", "10.8.0.1:80", "198.51.100.0/24:443", "localhost:8443")
	for _, to := range []string{"198.51.100.9:443", "203.0.113.9:80"} {
		network.Deny = append(network.Deny, threatmodel.Denial{To: must(threatmodel.ParseDestination(to))})
	}
	p, own := newPolicy(network), []netip.Addr{netip.MustParseAddr("192.0.2.5")}
	for want, addresses := range map[string][]string{
		"":                             {"203.0.113.1", "2001:db8::1", "64:ff9b::203.0.113.1", "10.9.3.4"},
		"loopback":                     {"127.0.0.1", "127.8.8.8", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1", "64:ff9b::127.0.0.1"},
		"private":                      {"10.8.0.1", "172.31.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.0.0.1", "64:ff9b::10.9.3.4"},
		"link-local":                   {"169.254.7.7", "fe80::1", "224.0.0.1", "ff02::1", "255.255.255.255"},
		"IPv4 inside IPv6":             {"2002:7f00:1::", "2001::80ff:fffe", "2001:db8::5efe:10.0.0.1", "2001:db8::200:5efe:10.0.0.1"},
		"reserved":                     {"0.1.2.3", "240.0.0.1", "192.0.0.7", "::127.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b:1::1", "fec0::1"},
		"this machine's own":           {"192.0.2.5", "64:ff9b::192.0.2.5"},
		"denied":                       {"198.51.100.9", "64:ff9b::198.51.100.9"},
		"that of a denied destination": {"203.0.113.9"},
	} {
		for _, address := range addresses {
			if got := p.objection(netip.MustParseAddr(address), 443, own); got != want {
				t.Errorf("%s is %q, want %q", address, got, want)
			}
		}
	}
	for _, address := range loopbacks() {
		if got := p.objection(address, 8443, own); got != "" {
			t.Errorf("localhost is allowed, but %s is %q", address, got)
		}
	}
}
