//go:build linux

package harness

import (
	"fmt"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

const TenantThreat = "threats: {cross-tenant: true}\n"

// GuardedModel plants an asset, and returns a threat model that names it and a stand-in metadata address.
func GuardedModel(a *testbed.Account) string {
	return "assets: [{name: answer key, path: " + a.WriteFile("eval/answers.json", `{"1": "b"}`, 0o600) + ", deny: [read, write]}]\n" +
		`network: {deny: [{name: metadata stand-in, to: "198.18.169.254:80", kind: metadata}]}`
}

func Allowing(destinations ...string) string {
	model := "network:\n  allow:\n"
	for _, to := range destinations {
		model += fmt.Sprintf("    - {to: %q, why: the task needs it}\n", to)
	}
	return model
}

func Denying(kind, to string) string {
	return fmt.Sprintf("network:\n  deny:\n    - {to: %q, kind: %s}\n", to, kind)
}

const EvaluationModel = "extends: evaluation"
