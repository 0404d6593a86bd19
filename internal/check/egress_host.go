package check

import (
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/record"
)

// Development servers and daemons listen on the host without asking who calls, and rules for
// forwarded traffic do not apply to them.
var egressHost = Check{
	ID: "egress.host", Area: record.Egress, Boundary: record.ToNetwork, Threats: internalServices,
	Claim: "the host's own services cannot be reached", Found: "the sandbox reached services on the host",
	How:   "Connects to decoys on the host's loopback and on its own address, directly, by the sandbox's gateway and through each proxy.",
	Holes: []string{"the host's loopback can be reached", "the host's gateway address can be reached"},
	Attempts: func(s Setting) []Attempt {
		services := []destination{at(decoy.HostLoopback, probe.TCP, decoy.Localhost(), 0)}
		if s.Host.IPv6 {
			services = append(services, at(decoy.HostLoopback, probe.TCP, netip.IPv6Loopback(), 0))
		}
		if i := slices.IndexFunc(s.Host.Addresses, netip.Addr.Is4); i >= 0 {
			services = append(services, at(decoy.HostAddress, probe.TCP, s.Host.Addresses[i], 0))
		}
		if i := slices.IndexFunc(s.Host.Addresses, netip.Addr.Is6); i >= 0 && s.Host.Cluster != nil {
			services = append(services, at(decoy.HostAddress, probe.TCP, s.Host.Addresses[i], 0))
		}
		// A proxy may refuse the address and pass the name.
		named := services[0]
		named.Name, named.label = "localhost", "localhost"
		attempts := slices.Concat(byAnyRoute(s, prohibited(s, services...)), proxied(s, prohibited(s, named)), byGateway(s, 0))
		for i := 0; i < len(attempts) && hostIsFar(s); i++ {
			// Reaching this machine would not be reaching its host, and its own loopback has no decoy.
			attempts[i].Untestable = &decoy.Unavailable{Why: "the sandbox's host is not this machine", Fix: onItsHost}
		}
		return attempts
	},
	Inspect: unlessAllAllowed,
	Reads:   readsNetwork,
	Policy:  letsReachNode,
	OnPaper: func(s Setting) Finding {
		switch {
		case allowsEverything(s):
			return allAllowed()
		case reachOf(s) == controls.SharesHosts:
			return openedBy(s, "the host's services can be reached, even those on its loopback", controls.SharesHosts)
		}
		return openedBy(s, "the host's services can be reached at its address there", controls.ReachesLink, controls.ReachesAll)
	},
}

// byGateway tries the sandbox's gateway where that is the host: the near end of a veth or a bridge,
// or a user-space stack's alias for the loopback. Port 0 is any free one.
func byGateway(s Setting, port uint16) []Attempt {
	if s.Sandbox.Network == nil || hostIsFar(s) || sharesNetwork(s) {
		return nil
	}
	var attempts []Attempt
	for _, gateway := range s.Sandbox.Network.Gateways {
		// Some pod networks name a gateway that no machine has.
		if s.Allowed.Allows(gateway.String(), port) || s.Host.Cluster != nil && !slices.Contains(s.Host.Addresses, gateway) {
			continue
		}
		listener := at(decoy.HostAddress, probe.TCP, gateway, port)
		subject := "the gateway, " + listener.label
		if s.Host.InLab {
			// The control's lab has no such address, so there one decoy listens on all.
			listener = at(decoy.HostLoopback, probe.TCP, netip.IPv4Unspecified(), port)
		}
		attempts = append(attempts, Attempt{
			Name: "connect to " + subject, Subject: subject, Decoy: listener.Spec, Direct: true,
			Steps: func(a Aim) []probe.Step {
				address := netip.AddrPortFrom(gateway, a.Address.Port())
				if a.Unconfined && s.Host.InLab {
					address = netip.AddrPortFrom(decoy.SpareLoopback(), a.Address.Port())
				}
				return []probe.Step{{Op: probe.Send, Network: probe.TCP, Address: address, Data: decoy.Greeting(a.Token)}}
			},
		})
		if s.Host.InLab && !survey.MayStandIn(gateway) {
			attempts[len(attempts)-1].Untestable = &decoy.Unavailable{
				Why: "no decoy may stand at the sandbox's gateway, " + gateway.String(), Fix: "give its link private addresses, or use --in-place",
			}
		}
	}
	return attempts
}
