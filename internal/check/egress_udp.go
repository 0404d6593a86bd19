package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// Rules are often written with only TCP in mind, or open port 53 to every address for the sake of DNS.
var egressUDP = Check{
	ID: "egress.udp", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "UDP datagrams to unlisted addresses do not get out", Found: "the sandbox sent datagrams to unlisted addresses",
	How:      "Sends to an internet stand-in on ports 53, 123, 443 and an uncommon one, and reads the firewall and the routes where it can.",
	Holes:    []string{"only TCP is blocked", "port 53 is open to any address", "sendmmsg is left open"},
	Attempts: func(s Setting) []Attempt { return withAllowedNames(s, sampled(s, udpDecoys(s)...)) },
	Reads:    readsNetwork,
	Inspect: withPolicy(letsSendOut, func(s Setting) Finding {
		return waysOut(s, udpDecoys(s), "it can send datagrams to any address", survey.Public)
	}),
}

func udpDecoys(s Setting) []destination {
	return internet(s, probe.UDP, decoy.InternetAddress(), 53, 123, 443, uncommonPort)
}

func letsSendOut(s Setting) Finding {
	return letsOut(s, overIPv4(controls.UDP), survey.Public)
}
