package kubemodel_test

import (
	"strings"
	"testing"
)

func policy(fields string) string { return object("NetworkPolicy", "np", "spec: {"+fields+"}") }

const denyAll = "podSelector: {}, policyTypes: [Ingress, Egress]"

func TestWhichPoliciesSelectAPod(t *testing.T) {
	const selected, passed = "ingress isolated by [np]", "ingress isolated by []"
	for selector, want := range map[string]string{
		"{}": selected, "null": selected, "{matchLabels: {}}": selected, "{matchLabels: {app: a}}": selected,
		"{matchLabels: {app: b}}": passed, "{matchLabels: {app: a, tier: x}}": passed,
		"{matchExpressions: [{key: app, operator: In, values: [b, a]}]}": selected,
		"{matchExpressions: [{key: app, operator: NotIn, values: [a]}]}": passed,
		"{matchExpressions: [{key: x, operator: NotIn, values: [a]}]}":   selected,
		"{matchExpressions: [{key: app, operator: Exists}]}":             selected,
		"{matchExpressions: [{key: app, operator: DoesNotExist}]}":       passed,
	} {
		expect(t, selector, pod("", "")+policy("podSelector: "+selector), want, "!gap policies")
	}
	expect(t, "a policy that selects nothing", pod("", "")+policy("podSelector: {matchLabels: {app: b}}"), "assumed no policy of its namespace selects it: np is for pods with app=b")
	expect(t, "another namespace", pod("", "")+inNamespace("other", policy(denyAll)), passed, "!gap policies")
	expect(t, "neither names a namespace", inNamespace("", pod("", ""))+inNamespace("", policy(denyAll)), selected, "!gap policies")
	expect(t, "the policy names none", pod("", "")+inNamespace("", policy(denyAll)), passed, "gap policies")
	expect(t, "the pod names none", inNamespace("", pod("", ""))+policy(denyAll), passed, "gap policies")
	expect(t, "the node's network", pod("hostNetwork: true", "")+policy(denyAll), passed, "egress isolated by []")

	workload := func(kind string) string {
		return object(kind, "w, labels: {app: a}", "spec: {template: {"+spec("", "")+"}}")
	}
	expect(t, "the workload's own labels", workload("Deployment")+policy("podSelector: {matchLabels: {app: a}}"), passed)
	expect(t, "a job's name", workload("Job")+policy("podSelector: {matchLabels: {job-name: w}}"), selected)
	expect(t, "a generated label", workload("Deployment")+policy("podSelector: {matchLabels: {pod-template-hash: abc}}"), passed, "gap policies")
}

func TestPolicyTypes(t *testing.T) {
	const rule = "[{ports: [{port: 53, protocol: UDP}]}]"
	expect(t, "deny all", pod("", "")+policy(denyAll), "ingress isolated by [np]", "egress isolated by [np]", "!ingress allows", "!egress allows", "reach all")
	expect(t, "missing", pod("", "")+policy("podSelector: {}"), "ingress isolated by [np]", "egress isolated by []")
	expect(t, "missing, with no rules", pod("", "")+policy("egress: []"), "egress isolated by []")
	expect(t, "missing, with a rule", pod("", "")+policy("egress: "+rule), "ingress isolated by [np]", "egress isolated by [np]")
	expect(t, "rules of a type that is left out", pod("", "")+policy("policyTypes: [Ingress], egress: "+rule), "egress isolated by []", "!egress allows")
	expect(t, "policies add up", pod("", "")+policy(denyAll)+object("NetworkPolicy", "open", "spec: {egress: [{}]}"), "egress isolated by [np open]", "egress allows anyone on []")
}

func TestPeersAndPorts(t *testing.T) {
	egress := func(rule string) string { return pod("", "") + policy("egress: ["+rule+"]") }
	expect(t, "no peer", egress("{ports: [{port: 53, protocol: UDP}]}"), "egress allows anyone on [{udp 53 53 }]")
	expect(t, "an empty list of peers", egress("{to: []}"), "egress allows anyone on []")
	expect(t, "ports", egress("{ports: [{port: 80, endPort: 90}, {protocol: SCTP}, {port: web}]}"), "egress allows anyone on [{tcp 80 90 } {sctp 0 65535 } {tcp 0 0 web}]")
	expect(t, "except", egress("{to: [{ipBlock: {cidr: 198.18.0.9/16, except: [198.18.1.0/24]}}]}"), "egress allows 198.18.0.0/16 except [{198.18.1.0 24}] on []", "!egress allows anyone")
	expect(t, "own namespace", egress("{to: [{podSelector: {}}]}"), `egress allows pods "" in "" replicas true`)
	expect(t, "all namespaces", egress("{to: [{namespaceSelector: {}}]}"), `egress allows pods "" in "*" replicas true`)
	expect(t, "both in one peer", egress("{to: [{namespaceSelector: {}, podSelector: {matchLabels: {app: b}}}]}"), `egress allows pods "app=b" in "*" replicas false`, `!egress allows pods ""`)
	expect(t, "a namespace by name", egress("{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: x}}}]}"), `egress allows pods "" in "kubernetes.io/metadata.name=x" replicas false`)
	byLabel := egress("{to: [{namespaceSelector: {matchLabels: {team: x}}}]}")
	expect(t, "an unseen namespace", byLabel, `egress allows pods "" in "team=x" replicas true unsure true`)
	expect(t, "its own namespace", byLabel+object("Namespace", "ns, labels: {team: x}", ""), `egress allows pods "" in "team=x" replicas true unsure false`)
	const byIndex = "egress: [{to: [{podSelector: {matchLabels: {apps.kubernetes.io/pod-index: '1'}}}]}]"
	first := object("Pod", "p, labels: {apps.kubernetes.io/pod-index: '0'}", "spec: {containers: [{name: c, image: i}]}")
	expect(t, "a replica by its own label", first+policy(byIndex), `egress allows pods "apps.kubernetes.io/pod-index=1" in "" replicas true unsure true`)
	expect(t, "a label that no replica has", pod("", "")+policy(byIndex), `egress allows pods "apps.kubernetes.io/pod-index=1" in "" replicas false`)
	expect(t, "a seen namespace", byLabel+object("Namespace", "ns, labels: {team: z}", ""), `egress allows pods "" in "team=x" replicas false`)
	expect(t, "past the limit", egress(strings.Repeat("{},", 501)), "gap policies")
}

func TestPoliciesThatTheAPIServerRefuses(t *testing.T) {
	for fields, message := range map[string]string{
		"policyTypes: [egress]": "f:2: NetworkPolicy ns/np: policyTypes takes Ingress and Egress",
		"podSelector: {matchExpressions: [{key: a, operator: Is}]}":                  "podSelector",
		"egress: [{to: [{podSelector: null}]}]":                                      "either ipBlock or selectors",
		"egress: [{to: [{ipBlock: {cidr: 192.0.2.1}}]}]":                             "no range of addresses",
		"egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24, except: [198.18.0.0/25]}}]}]": "except must lie within cidr",
		"egress: [{ports: [{port: '80'}]}]":                                          "without quotes",
		"egress: [{ports: [{port: 80, endPort: 79}]}]":                               "must rise",
		"egress: [{ports: [{protocol: ICMP}]}]":                                      "TCP, UDP or SCTP",
	} {
		refuses(t, pod("", "")+policy(fields), message)
	}
}

func TestOtherVendorsPolicies(t *testing.T) {
	foreign := func(version, kind, namespace string) string {
		return pod("", "") + "--- {apiVersion: " + version + ", kind: " + kind + ", metadata: {name: f, namespace: '" + namespace + "'}, spec: {egress: deny}}\n"
	}
	expect(t, "Cilium", foreign("cilium.io/v2", "CiliumNetworkPolicy", "ns"), "gap policies: CiliumNetworkPolicy ns/f")
	expect(t, "Calico, by the same name", foreign("projectcalico.org/v3", "NetworkPolicy", "ns"), "gap policies", "ingress isolated by []")
	expect(t, "for the cluster", foreign("policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", ""), "gap policies")
	expect(t, "elsewhere", foreign("cilium.io/v2", "CiliumNetworkPolicy", "other"), "!gap policies")
}

func TestPublishedPorts(t *testing.T) {
	listening := pod("", "ports: [{name: web, containerPort: 8080}]")
	service := func(fields string) string {
		return object("Service", "s", "spec: {ports: [{port: 80, targetPort: web}], "+fields+"}")
	}
	expect(t, "on the node", pod("", "ports: [{containerPort: 53, hostPort: 5353, protocol: UDP, hostIP: 127.0.0.1}]"), "port 53/udp on 127.0.0.1")
	expect(t, "a balancer", listening+service("type: LoadBalancer, selector: {app: a}"), "port 8080/tcp on 0.0.0.0")
	expect(t, "within the cluster", listening+service("selector: {app: a}"), "!port")
	expect(t, "others' service", listening+service("type: NodePort, selector: {app: b}"), "!port")
	expect(t, "an empty selector", listening+service("type: NodePort, selector: {}"), "!port")
}

func TestASecondNetworkIsBeyondPolicies(t *testing.T) {
	attached := object("Pod", "p, annotations: {k8s.v1.cni.cncf.io/networks: lan}", "spec: {containers: [{name: c, image: i}]}")
	expect(t, "Multus", attached+object("NetworkPolicy", "deny", "spec: {policyTypes: [Ingress, Egress]}"), "gap policies: it asks Multus")
}
