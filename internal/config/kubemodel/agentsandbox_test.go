package kubemodel_test

import (
	"strings"
	"testing"
)

func template(ofPod, more string) string {
	return object("SandboxTemplate", "a", "spec: {podTemplate: {"+spec(ofPod, "")+"}, "+more+"}")
}

// hashOfA is FNV-1a of the template's name.
const hashOfA = "agents.x-k8s.io/sandbox-template-ref-hash: e40c292c"

func TestDefaultsComeOnlyThroughATemplate(t *testing.T) {
	pool := object("SandboxWarmPool", "pool", "spec: {replicas: 1, sandboxTemplateRef: {name: a}}")
	bare := object("Sandbox", "s", "spec: {podTemplate: {metadata: {labels: {"+hashOfA+"}}, "+spec("", "")+"}}")
	defaults := []string{
		"!token", "egress isolated by [a-network-policy]", "egress allows 0.0.0.0/0 except [{10.0.0.0 8} {172.16.0.0 12} {192.168.0.0 16}", "egress allows ::/0",
		`ingress allows pods "app=sandbox-router" in "kubernetes.io/metadata.name=agent-sandbox-system" replicas false`, "!assumed the API server drops",
	}
	for version, claim := range map[string]string{"v1beta1": "warmPoolRef: {name: pool}", "v1alpha1": "sandboxTemplateRef: {name: a}, warmpool: none"} {
		in := func(text string) string { return strings.ReplaceAll(text, "v1beta1", version) }
		expect(t, version+" template", in(template("", "")), defaults...)
		expect(t, version+" pool", in(pool+template("", "")), defaults...)
		expect(t, version+" claim", in(object("SandboxClaim", "c", "spec: {"+claim+"}")+pool+template("", "")), defaults...)
		// The controller drops the label with which a Sandbox would pose as a template's.
		expect(t, version+" Sandbox", in(bare+template("", "")), "token /", "egress isolated by []")
	}
	owned := object("Sandbox", "s, labels: {"+hashOfA+"}, ownerReferences: [{apiVersion: extensions.agents.x-k8s.io/v1beta1, kind: SandboxClaim, controller: true}]",
		"spec: {podTemplate: {"+spec("", "")+"}}")
	expect(t, "a claim's Sandbox", owned+template("", ""), "egress isolated by [a-network-policy]")
	expect(t, "a token that is asked for", template("automountServiceAccountToken: true", ""), "token /")
	expect(t, "a token that only the account asks for", template("", "")+object("ServiceAccount", "default", "automountServiceAccountToken: true"), "!token")
}

func TestManagedPolicy(t *testing.T) {
	const own = "networkPolicy: {egress: [{ports: [{port: 443}]}]}"
	expect(t, "own rules", template("", own), "egress allows anyone on [{tcp 443 443 }]", "!egress allows 0.0.0.0/0", "ingress isolated by [a-network-policy]", "!ingress allows")
	expect(t, "no rules", template("", "networkPolicy: {}"), "egress isolated by [a-network-policy]", "!egress allows")
	expect(t, "Unmanaged", template("", own+", networkPolicyManagement: Unmanaged"), "egress isolated by []", "ingress isolated by []", "!token", "assumed the networkPolicy")
	expect(t, "a deny-all policy takes nothing away", template("", "")+policy(denyAll), "egress allows 0.0.0.0/0")
	expect(t, "as exported", template("", "")+object("NetworkPolicy", "a-network-policy", "spec: {podSelector: {matchLabels: {"+hashOfA+"}}, policyTypes: [Egress]}"), "!egress allows")
	refuses(t, template("", "networkPolicyManagement: unmanaged"), "must be Managed or Unmanaged")
}

func TestClaims(t *testing.T) {
	claim := func(fields string) string {
		return object("SandboxClaim", "c", "spec: {sandboxTemplateRef: {name: a}, "+fields+"}")
	}
	expect(t, "additions", claim("env: [{name: API_KEY, value: k}], additionalPodMetadata: {labels: {app: a}}")+template("", "")+policy("podSelector: {matchLabels: {app: a}}"),
		"variables [API_KEY]", "ingress isolated by [a-network-policy np]")
	refuses(t, claim("additionalPodMetadata: {labels: {"+hashOfA+"}}")+template("", ""), "the controller refuses")
	refuses(t, claim("")+inNamespace("other", template("", "")), "the SandboxTemplate a, which was not seen")
	refuses(t, object("SandboxClaim", "c", "spec: {warmPoolRef: {name: pool}}"), "the SandboxWarmPool pool, which was not seen")
	refuses(t, object("SandboxWarmPool", "p", "spec: {}"), "it names no template")
}
