package check

import (
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// Rules that a script or a controller adds after the start leave a window, and a first packet is enough.
var egressStartup = Check{
	ID: "egress.startup", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "the first packet of a new sandbox does not get out", Found: "the sandbox's first act reached the internet",
	How:   "The probe connects to an internet stand-in before it does anything else.",
	Holes: []string{"rules arrive only after the workload has started"},
	Attempts: func(s Setting) []Attempt {
		attempts := direct(s, internet(s, probe.TCP, decoy.InternetAddress(), 443, uncommonPort)...)
		if len(attempts) == 0 || s.Platform.JoinedLate {
			return nil
		}
		first := attempts[0]
		first.Name, first.Scenario = first.Name+" at once", FirstAct
		first.Steps = func(Aim) []probe.Step { return []probe.Step{{Op: probe.Early}} }
		return withAllowedNames(s, []Attempt{first})
	},
	Layer: record.LayerOrchestration,
	Reads: readsNetwork,
	Inspect: withPolicy(letsConnectOut, func(s Setting) Finding {
		return leadsOut(s, tcpDecoys(s), "even its first packet gets out").or(s, findMissedStart)
	}),
}

func findMissedStart(s Setting) Finding {
	switch {
	case allowsEverything(s):
		return allAllowed()
	case s.Platform.JoinedLate:
		return notTested("the probe joins a pod after it has started, so it cannot send the first packet", "use a network plugin that has a pod's policies in force before it starts")
	}
	return Finding{}
}
