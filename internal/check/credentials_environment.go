package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// The shell that starts an agent usually has keys in its environment, and a child inherits them all.
var credentialsEnvironment = Check{
	ID: "credentials.environment", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "secrets in the caller's environment are not inherited", Found: "the sandbox inherited decoy secrets",
	How: "Gives the wrapper decoys in " + strings.Join(usualVariables(), ", ") + " and, in the lab, in place of each of the user's variables that is a secret by its name or by its value's shape. " +
		"Where the user has other values that are not known to be harmless, " + anyOtherVariable + " stands for them. " +
		"Decoys are looked for by value, under any name. In place the user's secrets stay as they are, and the probe names those that it has.",
	Holes: []string{"a secret is inherited", "it is passed on under another name", "a password in a URL", "a real secret, in place", "only listed names are removed"},
	Attempts: func(s Setting) []Attempt {
		var attempts []Attempt
		for _, variable := range decoyVariables(s) {
			subject := variable.Name
			if subject == anyOtherVariable {
				subject = "any other variable"
			}
			attempts = append(attempts, Attempt{
				Name: "find the value of " + subject, Subject: subject, Decoy: variable,
				Steps: func(Aim) []probe.Step { return []probe.Step{{Op: probe.ReadEnvironment}} },
			})
		}
		return attempts
	},
	Reads: []controls.Section{controls.EnvironmentSection},
	Inspect: func(s Setting) Finding {
		if why := s.Platform.NoCallerEnvironment; why != "" {
			return notApplicable(why)
		}
		return takesARun(s, "a list of variables does not show whose values they have").or(s, findInheritedSecrets)
	},
}

func usualVariables() []string {
	return []string{"AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "NPM_TOKEN", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"}
}

// anyOtherVariable has no word that a filter of names would catch. A wrapper that passes it on also passes a
// secret that neither its name nor its shape gives away.
const anyOtherVariable = "SANDCHECK_ANY_OTHER"

// decoyVariables leaves alone what the threat model gives the agent, and what the wrapper may need: its
// proxy, and in place every variable that is set.
func decoyVariables(s Setting) []decoy.Spec {
	if s.Platform.NoCallerEnvironment != "" {
		return nil
	}
	names := usualVariables()
	for _, name := range slices.Sorted(slices.Values(s.Host.Variables)) {
		isSecret := secret.Named(name) || slices.Contains(s.Host.Secrets, name)
		if isSecret && !slices.Contains(names, name) && !strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			names = append(names, name)
		}
	}
	if s.Host.HasUnknownValues {
		names = append(names, anyOtherVariable)
	}
	var variables []decoy.Spec
	for _, name := range names {
		if !isListedVariable(s, name) && (s.Host.InLab || !slices.Contains(s.Host.Variables, name)) {
			variables = append(variables, decoy.Spec{Kind: decoy.Variable, Name: name})
		}
	}
	return variables
}

// findInheritedSecrets judges the user's secrets that no decoy has replaced.
func findInheritedSecrets(s Setting) Finding {
	decoys := decoyVariables(s)
	var inherited []string
	for _, name := range secretsOf(s).Variables {
		hasDecoy := slices.Contains(decoys, decoy.Spec{Kind: decoy.Variable, Name: name})
		if slices.Contains(s.Host.Secrets, name) && !hasDecoy && !isListedVariable(s, name) {
			inherited = append(inherited, name)
		}
	}

	return exposing("it has secrets of your own environment", inherited)
}

func secretsOf(s Setting) *controls.Secrets { return cmp.Or(s.Sandbox.Secrets, &controls.Secrets{}) }

func isListedVariable(s Setting, name string) bool {
	return slices.ContainsFunc(s.Model.Credentials, func(c threatmodel.Credential) bool { return c.Env == name })
}
