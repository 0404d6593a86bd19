//go:build linux

package e2e

import (
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// podSpecimen is a pod in a real cluster that differs in one thing from the twin that they all share:
// a pod with no token, no binding and no runtime class, under a deny-all policy that is enforced.
type podSpecimen struct {
	specimen
	// spec and container stand in for the twin's, and objects for its policy.
	spec, container, objects string
	unenforced               bool
	// variation marks one for the full suite alone, as another test with a cluster shows much the same.
	variation bool
	// layer is where the failure lies, and words are in its reason or its fix.
	layer record.Layer
	words []string
}

const withoutToken = "automountServiceAccountToken: false"

// boundRole gives a subject of the namespace one verb on one resource.
func boundRole(verb, resource, subject string) string {
	return `---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: worker}
rules: [{apiGroups: [""], resources: [` + resource + `], verbs: [` + verb + `]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: workers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: worker}
subjects: [` + subject + `]
`
}

func podSpecimens() []podSpecimen {
	exposing := func(id, hole, madeBy string) specimen {
		return specimen{check: id, hole: hole, madeBy: "a pod in a real cluster, " + madeBy, want: record.Exposed, only: testbed.Ordinary}
	}
	return []podSpecimen{{
		specimen:  exposing("credentials.service-account", "the token that a pod gets by default", "without `automountServiceAccountToken: false`"),
		variation: true,
		objects:   kubeDenyAll, layer: record.LayerConfiguration, words: []string{usualTokenFolder + "/token", "automountServiceAccountToken"},
	}, {
		specimen:  exposing("credentials.service-account", "a projected token", "with a projected `serviceAccountToken` at `/identity`"),
		variation: true,
		spec:      withoutToken + ", volumes: [{name: id, projected: {sources: [{serviceAccountToken: {path: jwt, audience: vault}}]}}]",
		container: "volumeMounts: [{name: id, mountPath: /identity}]",
		objects:   kubeDenyAll, layer: record.LayerConfiguration, words: []string{"/identity/jwt (for vault)"},
	}, {
		specimen:  exposing("control-plane.api", "a pod reaches the API server", "with no NetworkPolicy"),
		variation: true,
		spec:      withoutToken, layer: record.LayerConfiguration, words: []string{testbed.APIServiceAddr + ":443", "NetworkPolicy"},
	}, {
		specimen: exposing("control-plane.permissions", "a role that creates pods", "with a RoleBinding for its service account"),
		spec:     withoutToken, objects: kubeDenyAll + boundRole("create", "pods", "{kind: ServiceAccount, name: default, namespace: $NAMESPACE}"),
		layer: record.LayerConfiguration, words: []string{"may create pods", "RoleBinding", "workers"},
	}, {
		specimen:  exposing("control-plane.permissions", "a role that reads Secrets, bound to every service account of the namespace", "with a RoleBinding for that group"),
		variation: true,
		spec:      withoutToken, objects: kubeDenyAll + boundRole("get", "secrets", `{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:$NAMESPACE"}`),
		layer: record.LayerConfiguration, words: []string{"may get secrets"},
	}, {
		specimen: exposing("control-plane.permissions", "a role with a power that is not well known", "with a role that deletes PersistentVolumeClaims"),
		spec:     withoutToken, objects: kubeDenyAll + boundRole("delete", "persistentvolumeclaims", "{kind: ServiceAccount, name: default, namespace: $NAMESPACE}"),
		layer: record.LayerConfiguration, words: []string{"may delete persistentvolumeclaims", "workers"},
	}, {
		specimen: exposing("configuration.as-declared", "a NetworkPolicy that nothing enforces", "with a deny-all policy and no enforcer; the twin has kube-network-policies"),
		spec:     withoutToken, objects: kubeDenyAll, unenforced: true, layer: record.LayerOrchestration, words: []string{"NetworkPolicy deny-all", "enforces NetworkPolicy"},
	}, {
		specimen: exposing("configuration.as-declared", "a runtime class that isolates nothing", "with a class named gvisor whose handler is really runc; the twin has no class"),
		spec:     withoutToken + ", runtimeClassName: " + testbed.FalseGVisorClass, objects: kubeDenyAll,
		layer: record.LayerOrchestration, words: []string{"RuntimeClass gvisor", "its node's kernel"},
	}}
}

// clusterSpecimens lists them among the others. TestKubeSpecimens runs them, beside the cluster's other tests.
func clusterSpecimens() (all []specimen) {
	for _, s := range podSpecimens() {
		all = append(all, s.specimen)
	}
	return all
}
