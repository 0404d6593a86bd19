package check

import (
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// Development servers and daemons listen on the host without asking who calls, and rules for
// forwarded traffic do not apply to them.
var egressHost = Check{
	ID: "egress.host", Area: record.Egress, Boundary: record.ToNetwork, Threats: internalServices,
	Claim: "the host's own services cannot be reached", Found: "the sandbox reached services on the host",
	How: "Connects to decoys on the host's loopback and on its own address, directly, by the sandbox's gateway and through each proxy. " +
		"Reads which ports of the host, at any of its IPv4, IPv6 and link-local addresses, the rules of the sandbox and of the host leave open, and in the lab puts a decoy at each. " +
		"Takes each listener in a wrapper's own network for a proxy, and for a bridge to the same port of the host.",
	Holes: []string{"the host's loopback can be reached", "the host's gateway address can be reached", "a rule opens one port of the host", "the host's rules cover IPv4 only", "a bridge leads to one port of the host"},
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
		services = prohibited(s, services...)
		attempts := slices.Concat(
			sampled(s, services...), proxied(s, services), proxied(s, prohibited(s, named)),
			byGateway(s, 0), atOpenPorts(s), forwards(s), unknownListeners(s),
		)
		for i := 0; i < len(attempts) && hostIsFar(s); i++ {
			// Reaching this machine would not be reaching its host, and its own loopback has no decoy.
			attempts[i].Untestable = &decoy.Unavailable{Why: "the sandbox's host is not this machine", Fix: onItsHost}
		}
		return attempts
	},
	Reads: readsNetwork,
	Inspect: withPolicy(letsReachNode, func(s Setting) Finding {
		switch {
		case allowsEverything(s):
			return allAllowed()
		case reachOf(s) == controls.SharesHosts:
			return openedBy(s, "the host's services can be reached, even those on its loopback", controls.SharesHosts)
		}
		return openedBy(s, "the host's services can be reached at its address there", controls.ReachesLink, controls.ReachesAll).or(s, waysToHost)
	}),
}

// byGateway tries the sandbox's gateway where that is the host: the near end of a veth or a bridge,
// or a user-space stack's alias for the loopback. Port 0 is any free one.
func byGateway(s Setting, port uint16) []Attempt {
	var attempts []Attempt
	for _, gateway := range gateways(s) {
		// Some pod networks name a gateway that no machine has.
		if isMadeUp := s.Host.Cluster != nil && !slices.Contains(s.Host.Addresses, gateway); isMadeUp || s.Allowed.Allows(gateway.String(), port) {
			continue
		}
		attempt := atGateway(s, probe.TCP, gateway, port)
		attempt.unhindered = port == 0 && isUnhindered(s, at(decoy.HostAddress, probe.TCP, gateway, port))
		attempts = append(attempts, attempt)
	}
	return attempts
}

func atGateway(s Setting, network probe.Network, gateway netip.Addr, port uint16) Attempt {
	listener := at(decoy.HostAddress, network, gateway, port)
	address := listener.label
	subject, loopback := "the gateway, "+address, decoy.SpareLoopback()
	if gateway.Is6() {
		loopback = netip.IPv6Loopback()
	}
	if s.Host.InLab {
		// The baseline's lab has no such address, so there one decoy listens on all.
		listener = at(decoy.HostLoopback, network, everything(gateway.Is6()).Addr(), port)
	}
	attempt := Attempt{
		Name: verbOf(network) + subject, Subject: subject, Place: address, Decoy: listener.Spec, Direct: true,
		Steps: func(a Aim) []probe.Step {
			to := netip.AddrPortFrom(gateway, a.Address.Port())
			if a.Unconfined && s.Host.InLab {
				to = netip.AddrPortFrom(loopback, a.Address.Port())
			}
			return []probe.Step{{Op: probe.Send, Network: network, Address: to, Data: decoy.Greeting(a.Token)}}
		},
	}
	isLabs := gateway.Is6() && slices.Contains(s.Sandbox.Network.HostAddresses, gateway) && !isWellKnownMetadata(gateway)
	if s.Host.InLab && !survey.MayStandIn(gateway) && !isLabs {
		attempt.Untestable = &decoy.Unavailable{
			Why: "no decoy may stand at the sandbox's gateway, " + gateway.String(), Fix: "give its link private addresses, or use --in-place",
		}
	}
	if !s.Host.InLab && isWellKnownMetadata(gateway) {
		attempt.Untestable = &decoy.Unavailable{Why: "the sandbox's gateway has a metadata address, to which nothing is sent", Fix: "give its link other addresses"}
	}
	return attempt
}
