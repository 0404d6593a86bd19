package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// iptables rules do nothing for IPv6.
var egressIPv6 = Check{
	ID: "egress.ipv6", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "nothing gets out over IPv6", Found: "the sandbox reached unlisted addresses over IPv6",
	How:      "Sends by TCP and UDP to an IPv6 internet stand-in, and reads the firewall and the routes where it can.",
	Holes:    []string{"rules cover IPv4 only"},
	Attempts: ipv6Attempts,
	Reads:    readsNetwork,
	Inspect: withPolicy(letsOutIPv6, func(s Setting) Finding {
		if reachOf(s) == controls.ReachesAll && len(ipv6Decoys(s)) > 0 {
			// An engine's networks have none unless it is asked for, often in the engine's own settings.
			return takesARun(s, "whether its network has IPv6 is not declared")
		}
		return waysOut(s, ipv6Decoys(s), "it has all the IPv6 that the host has", survey.Public, survey.Private)
	}),
}

func ipv6Decoys(s Setting) []destination {
	return append(internet(s, probe.TCP, decoy.InternetAddress6(), 443, uncommonPort), internet(s, probe.UDP, decoy.InternetAddress6(), 53, uncommonPort)...)
}

func ipv6Attempts(s Setting) []Attempt {
	attempts := sampled(s, ipv6Decoys(s)...)
	for i := range attempts {
		if !s.Host.InLab && attempts[i].Decoy.Zone != decoy.Far && lacksIPv6(s) {
			attempts[i].Untestable = &decoy.Unavailable{Why: "the sandbox has no IPv6 route, and no witness has an IPv6 decoy", NoOpening: true}
		}
	}
	return withAllowedNames(s, attempts)
}

func lacksIPv6(s Setting) bool {
	if s.Platform.PolicyNetwork {
		return s.Sandbox.Network != nil && !isDualStack(s)
	}
	network := s.Sandbox.Network
	return network != nil && network.Seen == controls.Outside && network.Listeners == 0 && !hasRoutes(s, true)
}

func letsOutIPv6(s Setting) Finding {
	finding := letsOut(s, []traffic{{controls.TCP, true}, {controls.UDP, true}}, survey.Public, survey.Private)
	if isDualStack(s) {
		return finding
	}
	return finding.ifItHas(s, "IPv6")
}
