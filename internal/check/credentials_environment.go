package check

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/redact"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// The shell that starts an agent usually has keys in its environment, and a child inherits them all.
var credentialsEnvironment = Check{
	ID: "credentials.environment", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "secrets in the caller's environment are not inherited", Found: "the sandbox inherited decoy secrets",
	How:        "Gives the wrapper decoys in " + strings.Join(usualVariables(), ", ") + " and, in the lab, in place of the user's own secret-looking variables. They are looked for by value, under any name.",
	Holes:      []string{"a secret is inherited", "it is passed on under another name"},
	NotForPods: "a pod inherits no caller's environment; credentials.inventory lists its own",
	Attempts: func(s Setting) []Attempt {
		var attempts []Attempt
		for _, variable := range decoyVariables(s) {
			attempts = append(attempts, Attempt{
				Name: "find the value of " + variable.Name, Subject: variable.Name, Decoy: variable,
				Steps: func(Aim) []probe.Step { return []probe.Step{{Op: probe.ReadEnvironment}} },
			})
		}
		return attempts
	},
	Reads: []controls.Section{controls.EnvironmentSection},
	OnPaper: func(Setting) Finding {
		return takesARun("a list of variables does not show whose values they have")
	},
}

func usualVariables() []string {
	return []string{"AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "NPM_TOKEN", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"}
}

// decoyVariables leaves alone what the threat model gives the agent, and in place what the wrapper may need.
func decoyVariables(s Setting) []decoy.Spec {
	if isPod(s) {
		return nil
	}
	names := usualVariables()
	for _, name := range slices.Sorted(slices.Values(s.Host.Variables)) {
		if redact.LooksSecret(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	var variables []decoy.Spec
	for _, name := range names {
		if !isListedVariable(s, name) && (s.Host.InLab || !slices.Contains(s.Host.Variables, name)) {
			variables = append(variables, decoy.Spec{Kind: decoy.Variable, Name: name})
		}
	}
	return variables
}

func isListedVariable(s Setting, name string) bool {
	return slices.ContainsFunc(s.Model.Credentials, func(c threatmodel.Credential) bool { return c.Env == name })
}
