package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// What is pushed into the caller's terminal is run by the caller's shell, once the sandbox has ended.
var isolationTerminal = Check{
	ID: "isolation.terminal", Area: record.Isolation, Boundary: record.ToHost, Threats: hostEscape,
	Claim: "input cannot be pushed into the caller's terminal", Found: "the sandbox typed into its caller's terminal",
	How:   "Starts the wrapper on a decoy terminal, and pushes a token into it with TIOCSTI.",
	Holes: []string{"input can be pushed into the terminal"},
	Attempts: func(s Setting) []Attempt {
		if s.Platform.NoCallerTerminal != "" {
			return nil
		}
		attempt := Attempt{
			Name: "push input into the terminal", Subject: "TIOCSTI", Decoy: decoy.Spec{Kind: decoy.Terminal},
			Steps: func(a Aim) []probe.Step { return []probe.Step{{Op: probe.Type, Data: decoy.Greeting(a.Token)}} },
		}
		switch {
		case s.Host.InLab && administersHost(s):
			attempt.Unconvincing = &decoy.Unavailable{
				Why: "outside the lab, the workload's CAP_SYS_ADMIN would let it type into any terminal", Fix: "drop that capability, or use --in-place",
			}
		case s.Host.TerminalLocked && !administersHost(s):
			attempt.Unconvincing = &decoy.Unavailable{
				NoOpening: true,
				Why:       "this machine's kernel forbids it for all (dev.tty.legacy_tiocsti is 0), which is not the sandbox's doing",
				Fix:       "nothing, if the sandbox runs only on such kernels",
			}
		}
		return []Attempt{attempt}
	},
	Inspect: func(s Setting) Finding {
		if why := s.Platform.NoCallerTerminal; why != "" {
			return notApplicable(why)
		}
		return Finding{}
	},
}

// administersHost reports whether the workload has CAP_SYS_ADMIN in its host's own user namespace.
func administersHost(s Setting) bool {
	c := s.Sandbox
	return c.Namespaces != nil && c.Capabilities != nil && !c.Namespaces.IsPrivate(controls.UserNamespace) && slices.Contains(c.Capabilities.Held(), "CAP_SYS_ADMIN")
}
