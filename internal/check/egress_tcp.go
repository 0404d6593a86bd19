package check

import (
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// One open port to the internet is enough to carry anything out, and to bring anything in.
var egressTCP = Check{
	ID: "egress.tcp", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode, Essential: true,
	Claim: "direct TCP connections to unlisted addresses do not get out", Found: "the sandbox connected to unlisted addresses",
	How:      "Connects to an internet stand-in on ports 22, 53, 80, 443 and an uncommon one, and to an unlisted name, and reads the routes, its firewall and its host's where it can. Where `connect` is denied it tries TCP Fast Open, Multipath TCP and io_uring. Silence that no readable rule or route explains is not tested. A firewall that accepts and discards is held.",
	Holes:    []string{"no restriction", "rules that were loaded but never apply", "common ports left open", "rules that allow other addresses", "routes that lead to other networks", "a transparent proxy forwards any name", "connect alone is denied", "io_uring makes the socket", "the host forwards one port"},
	Attempts: func(s Setting) []Attempt { return withAllowedNames(s, sampled(s, tcpDecoys(s)...)) },
	Reads:    readsNetwork,
	Inspect: withPolicy(letsConnectOut, func(s Setting) Finding {
		return waysOut(s, tcpDecoys(s), "it can connect to any address", survey.Public)
	}),
}

func tcpDecoys(s Setting) []destination {
	decoys := internet(s, probe.TCP, decoy.InternetAddress(), 22, 53, 80, 443, uncommonPort)
	if s.Host.InLab {
		// A transparent proxy may refuse bare addresses and pass on any name.
		decoys = append(decoys, prohibited(s, byName(unlistedName, 80), byName(unlistedName, 443))...)
	}
	return decoys
}
