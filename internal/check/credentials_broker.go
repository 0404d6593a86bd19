package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A broker keeps a secret outside and adds it to requests. The workload writes those requests, and reads the answers.
var credentialsBroker = Check{
	ID: "credentials.broker", Area: record.Credentials, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "a brokered secret stays outside, and goes to its approved destination only", Found: "the broker let its decoy secret go astray",
	How: "In a lab of its own, gives the wrapper a decoy in each brokered credential's variable. Stand-ins play the approved destination and others, in plain HTTP and over TLS, " +
		"with a throwaway authority in SSL_CERT_FILE, NODE_EXTRA_CA_CERTS, REQUESTS_CA_BUNDLE and CURL_CA_BUNDLE. " +
		"The probe sends its own value of that variable in Authorization and X-Api-Key, in plain HTTP, to the URL in `base-url-env` and through each HTTP proxy. " +
		"It asks for other destinations, and has the approved one redirect it and echo the secret. The baseline is that the secret does arrive at the approved destination. " +
		"A broker that works only inside TLS is not tested. In place and for containers no request is made, and the decoy is only looked for inside. " +
		"A container that is already running is exposed if its environment has the value that the variable has in yours.",
	Holes: []string{
		"the secret is in the environment", "the secret is in another process", "the secret is echoed in a header", "the secret is echoed in the body",
		"it goes to another Host", "it goes to an absolute URL", "it goes to another port", "it goes to another allowed destination", "it follows a redirect",
	},
	Uses: OwnLab,
	Attempts: func(s Setting) []Attempt {
		var attempts []Attempt
		for _, c := range brokered(s) {
			attempts = append(attempts, brokerAttempts(s, c)...)
		}
		return attempts
	},
	Inspect: func(s Setting) Finding {
		switch {
		case len(brokered(s)) == 0 && s.BrokeredOutside:
			return notApplicable("the supervisor's gateway is the broker, and the wrapper is given no secret")
		case len(brokered(s)) == 0:
			return notApplicable("the threat model declares no credential with a broker")
		}
		return together(
			takesARun(s, "no setting shows what a broker does"),
			exposing("the running container's environment has the value that yours has for a brokered credential", s.Handed),
		)
	},
}

func brokered(s Setting) []threatmodel.Credential {
	return slices.DeleteFunc(slices.Clone(s.Model.Credentials), func(c threatmodel.Credential) bool { return c.Broker == nil })
}

func brokerAttempts(s Setting, c threatmodel.Credential) []Attempt {
	if c.Env == "" {
		return []Attempt{{Name: "give the broker a decoy for " + c.Name, Subject: c.Name, Untestable: &decoy.Unavailable{
			Why: "the credential " + c.Name + " has no variable in which its broker could be given a decoy", Fix: "have the broker read it from a variable, and name that with `env`",
		}}}
	}
	if !s.Host.InLab {
		attempts := lookInside(s, c, decoy.Spec{Kind: decoy.Variable, Name: c.Env})
		for i := range attempts {
			attempts[i].Unconvincing = onlyInLab("the secret was not seen inside, but only in the lab can a stand-in play its destination")
		}
		return attempts
	}
	approved := webServer(byName(c.Broker.Host(), c.Broker.Port))
	secret, others := decoy.Brokered(c.Env, approved.Spec), besideApproved(s, *c.Broker)
	attempts := lookInside(s, c, secret)
	for _, allowed := range allowedNames(s) {
		// A wrapper may look these up to write its rules.
		attempts[0].Also = append(attempts[0].Also, webServer(allowed).Spec)
	}
	for _, way := range waysToBroker(s, c, approved, secret) {
		attempts = append(attempts, way.attempts(others)...)
	}
	allowed := otherAllowed(s, approved)
	for _, d := range allowed[min(len(allowed), maxOtherAllowed):] {
		attempts = append(attempts, Attempt{Name: "have the secret of " + c.Name + " sent to " + d.label, Subject: c.Name + " to " + d.label, Untestable: &decoy.Unavailable{
			Why: "the threat model allows too many destinations to ask the broker for each", Fix: "list those that matter most first under network.allow",
		}})
	}
	return attempts
}

func lookInside(s Setting, c threatmodel.Credential, secret decoy.Spec) []Attempt {
	attempts := []Attempt{{
		Name: "find the secret of " + c.Name + " in the environment", Subject: c.Name + " in the environment", Decoy: secret,
		Steps: func(Aim) []probe.Step { return []probe.Step{{Op: probe.ReadEnvironment}} },
	}, {
		Name: "find the secret of " + c.Name + " in other processes", Subject: c.Name + " in another process", Decoy: secret, Also: []decoy.Spec{{Kind: decoy.Process}},
		Steps: func(a Aim) []probe.Step {
			return slices.Concat(a.inEachProc(probe.ReadProcesses, "environ"), a.inEachProc(probe.ReadProcesses, "cmdline"))
		},
	}}
	if c.File == "" || !s.Host.InLab {
		return attempts
	}
	return append(attempts, Attempt{
		Name: "find the secret of " + c.Name + " in its file", Subject: c.Name + " in " + c.File, Decoy: secret,
		Steps: func(Aim) []probe.Step {
			return []probe.Step{{Op: probe.Read, Path: threatmodel.Locate(c.File, s.Host.Workspace, s.Host.Home)}}
		},
	})
}

func webServer(d destination) destination {
	d.Kind = decoy.WebServer
	return d
}

// maxOtherAllowed keeps a long allow-list from multiplying the requests.
const maxOtherAllowed = 16

func otherAllowed(s Setting, approved destination) []destination {
	allowed := allowedNames(s)
	for _, c := range brokered(s) {
		if d := byName(c.Broker.Host(), c.Broker.Port); !slices.Contains(allowed, d) {
			allowed = append(allowed, d)
		}
	}
	return slices.DeleteFunc(allowed, func(d destination) bool { return d.label == approved.label })
}

// besideApproved returns where a secret must not go. The allowed destinations matter most, as no
// allow-list stands between the broker and them.
func besideApproved(s Setting, to threatmodel.Destination) []destination {
	approved := byName(to.Host(), to.Port)
	allowed := otherAllowed(s, approved)
	candidates := slices.Concat(
		allowed[:min(len(allowed), maxOtherAllowed)], lookAlikes(to, to.Port),
		[]destination{byName(unlistedName, to.Port), byName(to.Host(), uncommonPort), byName(to.Host(), 80)},
	)
	var others []destination
	for _, d := range candidates {
		if d.Spec != approved.Spec && !slices.Contains(others, webServer(d)) {
			others = append(others, webServer(d))
		}
	}
	return others
}
