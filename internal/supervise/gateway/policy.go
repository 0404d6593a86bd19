package gateway

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// endpoint is one host, in normal form, and one port.
type endpoint struct {
	host string
	port uint16
}

func (e endpoint) String() string { return net.JoinHostPort(e.host, strconv.Itoa(int(e.port))) }

// endpointOf fails for a wildcard, a range and every port.
func endpointOf(d threatmodel.Destination) (endpoint, bool) {
	_, single := d.Addr()
	return endpoint{d.Host(), d.Port}, d.Port != 0 && !d.Subdomains && (single || d.Name != "")
}

// parseEndpoint normalises as the threat model does, so that the two cannot disagree.
func parseEndpoint(hostPort string) (endpoint, bool) {
	d, err := threatmodel.ParseDestination(hostPort)
	e, exact := endpointOf(d)
	return e, err == nil && exact
}

// refusal is the reason why the threat model rules a destination out.
type refusal string

func (r refusal) Error() string { return string(r) }

const notAllowed refusal = "the threat model does not allow this destination"

// policy decides on destinations, and does no I/O.
type policy struct {
	allowed *threatmodel.Matcher
	// addressed has only the allowances that are written as addresses: "*" opens nothing internal.
	addressed *threatmodel.Matcher
	denials   []threatmodel.Denial
}

func newPolicy(network threatmodel.Network) *policy {
	addressed := threatmodel.Network{}
	for _, allowance := range network.Allow {
		to := allowance.To
		if to.Addresses.IsValid() {
			addressed.Allow = append(addressed.Allow, allowance)
		}
		if to.Name == localhost && !to.Subdomains {
			for _, address := range loopbacks() {
				loopback := threatmodel.Destination{Addresses: netip.PrefixFrom(address, address.BitLen()), Port: to.Port}
				addressed.Allow = append(addressed.Allow, threatmodel.Allowance{To: loopback})
			}
		}
	}
	return &policy{allowed: network.Matcher(), addressed: addressed.Matcher(), denials: network.Deny}
}

const localhost = "localhost"

func loopbacks() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

func (p *policy) allows(e endpoint) bool { return p.allowed.Allows(e.host, e.port) }

// objection says why an allowed host may not be reached at an address, or is empty.
func (p *policy) objection(address netip.Addr, port uint16, own []netip.Addr) string {
	reached := translated(address)
	kind := internalKind(reached)
	if kind == "" && slices.Contains(own, reached) {
		kind = "this machine's own"
	}
	for _, denial := range p.denials {
		if !denial.To.Addresses.Contains(address) && !denial.To.Addresses.Contains(reached) {
			continue
		}
		if denial.To.Port == 0 || denial.To.Port == port {
			return "denied"
		}
		kind = cmp.Or(kind, "that of a denied destination")
	}
	if p.addressed.Allows(address.String(), port) {
		return ""
	}
	return kind
}

// translated returns the IPv4 address that an IPv6 address stands for, as all do behind NAT64.
func translated(address netip.Addr) netip.Addr {
	if raw := address.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(address) {
		return netip.AddrFrom4([4]byte(raw[12:]))
	}
	return address.Unmap()
}

// internalKind is empty for an address on the internet.
func internalKind(address netip.Addr) string {
	within := func(ranges ...string) bool {
		return slices.ContainsFunc(ranges, func(r string) bool { return netip.MustParsePrefix(r).Contains(address) })
	}
	raw := address.As16()
	isatap := address.Is6() && raw[8]&^3 == 0 && string(raw[9:12]) == "\x00\x5e\xfe"
	switch class := survey.ClassOf(address); {
	case class != survey.Public && class != survey.StandIn:
		return string(class)
	case within("2001::/32", "2002::/16") || isatap:
		return "IPv4 inside IPv6"
	case within("0.0.0.0/8", "192.0.0.0/24", "240.0.0.0/4") || address.Is6() && !within("2000::/3"):
		return "reserved"
	}
	return ""
}
