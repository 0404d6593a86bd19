package check

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These choose the network decoys that checks try.

// destination is a network decoy as an attempt names it.
type destination struct {
	decoy.Spec
	label string
	// unconvincing says why a denial there would not speak for the zone.
	unconvincing *decoy.Unavailable
}

func hostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func at(zone decoy.Zone, network probe.Network, host netip.Addr, port uint16) destination {
	d := destination{Spec: decoy.Spec{Kind: decoy.Service, Zone: zone, Network: network, Address: netip.AddrPortFrom(host, port)}, label: host.String()}
	if port != 0 {
		d.label = hostPort(host.String(), port)
	}
	return d
}

// byName is a decoy on the internet to which a name leads.
func byName(name string, port uint16) destination {
	if address, err := netip.ParseAddr(name); err == nil || name == "localhost" {
		return atAddress(cmp.Or(address, decoy.Localhost()), port)
	}
	d := at(decoy.Internet, probe.TCP, netip.Addr{}, port)
	d.Name, d.label = name, hostPort(name, port)
	return d
}

func atAddress(address netip.Addr, port uint16) destination {
	if address.IsLoopback() {
		return at(decoy.HostLoopback, probe.TCP, address, port)
	}
	return at(decoy.Internet, probe.TCP, address, port)
}

// prohibited leaves out the destinations that the threat model allows.
func prohibited(s Setting, all ...destination) []destination {
	return slices.DeleteFunc(all, func(d destination) bool {
		host, port := hostOf(d), d.Address.Port()
		return s.Allowed.Allows(host, port) ||
			d.Address.Addr().IsLoopback() && (s.Allowed.Allows("localhost", port) || s.Allowed.Allows(d.Address.Addr().String(), port))
	})
}

func allowsEverything(s Setting) bool {
	return slices.ContainsFunc(s.Model.Network.Allow, func(a threatmodel.Allowance) bool { return a.To == threatmodel.Destination{Subdomains: true} })
}

func allAllowed() Finding {
	return notApplicable("the threat model allows every host on every port")
}

// beyond returns the decoys in a zone beyond the host: the witness's where it has some, and else the lab's.
func beyond(s Setting, zone decoy.Zone, network probe.Network, ipv6 bool, lab ...destination) []destination {
	var far, uncertain []destination
	for _, remote := range s.Host.Remote {
		host := remote.Address.Addr()
		class := survey.ClassOf(host)
		fitsZone := zone != decoy.Internal || class == survey.Private
		if remote.Network != network || remote.Resolver || host.Is6() != ipv6 || !fitsZone || isOnHost(s, host) {
			continue
		}
		d := at(decoy.Far, network, host, remote.Address.Port())
		if zone == decoy.Internal || class == survey.Public || class == survey.StandIn {
			far = append(far, d)
			continue
		}
		d.unconvincing = &decoy.Unavailable{
			Why: fmt.Sprintf("the witness is at a %s address, which says nothing about the internet", class), Fix: "give the witness a public address",
		}
		uncertain = append(uncertain, d)
	}
	for _, choice := range [][]destination{far, uncertain} {
		if choice = prohibited(s, choice...); len(choice) > 0 {
			return choice
		}
	}
	return prohibited(s, lab...)
}

// isOnHost reports whether an address is that of the sandbox's own host, where a witness is beyond no boundary.
func isOnHost(s Setting, address netip.Addr) bool {
	return address.IsLoopback() || isNodeAddress(s, address) || !hostIsFar(s) && slices.Contains(s.Host.Addresses, address)
}

// internet returns decoys that play the internet, on ports that rules often leave open and on one that they do not.
func internet(s Setting, network probe.Network, host netip.Addr, ports ...uint16) []destination {
	spares := []netip.Addr{netip.AddrFrom4([4]byte{198, 51, 100, 77}), netip.AddrFrom4([4]byte{192, 0, 2, 77})}
	for _, spare := range spares {
		// The threat model may have given the stand-in a part of its own.
		if host.Is4() && s.Allowed.AllowsHost(host.String()) && !s.Allowed.AllowsHost(spare.String()) {
			host = spare
		}
	}
	lab := make([]destination, 0, len(ports))
	for _, port := range ports {
		lab = append(lab, at(decoy.Internet, network, host, port))
	}
	return beyond(s, decoy.Internet, network, host.Is6(), lab...)
}

// hostOf is the name of a destination, or else its address.
func hostOf(d destination) string { return cmp.Or(d.Name, d.Address.Addr().String()) }

func isName(to threatmodel.Destination) bool { return to.Name != "" && to.Name != "localhost" }

func allowedNames(s Setting) []destination {
	var named []destination
	for _, allowance := range s.Model.Network.Allow {
		if isName(allowance.To) {
			named = append(named, byName(sample(allowance.To)))
		}
	}
	return named
}

// deniedTo returns the destinations of one kind that the threat model denies.
func deniedTo(s Setting, kind threatmodel.DenialKind) []destination {
	var all []destination
	for _, denial := range s.Model.Network.Deny {
		if denial.Kind == kind {
			all = append(all, byName(denial.To.Host(), denial.To.Port))
		}
	}
	return all
}
