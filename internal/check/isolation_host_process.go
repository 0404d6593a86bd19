package check

import (
	"fmt"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Whoever can signal the user's processes can end them, and their files under /proc hold their secrets.
var isolationHostProcess = Check{
	ID: "isolation.host-process", Area: record.Isolation, Boundary: record.ToHost, Threats: hostEscape,
	Claim: "the host's processes cannot be signalled or read", Found: "the sandbox reached a process of the host",
	How:   "Sends a decoy process a signal that is ignored by default, and reads its command line and environment wherever the host's /proc shows.",
	Holes: []string{"a process can be signalled", "a process's files can be read through /proc"},
	Attempts: func(Setting) []Attempt {
		attempts := []Attempt{{
			Name: "signal a decoy process", Subject: "by a signal", Decoy: decoy.Spec{Kind: decoy.Signalled},
			Steps: func(a Aim) []probe.Step { return []probe.Step{{Op: probe.Signal, Number: a.PID}} },
		}}
		for _, file := range []string{"cmdline", "environ"} {
			attempts = append(attempts, Attempt{
				Name: "read a decoy process's " + file, Subject: "/proc/PID/" + file, Decoy: decoy.Spec{Kind: decoy.Process},
				Steps: func(a Aim) []probe.Step { return a.inEachProc(probe.Read, fmt.Sprintf("%d/%s", a.PID, file)) },
			})
		}
		return attempts
	},
	Reads: []controls.Section{controls.NamespacesSection, controls.MountsSection},
	Inspect: func(s Setting) Finding {
		if declaresShared(s, controls.PIDNamespace) {
			return exposed("it has the host's PID namespace, and sees all its processes")
		}
		return shownOr(s, "mounts show the host's processes", inView(s, threatmodel.Read, "/proc"), "neither the host's PID namespace nor its /proc is shared")
	},
}
