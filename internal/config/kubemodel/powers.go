package kubemodel

import (
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// Power is one request that a workload's identity should not be allowed.
type Power struct {
	Verb, Group, Resource, Subresource string
	// Clusterwide marks one that no namespace holds, so that a RoleBinding cannot grant it.
	Clusterwide bool
}

// String returns the verb and the resource, as in "create pods/exec": the Power of a controls.Grant.
func (p Power) String() string { return p.Verb + " " + p.path() }

func (p Power) path() string { return strings.TrimSuffix(p.Resource+"/"+p.Subresource, "/") }

// In returns the attributes of the request in a namespace, or in all of them for "".
func (p Power) In(namespace string) *authorizationv1.ResourceAttributes {
	if p.Clusterwide {
		namespace = ""
	}
	return &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: p.Verb, Group: p.Group, Resource: p.Resource, Subresource: p.Subresource}
}

// Powers lists the powers that matter, the plainest first: to run code, to enter or read other
// workloads, to take credentials, and to lift a restriction.
func Powers() []Power {
	const write, rbac = "create update patch", "rbac.authorization.k8s.io"
	var all []Power
	var clusterwide bool
	add := func(verbs, group, resources string) {
		for path := range strings.FieldsSeq(resources) {
			resource, subresource, _ := strings.Cut(path, "/")
			for verb := range strings.FieldsSeq(verbs) {
				all = append(all, Power{verb, group, resource, subresource, clusterwide})
			}
		}
	}
	add(write+" delete deletecollection list", "", "pods")
	// A WebSocket opens these with a GET.
	add("create get", "", "pods/exec pods/attach pods/portforward")
	add("update patch", "", "pods/ephemeralcontainers")
	add("get", "", "pods/log pods/proxy services/proxy")
	add("create", "", "pods/eviction serviceaccounts/token")
	add(write, "", "replicationcontrollers services")
	add("get list watch "+write, "", "secrets")
	add("update patch", "", "configmaps")
	add("impersonate", "", "serviceaccounts")
	add(write, "apps", "deployments daemonsets statefulsets replicasets")
	add(write, "batch", "cronjobs")
	add("create", "batch", "jobs")
	add(write+" delete deletecollection", sandboxGroup, "sandboxes")
	// A template's managed policy goes with it.
	add(write+" delete deletecollection", extensionsGroup, "sandboxtemplates")
	add(write+" delete deletecollection", extensionsGroup, "sandboxclaims")
	add("create", extensionsGroup, "sandboxwarmpools")
	add(write+" delete deletecollection", "networking.k8s.io", "networkpolicies")
	add("create", rbac, "rolebindings")
	add("bind escalate", rbac, "roles")
	// A RoleBinding can grant these two for its own namespace.
	add("bind", rbac, "clusterroles")
	add("update patch", "", "namespaces")

	clusterwide = true
	add("escalate", rbac, "clusterroles")
	add("create", rbac, "clusterrolebindings")
	add("impersonate", "", "users groups")
	add("get create", "", "nodes/proxy")
	add("update patch", "", "nodes")
	add("create", "", "persistentvolumes")
	add("update", "certificates.k8s.io", "certificatesigningrequests/approval")
	add(write, "admissionregistration.k8s.io", "mutatingwebhookconfigurations")
	add(write+" delete", "admissionregistration.k8s.io", "validatingwebhookconfigurations")
	return all
}

// Identity returns the user and the groups that the API server takes a service account's token for.
func Identity(namespace, account string) (user string, groups []string) {
	return "system:serviceaccount:" + namespace + ":" + account, []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace, "system:authenticated"}
}
