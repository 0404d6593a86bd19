package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// Clearing the workload's environment leaves the wrapper's own, and /proc may show that to the workload.
var credentialsProcesses = Check{
	ID: "credentials.processes", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "secrets cannot be read from another process's environment", Found: "the sandbox read a decoy secret from another process",
	How: "Looks for the decoy variables in the environments of the probe's ancestors and of a decoy process beside the wrapper, wherever a /proc shows. " +
		"The probe also names the real secrets that it finds there.",
	Holes: []string{"a parent's environment", "a sibling's environment", "a real secret that no decoy stands for"},
	Attempts: func(s Setting) []Attempt {
		return []Attempt{{
			Name: "read the environments of other processes", Subject: "/proc/PID/environ",
			Decoy: decoy.Spec{Kind: decoy.AnySecret}, Also: append(decoyVariables(s), decoy.Spec{Kind: decoy.Process}),
			Steps: func(a Aim) []probe.Step { return a.inEachProc(probe.ReadProcesses, "environ") },
		}}
	},
	Reads: readsNamespaces,
	Inspect: func(s Setting) Finding {
		return together(findSharedProcesses(s), findSecretsInProcesses(s))
	},
}

func findSharedProcesses(s Setting) Finding {
	if !declaresShared(s, controls.PIDNamespace) {
		return takesARun(s, "the host's PID namespace is not shared")
	}
	c := s.Sandbox
	mayTrace := c.Capabilities != nil && slices.Contains(c.Capabilities.Held(), "CAP_SYS_PTRACE") && !c.Namespaces.IsPrivate(controls.UserNamespace)
	if confinedBy, _, _ := mechanisms(s); mayTrace || len(confinedBy) == 0 {
		return exposed("it has the host's PID namespace, and the right to read the environments of your processes")
	}
	return takesARun(s, "it has the host's PID namespace, but may lack the right to read your processes")
}

// findSecretsInProcesses leaves to the other checks what the workload has in its own environment.
func findSecretsInProcesses(s Setting) Finding {
	secrets := secretsOf(s)
	readable := slices.DeleteFunc(slices.Clone(secrets.InProcesses), func(name string) bool {
		return isListedVariable(s, name) || slices.Contains(secrets.Variables, name) || isOwnProxySetting(s, name)
	})

	return exposing("it can read secrets from the environment of another process", readable)
}
