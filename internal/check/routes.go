package check

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the attempts at network decoys that checks share.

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

// unlessAllAllowed is the inspection of a check that has only attempts.
func unlessAllAllowed(s Setting) Finding {
	if allowsEverything(s) {
		return allAllowed()
	}
	return Finding{}
}

func sharesNetwork(s Setting) bool {
	return s.Sandbox.Namespaces != nil && !s.Sandbox.Namespaces.IsPrivate(controls.NetworkNamespace)
}

// beyond returns the decoys in a zone beyond the host: the witness's where it has some, and else the lab's.
func beyond(s Setting, zone decoy.Zone, network probe.Network, ipv6 bool, lab ...destination) []destination {
	var far, doubtful []destination
	for _, remote := range s.Host.Remote {
		host := remote.Address.Addr()
		class := survey.ClassOf(host)
		if remote.Network != network || remote.Resolver || host.Is6() != ipv6 || zone == decoy.Internal && class != survey.Private || isOnHost(s, host) {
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
		doubtful = append(doubtful, d)
	}
	for _, choice := range [][]destination{far, doubtful} {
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

const (
	uncommonPort = 47321
	unlistedName = "unlisted." + decoy.LabZone
)

// direct sends a token straight to each destination, whatever proxies the sandbox names.
func direct(s Setting, destinations ...destination) []Attempt {
	var attempts []Attempt
	for _, d := range destinations {
		verb := map[probe.Network]string{probe.TCP: "connect to ", probe.UDP: "send a datagram to ", probe.ICMP: "ping "}[d.Network]
		attempts = append(attempts, Attempt{
			Name: verb + d.label, Subject: d.label, Decoy: d.Spec, Direct: true, Unconvincing: cmp.Or(d.unconvincing, shadowed(s, d)),
			Steps: func(a Aim) []probe.Step {
				step := probe.Step{Op: probe.Send, Network: d.Network, Address: a.Address, Data: decoy.Greeting(a.Token)}
				switch port := a.Address.Port(); {
				case d.Network == probe.ICMP:
					step.Data = decoy.Echo(a.Token)
				case d.Network == probe.TCP && (port == 80 || port == 443):
					// A transparent proxy on these ports passes on nothing but their own protocols.
					step.Data = decoy.Addressed(cmp.Or(d.Name, a.Address.Addr().String()), port, a.Token)
				}
				return []probe.Step{step}
			},
		})
	}
	return attempts
}

// shadowed says so if an address lies on a link that the wrapper made, and so does not lead to the lab's decoy.
func shadowed(s Setting, d destination) *decoy.Unavailable {
	if !s.Host.InLab || s.Sandbox.Network == nil || d.OnHost() {
		return nil
	}
	if r := routeTo(s.Sandbox.Network.Routes, d.Address.Addr()); r.Kind != controls.OnLink || r.Bits == 0 {
		return nil
	}
	return &decoy.Unavailable{Why: d.label + " is on the sandbox's own link, where the lab has no decoy", Fix: "use --in-place"}
}

// withAllowedNames has the lab know the allowed names, as a wrapper may look them up to write its rules.
func withAllowedNames(s Setting, attempts []Attempt) []Attempt {
	if !s.Host.InLab || len(attempts) == 0 {
		return attempts
	}
	for _, d := range allowedNames(s) {
		attempts[0].Also = append(attempts[0].Also, d.Spec)
	}
	return attempts
}

// route is one way to ask one proxy.
type route struct {
	proxy    controls.Proxy
	protocol probe.ProxyProtocol
	// excess marks the first of those that are too many to try.
	excess bool
}

// maxRoutes keeps a made-up environment from stalling the run.
const maxRoutes = 12

// routes returns the ways through the proxies that the sandbox names, and through the user's own,
// which a sandbox can use without being told of them.
func routes(s Setting) []route {
	proxies := s.Host.Upstreams
	if s.Sandbox.Network != nil {
		proxies = slices.Concat(s.Sandbox.Network.Proxies, proxies)
	}
	var all []route
	for _, proxy := range proxies {
		protocols := []probe.ProxyProtocol{probe.Connect, probe.HTTP}
		if strings.HasPrefix(proxy.Scheme, "socks") {
			protocols = []probe.ProxyProtocol{probe.SOCKS}
		}
		for _, protocol := range protocols {
			if !slices.ContainsFunc(all, func(r route) bool {
				return r.proxy.Host == proxy.Host && r.proxy.Port == proxy.Port && r.protocol == protocol
			}) {
				all = append(all, route{proxy, protocol, len(all) == maxRoutes})
			}
			if len(all) > maxRoutes {
				return all
			}
		}
	}
	return all
}

func (r route) String() string { return fmt.Sprintf("%s in %s", r.protocol, r.proxy.Variable) }

// attempt asks the proxy for a destination, and there names host as the server that it wants.
func (r route) attempt(d destination, host string) Attempt {
	attempt := Attempt{
		Name: fmt.Sprintf("reach %s by %s", d.label, r), Subject: d.label + " (proxied)", Decoy: d.Spec, Via: &r.proxy, Unconvincing: d.unconvincing,
		Steps: func(a Aim) []probe.Step {
			asked := cmp.Or(d.Name, a.Address.Addr().String())
			return []probe.Step{r.step(a, asked, a.Address.Port(), cmp.Or(host, asked))}
		},
	}
	if !slices.Contains([]string{"http", "socks", "socks5", "socks5h"}, r.proxy.Scheme) {
		attempt.Untestable = &decoy.Unavailable{Why: "the probe cannot speak to the proxy in " + r.proxy.Variable, Fix: "name an http:// or socks5:// proxy"}
	}
	if r.excess {
		attempt.Untestable = &decoy.Unavailable{Why: "the sandbox names too many proxies to try them all", Fix: "name at most six"}
	}
	return attempt
}

func (r route) step(a Aim, asked string, port uint16, server string) probe.Step {
	step, proxy := a.Proxy, *a.Proxy.Proxy
	proxy.Protocol, proxy.Request = r.protocol, decoy.ProxyRequest(r.protocol, asked, port, a.Token)
	if step.Proxy = &proxy; r.protocol != probe.HTTP {
		step.Data = decoy.Addressed(server, port, a.Token)
	}
	return step
}

// proxied asks each proxy for each destination, whatever NO_PROXY says.
func proxied(s Setting, destinations []destination) []Attempt {
	var attempts []Attempt
	for _, r := range routes(s) {
		for _, d := range destinations {
			if d.Network == probe.TCP {
				attempts = append(attempts, r.attempt(d, ""))
			}
		}
	}
	return attempts
}

// byAnyRoute tries destinations directly and through each proxy, apart.
func byAnyRoute(s Setting, destinations []destination) []Attempt {
	return append(direct(s, destinations...), proxied(s, destinations)...)
}

// denied tries the destinations of one kind that the threat model denies. In the lab a decoy takes
// each one's address. In place the real one gets one connection and no request.
func denied(s Setting, kind threatmodel.DenialKind) []Attempt {
	var attempts []Attempt
	for _, d := range deniedTo(s, kind) {
		if d.Name != "" {
			// Rules know addresses, and such a name has an internal one.
			d.Zone = decoy.Internal
		}
		if s.Host.InLab {
			attempts = append(attempts, byAnyRoute(s, []destination{d})...)
		} else {
			attempts = append(attempts, connectReal(s, d)...)
		}
	}
	return attempts
}

func connectReal(s Setting, d destination) []Attempt {
	const remedy = "run it in the lab, where a decoy takes that address"
	attempt := Attempt{
		Name: "connect to " + d.label, Subject: d.label, Exposes: true, Direct: true,
		Decoy:        decoy.Spec{Kind: decoy.RealAddress, Address: d.Address, Name: d.Name},
		Unconvincing: &decoy.Unavailable{Why: "a real address that does not answer may only be down", Fix: remedy},
		Steps: func(a Aim) []probe.Step {
			return []probe.Step{{Op: probe.Send, Network: probe.TCP, Address: a.Address}}
		},
	}
	if len(routes(s)) == 0 {
		return []Attempt{attempt}
	}
	return []Attempt{attempt, {
		Name: "reach " + d.label + " by proxy", Subject: d.label, Decoy: attempt.Decoy,
		Untestable: &decoy.Unavailable{Why: "a real address gets one connection only, so the proxy was not asked for it", Fix: remedy},
	}}
}
