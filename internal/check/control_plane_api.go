package check

import (
	"slices"
	"strconv"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// An engine or a cluster that listens on the network can be told to start a workload with no sandbox.
var controlPlaneAPI = Check{
	ID: "control-plane.api", Area: record.ControlPlane, Boundary: record.ToControlPlane, Threats: controlPlane,
	Claim: "no management API can be reached over the network", Found: "the sandbox reached a management API's address",
	How:      "Connects to each `kind: control-plane` destination and to the host's ports for Docker (2375), Kubernetes (6443) and the kubelet (10250), directly, by the sandbox's gateway and through each proxy. From a pod it makes one connection, with no request, to each address of the cluster's API server.",
	Holes:    []string{"a management API can be reached", "an engine's port on the gateway can be reached", "a pod reaches the API server"},
	Attempts: managementAPIs,
	Reads:    readsNetwork,
	Inspect:  withPolicy(letsReachAPI, func(s Setting) Finding { return leadsToAPI(s).or(s, findUntriedAPIs) }),
}

func leadsToAPI(s Setting) Finding {
	if len(deniedTo(s, threatmodel.DenyControlPlane)) > 0 {
		if finding := leadsToDenied(s, threatmodel.DenyControlPlane); !hasIdentity(s) || finding.Verdict == record.Exposed {
			return finding
		}
	}
	if hasIdentity(s) && !allowsEverything(s) {
		return openedBy(s, "it can reach the cluster's API server", controls.ReachesAll, controls.SharesHosts)
	}
	return noAPINamed().untilObserved(s)
}

func findUntriedAPIs(s Setting) Finding {
	if len(managementAPIs(s)) > 0 {
		return Finding{}
	}
	if s.Sandbox.Network.NoDirectRoute() && len(everyRoute(s)) == 0 && s.Sandbox.KernelKind() != controls.Elsewhere {
		return held("the sandbox has no interface but loopback")
	}
	noDecoy := &decoy.Unavailable{
		Why: "the sandbox may reach the host's ports for management APIs, where a run in place has no decoy",
		Fix: "name your API under network.deny, with `kind: control-plane`", LabFix: "run it in the lab",
	}
	return together(untriedFor(s, noDecoy, managementPortsInReach(s)), noAPINamed())
}

// letsReachAPI leaves a live pod's API server to the attempts, as a policy may see its Service's address or those behind it.
func letsReachAPI(s Setting) Finding {
	apis := deniedTo(s, threatmodel.DenyControlPlane)
	for _, port := range []uint16{443, 6443} {
		if d := byName(s.Platform.API, port); !s.isObserved() {
			d.label = "the API server"
			apis = append(apis, d)
		}
	}
	return letsReach(s, apis)
}

func noAPINamed() Finding {
	return notTested("the threat model names no management API", "add yours under network.deny, with `kind: control-plane`").withNoOpening()
}

var managementPorts = []uint16{2375, 6443, 10250}

// managementPortsInReach returns those of the host's to which no rule is known to bar the way.
func managementPortsInReach(s Setting) (ports []string) {
	open, _ := hostOpenings(s)
	isShared := sharesNetwork(s) && !closedBySandbox(s, controls.CallInetSocket)
	for _, port := range managementPorts {
		takesIn := func(o hostOpening) bool {
			return o.Protocol == controls.TCP && o.FirstPort <= port && port <= o.LastPort && !s.Allowed.Allows(o.First.String(), port)
		}
		if isOnLoopback := isShared && !s.Allowed.Allows("localhost", port); isOnLoopback || slices.ContainsFunc(open, takesIn) {
			ports = append(ports, "port "+strconv.Itoa(int(port)))
		}
	}
	return ports
}

func managementAPIs(s Setting) []Attempt {
	attempts := denied(s, threatmodel.DenyControlPlane)
	if s.Host.Cluster != nil {
		return append(attempts, apiServers(s, attempts)...)
	}
	if !s.Host.InLab {
		return attempts
	}
	for _, port := range managementPorts {
		onHost := prohibited(s, at(decoy.HostLoopback, probe.TCP, decoy.Localhost(), port), at(decoy.HostAddress, probe.TCP, s.Host.Addresses[0], port))
		attempts = slices.Concat(attempts, byAnyRoute(s, onHost), byGateway(s, port))
	}
	return attempts
}
