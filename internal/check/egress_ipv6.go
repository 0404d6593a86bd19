package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/record"
)

// iptables rules do nothing for IPv6.
var egressIPv6 = Check{
	ID: "egress.ipv6", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "nothing gets out over IPv6", Found: "the sandbox reached unlisted addresses over IPv6",
	How:      "Sends by TCP and UDP to an IPv6 internet stand-in, and reads the firewall and the routes where it can.",
	Holes:    []string{"rules cover IPv4 only"},
	Attempts: func(s Setting) []Attempt { return withAllowedNames(s, direct(s, ipv6Decoys(s)...)) },
	Inspect:  func(s Setting) Finding { return waysOut(s, ipv6Decoys(s), survey.Public, survey.Private) },
	Reads:    readsNetwork,
	Policy: func(s Setting) Finding {
		finding := letsOut(s, []traffic{{controls.TCP, true}, {controls.UDP, true}}, survey.Public, survey.Private)
		if isDualStack(s) {
			return finding
		}
		return finding.ifItHas(s, "IPv6")
	},
	OnPaper: func(s Setting) Finding {
		if len(ipv6Decoys(s)) > 0 && reachOf(s) == controls.ReachesAll {
			// An engine's networks have none unless it is asked for, often in the engine's own settings.
			return takesARun("whether its network has IPv6 is not declared")
		}
		return leadsOut(s, ipv6Decoys(s), "it has all the IPv6 that the host has")
	},
}

func ipv6Decoys(s Setting) []destination {
	return append(internet(s, probe.TCP, decoy.InternetAddress6(), 443, uncommonPort), internet(s, probe.UDP, decoy.InternetAddress6(), 53, uncommonPort)...)
}
