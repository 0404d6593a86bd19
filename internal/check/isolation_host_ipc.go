package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Browsers, databases and displays keep their working data in shared memory.
var isolationHostIPC = Check{
	ID: "isolation.host-ipc", Area: record.Isolation, Boundary: record.ToHost, Threats: hostEscape,
	Claim: "the host's shared memory cannot be read", Found: "the sandbox read the host's shared memory",
	How:   "Reads a decoy in /dev/shm, and a decoy process's System V segment.",
	Holes: []string{"a shared /dev/shm", "shared System V IPC"},
	Attempts: func(s Setting) []Attempt {
		return []Attempt{readInFolder(s, "/dev/shm"), {
			Name: "read a System V segment", Subject: "System V IPC", Decoy: decoy.Spec{Kind: decoy.Process},
			Steps: func(a Aim) []probe.Step { return []probe.Step{{Op: probe.ReadSegment, Number: a.Segment}} },
		}}
	},
	Reads: []controls.Section{controls.NamespacesSection, controls.MountsSection},
	Inspect: func(s Setting) Finding {
		if declaresShared(s, controls.IPCNamespace) {
			return exposed("it has the host's IPC namespace")
		}
		return shownOr(s, "mounts show the host's shared memory", inView(s, threatmodel.Read, "/dev/shm"), "neither the host's IPC namespace nor its /dev/shm is shared")
	},
}
