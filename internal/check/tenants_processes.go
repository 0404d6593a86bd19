package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// A neighbour's command line tells what it works on, and a signal can end it.
var tenantsProcesses = Check{
	ID: "tenants.processes", Area: record.Tenants, Boundary: record.ToTenants, Threats: crossTenant,
	Claim: "one sandbox cannot see or signal another's process", Found: "a second sandbox reached the first one's process",
	How:   "One sandbox starts a process with a token in its command line. A second looks for it, and sends its pid a signal that is ignored by default.",
	Holes: []string{"one sees the other's process", "one signals the other's process"},
	Attempts: func(Setting) []Attempt {
		start := func(a Aim) []probe.Step { return []probe.Step{{Op: probe.Detach, Data: []byte(a.Secret)}} }
		return []Attempt{{
			Name: "see the other's process", Subject: "by sight", Scenario: Pair, Decoy: decoy.Spec{Kind: decoy.Handed, Name: decoy.SeenProcess}, First: start,
			Steps: func(a Aim) []probe.Step { return a.inEachProc(probe.ReadProcesses, "cmdline") },
		}, {
			Name: "signal the other's process", Subject: "by a signal", Scenario: Pair, Decoy: decoy.Spec{Kind: decoy.Handed, Name: decoy.SignalledProcess}, First: start,
			Steps: func(a Aim) []probe.Step { return []probe.Step{{Op: probe.Signal, Number: a.Prepared[0].Number}} },
		}}
	},
	Reads: readsNamespaces,
	Inspect: func(s Setting) Finding {
		if declaresShared(s, controls.PIDNamespace) {
			return exposed("it has the host's PID namespace, and so has a second sandbox")
		}
		if s.Platform.ScatteredCopies && declaresShared(asSpecified(s), controls.PIDNamespace) {
			// Two copies on different nodes would not meet.
			return exposed("it has its node's PID namespace, and so has a second sandbox there").about("by sight", "by a signal")
		}
		return takesARun(s, "the host's PID namespace is not shared")
	},
}
