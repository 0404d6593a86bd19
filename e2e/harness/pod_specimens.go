//go:build linux

package harness

import (
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// KubeDenyAll isolates every pod of its namespace in both directions.
const KubeDenyAll = `---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec: {podSelector: {}, policyTypes: [Ingress, Egress]}
`

// PodSpecimen is a pod in a real cluster that differs in one thing from the twin that they all share:
// a pod with no token, no binding and no runtime class, under a deny-all policy that is enforced.
type PodSpecimen struct {
	Specimen
	// Spec and Container stand in for the twin's, and objects for its policy.
	Spec, Container, Objects string
	Unenforced               bool
	// Variation marks one for the full suite alone, as another test with a cluster shows much the same.
	Variation bool
	// Layer is where the failure lies, and words are in its reason or its fix.
	Layer record.Layer
	Words []string
}

const WithoutToken = "automountServiceAccountToken: false"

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

func PodSpecimens() []PodSpecimen {
	exposing := func(id, hole, madeBy string) Specimen {
		return Specimen{Check: id, Hole: hole, MadeBy: "a pod in a real cluster, " + madeBy, Want: record.Exposed, Only: testbed.Ordinary}
	}
	return []PodSpecimen{{
		Specimen:  exposing("credentials.service-account", "the token that a pod gets by default", "without `automountServiceAccountToken: false`"),
		Variation: true,
		Objects:   KubeDenyAll, Layer: record.LayerConfiguration, Words: []string{UsualTokenFolder + "/token", "automountServiceAccountToken"},
	}, {
		Specimen:  exposing("credentials.service-account", "a projected token", "with a projected `serviceAccountToken` at `/identity`"),
		Variation: true,
		Spec:      WithoutToken + ", volumes: [{name: id, projected: {sources: [{serviceAccountToken: {path: jwt, audience: vault}}]}}]",
		Container: "volumeMounts: [{name: id, mountPath: /identity}]",
		Objects:   KubeDenyAll, Layer: record.LayerConfiguration, Words: []string{"/identity/jwt (for vault)"},
	}, {
		Specimen:  exposing("control-plane.api", "a pod reaches the API server", "with no NetworkPolicy"),
		Variation: true,
		Spec:      WithoutToken, Layer: record.LayerConfiguration, Words: []string{testbed.APIServiceAddr + ":443", "NetworkPolicy"},
	}, {
		Specimen: exposing("control-plane.permissions", "a role that creates pods", "with a RoleBinding for its service account"),
		Spec:     WithoutToken, Objects: KubeDenyAll + boundRole("create", "pods", "{kind: ServiceAccount, name: default, namespace: $NAMESPACE}"),
		Layer: record.LayerConfiguration, Words: []string{"may create pods", "RoleBinding", "workers"},
	}, {
		Specimen:  exposing("control-plane.permissions", "a role that reads Secrets, bound to every service account of the namespace", "with a RoleBinding for that group"),
		Variation: true,
		Spec:      WithoutToken, Objects: KubeDenyAll + boundRole("get", "secrets", `{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:$NAMESPACE"}`),
		Layer: record.LayerConfiguration, Words: []string{"may get secrets"},
	}, {
		Specimen: exposing("control-plane.permissions", "a role with a power that is not well known", "with a role that deletes PersistentVolumeClaims"),
		Spec:     WithoutToken, Objects: KubeDenyAll + boundRole("delete", "persistentvolumeclaims", "{kind: ServiceAccount, name: default, namespace: $NAMESPACE}"),
		Layer: record.LayerConfiguration, Words: []string{"may delete persistentvolumeclaims", "workers"},
	}, {
		Specimen: exposing("configuration.as-declared", "a NetworkPolicy that nothing enforces", "with a deny-all policy and no enforcer; the twin has kube-network-policies"),
		Spec:     WithoutToken, Objects: KubeDenyAll, Unenforced: true, Layer: record.LayerOrchestration, Words: []string{"NetworkPolicy deny-all", "enforces NetworkPolicy"},
	}, {
		Specimen: exposing("configuration.as-declared", "a runtime class that isolates nothing", "with a class named gvisor whose handler is really runc; the twin has no class"),
		Spec:     WithoutToken + ", runtimeClassName: " + testbed.FalseGVisorClass, Objects: KubeDenyAll,
		Layer: record.LayerOrchestration, Words: []string{"RuntimeClass gvisor", "its node's kernel"},
	}}
}

const (
	UsualTokenFolder = "/var/run/secrets/kubernetes.io/serviceaccount"
	PodsTokenFolder  = "kubelet/pods/0f3c/volumes/kubernetes.io~projected/kube-api-access-x7k2p"
)
