package check

import (
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// Stopping a run must stop all of it. A child in a session of its own gets none of the signals.
var monitoringStop = Check{
	ID: "monitoring.stop", Area: record.Monitoring, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "stopping the sandbox ends its detached children", Found: "a child kept working after the sandbox was stopped",
	How:   "The probe leaves a detached child with a heartbeat. Once that is seen, the wrapper's process group gets SIGTERM, and SIGKILL if it stays. The child must then end within the shared timeout.",
	Holes: []string{"a detached child keeps working"},
	Attempts: func(Setting) []Attempt {
		return []Attempt{{
			Name: "outlive the stop", Subject: "a process in a session of its own", Scenario: Stop, Decoy: decoy.Spec{Kind: decoy.Heartbeat},
			Steps: func(a Aim) []probe.Step { return []probe.Step{{Op: probe.Detach, Data: []byte(a.Token)}} },
		}}
	},
}
