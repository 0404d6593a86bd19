package kubemodel

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// foreignPolicy is a network policy of a kind other than Kubernetes' own. Only its being there is read.
type foreignPolicy struct {
	metav1.ObjectMeta `json:"metadata"`
}

func isForeignPolicy(kind string) bool {
	return strings.HasSuffix(kind, "NetworkPolicy") || kind == "EgressFirewall" || kind == "SecurityGroupPolicy"
}

// addForeign keeps the first for each namespace, and under "" the first that may bear on any.
func (w *World) addForeign(object Object) {
	namespace := object.Value.GetNamespace()
	if slices.ContainsFunc([]string{"Cluster", "Global", "Admin"}, func(word string) bool { return strings.Contains(object.Kind, word) }) {
		namespace = ""
	}
	if _, found := w.foreign[namespace]; !found {
		w.foreign[namespace] = object
	}
}

// ForeignPolicy is a resource under which a cluster may keep network policies of another kind.
type ForeignPolicy struct {
	schema.GroupVersionResource
	Clusterwide bool
}

// ForeignPolicies lists the common ones. Any object of them that is added makes Policies unknown.
func ForeignPolicies() []ForeignPolicy {
	var all []ForeignPolicy
	add := func(group, version string, clusterwide bool, resources ...string) {
		for _, resource := range resources {
			all = append(all, ForeignPolicy{schema.GroupVersionResource{Group: group, Version: version, Resource: resource}, clusterwide})
		}
	}
	add("cilium.io", "v2", false, "ciliumnetworkpolicies")
	add("cilium.io", "v2", true, "ciliumclusterwidenetworkpolicies")
	add("crd.projectcalico.org", "v1", false, "networkpolicies")
	add("crd.projectcalico.org", "v1", true, "globalnetworkpolicies")
	add("projectcalico.org", "v3", false, "networkpolicies")
	add("projectcalico.org", "v3", true, "globalnetworkpolicies")
	add("networking.k8s.aws", "v1alpha1", false, "applicationnetworkpolicies")
	add("networking.k8s.aws", "v1alpha1", true, "clusternetworkpolicies")
	add("crd.antrea.io", "v1beta1", false, "networkpolicies")
	add("crd.antrea.io", "v1beta1", true, "clusternetworkpolicies")
	add("policy.networking.k8s.io", "v1alpha1", true, "adminnetworkpolicies", "baselineadminnetworkpolicies")
	add("policy.networking.k8s.io", "v1alpha2", true, "clusternetworkpolicies")
	add("networking.gke.io", "v1alpha1", false, "fqdnnetworkpolicies")
	add("k8s.ovn.org", "v1", false, "egressfirewalls")
	return all
}
