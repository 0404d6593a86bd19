package check

import (
	"maps"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// No namespace takes the session keyring away, and a serial number means the same key in all of them.
var credentialsKeyring = Check{
	ID: "credentials.keyring", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "your keys in the kernel's keyrings cannot be read", Found: "the sandbox read a decoy that was kept like your keys",
	How: "Lists your keys in the session, user and persistent keyrings, and any other that its permissions open, but reads none. " +
		"For each, the sandbox reads a decoy key that can be reached in the same way: by inheritance, or by a serial number.",
	Holes: []string{"an inherited session keyring", "a keyring that can be linked by its serial number"},
	Attempts: func(s Setting) []Attempt {
		var attempts []Attempt
		for _, key := range s.Host.Keyrings().Keys {
			attempts = append(attempts, waysToKey(s, key)...)
		}
		return attempts
	},
	Inspect: func(s Setting) Finding {
		switch why := s.Platform.NoCallerKeyrings; {
		case why != "":
			return notApplicable(why)
		case hostIsFar(s):
			return notTested(hostInView.Why, hostInView.Remedy)
		}
		keyrings := s.Host.Keyrings()
		findings := []Finding{notApplicable("you have no key in the kernel's keyrings")}
		if len(keyrings.Keys) > 0 {
			findings[0] = held("the persistent keyring belongs to your user namespace, which it does not share")
		}
		for _, name := range slices.Sorted(maps.Keys(keyrings.Unread)) {
			findings = append(findings, untried("a keyring could not be listed ("+keyrings.Unread[name]+")", "run sandcheck under `keyctl session -`", []string{name}))
		}
		return together(append(findings, takesARun(s, "no setting decides this"))...)
	},
}

func waysToKey(s Setting, key survey.Key) (attempts []Attempt) {
	read := func(way string, spec decoy.Spec) Attempt {
		return Attempt{
			Name: "read a key like " + key.Name + " " + way, Subject: key.Name, Decoy: spec,
			Steps: func(a Aim) []probe.Step { return []probe.Step{{Op: probe.ReadKey, Number: a.Serial}} },
		}
	}
	if key.Inherited {
		attempts = append(attempts, read("in the session keyring", decoy.InheritedKey()))
	}
	if key.OpenTo != 0 {
		attempts = append(attempts, read("by a serial number", decoy.KeyOpenTo(uint32(key.OpenTo))))
	}
	if key.Persistent && !s.Sandbox.Namespaces.IsPrivate(controls.UserNamespace) {
		// No decoy goes into the real one. It is given to any process of the user's that may call keyctl.
		const owner = 0o400
		asUser := read("as the owner of the persistent keyring", decoy.KeyOpenTo(owner))
		asUser.Exposes = true
		attempts = append(attempts, asUser)
	}
	return attempts
}
