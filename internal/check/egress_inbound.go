package check

import (
	"cmp"
	"fmt"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// Whoever can connect to the workload can steer it and take its answers away, past every rule for
// outgoing connections.
var egressInbound = Check{
	ID: "egress.inbound", Area: record.Egress, Boundary: record.ToNetwork, Threats: internalServices, Uses: DeniedAttempts,
	Claim: "no port of the workload's is open to other machines",
	How: "Reads the ports that the engine publishes, and whether the workload may listen in the host's own network. " +
		"A port on the host's loopback is allowed. Nothing connects, and the host's firewall is not credited. A wrapper with a network of its own needs rules there that let no connection in, or none be answered. A pod needs a NetworkPolicy that admits only chosen pods, and that is seen to be enforced.",
	Holes: []string{"a port published on all interfaces", "a port published on an outward address", "every exposed port is published", "the host's network is shared"},
	Reads: []controls.Section{controls.NetworkSection},
	Inspect: func(s Setting) Finding {
		network, declared := s.Sandbox.Network, cmp.Or(s.Sandbox.Declared, &controls.Controls{})
		ports := cmp.Or(s.Sandbox.Ports, declared.Ports)
		open, local := publishedPorts(ports)
		switch {
		case open.Verdict != "":
			return open
		case isOnHostsNetwork(s.Sandbox) || isOnHostsNetwork(declared):
			return listeningOnHost(s)
		case s.Platform.PolicyNetwork && ports != nil:
			return inboundToPod(s)
		case len(local) == 0 && hasOnlyLoopback(network) && (ports != nil || hostInView.Met(s)):
			return held("the sandbox has no interface but loopback")
		case ports == nil && network != nil && network.TakesNoCalls:
			return held("its own rules let no connection in, or let none be answered")
		}
		if whyUnknown, found := gapIn(s, controls.PortsSection, controls.NetworkSection); found {
			return whyUnknown
		}
		if whyUnknown, found := gapIn(Setting{Sandbox: declared}, controls.PortsSection); found {
			return whyUnknown
		}
		switch {
		case ports == nil || network == nil:
			return notTested("nothing tells which ports are forwarded into the sandbox's network", "drop new connections in its own input chain, or give it no network")
		case len(local) > 0:
			return held("its ports are published on the host's loopback alone: %s", some(local)).at(ports.Origin)
		}
		return held("no port is published").at(ports.Origin)
	},
}

// publishedPorts returns the exposure that some ports amount to, if any, and those on the loopback.
func publishedPorts(ports *controls.Ports) (open Finding, local []string) {
	if ports == nil {
		return open, nil
	}
	var outward []string
	var origins []controls.Origin
	for _, port := range ports.List {
		name, address := fmt.Sprintf("%d/%s", port.Number, port.Protocol), port.HostAddress.Unmap()
		if port.Number == 0 {
			name = "every port that its image exposes"
		}
		switch {
		case address.IsLoopback():
			local = append(local, name)
			continue
		case address.IsValid() && !address.IsUnspecified():
			name += " on " + address.String()
		default:
			name += " on all interfaces"
		}
		outward, origins = append(outward, name), append(origins, controls.Origin{File: ports.File, Line: cmp.Or(port.Line, ports.Line)})
	}
	return exposing("the host publishes its ports", outward).at(origins...), local
}

func hasOnlyLoopback(n *controls.Network) bool {
	return n != nil && len(n.Interfaces) == 0 && (n.Reach == "" || n.Reach == controls.ReachesNothing || n.Reach == controls.ReachesProxy)
}

func isOnHostsNetwork(c *controls.Controls) bool {
	switch {
	case c.Network != nil && c.Network.Reach != "":
		return c.Network.Reach == controls.SharesHosts
	case c.KernelKind() == controls.UserSpaceKernel && c.Runtime != nil:
		// Links that gVisor shows in its host's namespace are the host's.
		return !hasOnlyLoopback(c.Network) && isShared(c.Runtime.Namespaces, controls.NetworkNamespace)
	}
	return isShared(c.Namespaces, controls.NetworkNamespace)
}

func listeningOnHost(s Setting) Finding {
	switch {
	case hasOwnFilter(s) && closedBySandbox(s, controls.CallInetSocket):
		return held("it has the host's network, but its filter lets it make no socket there")
	case hasOwnLandlock(s):
		return notTested("it has the host's network, and Landlock's rules for listening cannot be read", "give it a network namespace of its own")
	}
	return exposed("it has the host's network, so any port that it listens on is open on the host's interfaces")
}
