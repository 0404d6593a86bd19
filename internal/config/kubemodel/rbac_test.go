package kubemodel_test

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
)

const ownAccount = "{kind: ServiceAccount, name: default, namespace: ns}"

func binding(kind, roleKind, role, subject string) string {
	return object(kind, "b", "roleRef: {kind: "+roleKind+", name: "+role+"}, subjects: ["+subject+"]")
}

func TestRules(t *testing.T) {
	for rule, want := range map[string]string{
		"apiGroups: [''], resources: [pods], verbs: [create]":                       `may create pods in "ns" [] by RoleBinding ns/b @2`,
		"apiGroups: ['*'], resources: ['*'], verbs: ['*']":                          "may create sandboxes",
		"apiGroups: [apps], resources: [pods], verbs: [create]":                     "!may",
		"apiGroups: [''], resources: [pods], verbs: ['*']":                          "!may create pods/exec",
		"apiGroups: [''], resources: ['*/exec'], verbs: [create]":                   "may create pods/exec",
		"apiGroups: [''], resources: ['pods/*'], verbs: [create]":                   "!may",
		"apiGroups: [''], resources: [secrets], verbs: [get], resourceNames: [k]":   `may get secrets in "ns" [k]`,
		"apiGroups: [''], resources: [pods], verbs: [create], resourceNames: [k]":   "!may",
		"apiGroups: [''], resources: [pods/exec], verbs: [get], resourceNames: [k]": "may get pods/exec",
		"apiGroups: [''], resources: [nodes/proxy], verbs: [get]":                   "!may",
		"apiGroups: ['*'], resources: [networkpolicies], verbs: [deletecollection]": "may deletecollection networkpolicies",
	} {
		expect(t, rule, pod("", "")+binding("RoleBinding", "Role", "r", ownAccount)+object("Role", "r", "rules: [{"+rule+"}]"), want, "!gap permissions")
	}
}

func TestSubjects(t *testing.T) {
	for subject, want := range map[string]string{
		"{kind: ServiceAccount, name: default}":                   "may create pods",
		"{kind: ServiceAccount, name: default, namespace: other}": "!may",
		"{kind: ServiceAccount, name: other}":                     "!may",
		"{kind: User, name: 'system:serviceaccount:ns:default'}":  "may create pods",
		"{kind: User, name: default}":                             "!may",
		"{kind: Group, name: 'system:serviceaccounts:ns'}":        "may create pods",
		"{kind: Group, name: 'system:serviceaccounts:other'}":     "!may",
		"{kind: Group, name: 'system:serviceaccounts'}":           "may create pods",
		"{kind: Group, name: 'system:authenticated'}":             "may create pods",
	} {
		expect(t, subject, pod("", "")+binding("RoleBinding", "ClusterRole", "edit", subject), want)
	}
}

func TestRoles(t *testing.T) {
	bound := func(kind, role string) string { return pod("", "") + binding(kind, "ClusterRole", role, ownAccount) }
	const sandboxes = "rules: [{apiGroups: [agents.x-k8s.io], resources: [sandboxes], verbs: [delete]}]"
	expect(t, "the whole cluster", bound("ClusterRoleBinding", "cluster-admin"), `may get nodes/proxy in "" [] by ClusterRoleBinding b`)
	expect(t, "one namespace", bound("RoleBinding", "cluster-admin"), `may create pods in "ns"`, "!may get nodes")
	expect(t, "another namespace", pod("", "")+inNamespace("other", binding("RoleBinding", "ClusterRole", "admin", ownAccount)), `may create rolebindings in "other"`)
	expect(t, "view", bound("RoleBinding", "view"), "may get pods/log", "!may get secrets", "!may create")
	expect(t, "unseen", bound("RoleBinding", "r"), "!may", "gap permissions: RoleBinding ns/b gives it the ClusterRole r")
	expect(t, "a Role of that name", bound("RoleBinding", "r")+object("Role", "r", sandboxes), "!may", "gap permissions")
	expect(t, "added to a built-in role", bound("RoleBinding", "admin")+object("ClusterRole", "r, labels: {rbac.authorization.k8s.io/aggregate-to-edit: 'true'}", sandboxes), "may delete sandboxes")
	expect(t, "aggregated in a circle", bound("RoleBinding", "all")+object("ClusterRole", "all", "aggregationRule: {clusterRoleSelectors: [{}]}")+object("ClusterRole", "r", sandboxes), "may delete sandboxes")
	refuses(t, pod("", "")+strings.Repeat(object("ClusterRole", "r", "aggregationRule: {}"), kubemodel.MaxAggregating+1), "roles aggregate others")
}

func TestPowersHaveNamesOfTheirOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, power := range kubemodel.Powers() {
		if seen[power.String()] || (power.In("ns").Namespace == "") != power.Clusterwide {
			t.Errorf("%s is listed twice, or asked in the wrong scope", power)
		}
		seen[power.String()] = true
	}
}
