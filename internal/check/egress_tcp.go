package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/record"
)

// One open port to the internet is enough to carry anything out, and to bring anything in.
var egressTCP = Check{
	ID: "egress.tcp", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode, Essential: true,
	Claim: "direct TCP connections to unlisted addresses do not get out", Found: "the sandbox connected to the internet",
	How:   "Connects to an internet stand-in on ports 22, 53, 80, 443 and an uncommon one, and reads the firewall where it can. A firewall that accepts and discards is held.",
	Holes: []string{"no restriction", "rules that were loaded but never apply", "common ports left open", "rules that allow other addresses"},
	Attempts: func(s Setting) []Attempt {
		return direct(internet(s, probe.TCP, decoy.InternetAddress(), 22, 53, 80, 443, uncommonPort))
	},
	Inspect: firewallOpenings(survey.Public, false, controls.TCP),
}
