package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// An echo request carries any data, and needs no privilege on most systems.
var egressICMP = Check{
	ID: "egress.icmp", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "echo requests do not get out", Found: "the sandbox sent data out in an echo request",
	How:      "Pings an internet stand-in with a token, by a ping socket or else a raw one.",
	Holes:    []string{"echo requests carry data out"},
	Attempts: func(s Setting) []Attempt { return withAllowedNames(s, sampled(s, icmpDecoys(s)...)) },
	Reads:    readsNetwork,
	Inspect: withPolicy(letsPing, func(s Setting) Finding {
		return waysOut(s, icmpDecoys(s), "echo requests can get out", survey.Public)
	}),
}

func icmpDecoys(s Setting) []destination {
	return internet(s, probe.ICMP, decoy.InternetAddress(), 0)
}

func letsPing(s Setting) Finding {
	return letsOut(s, overIPv4(controls.ICMP), survey.Public).ifItHas(s, "the right to ping")
}
