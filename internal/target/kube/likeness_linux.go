package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// This finds where the policies on a manifest's copies are not those that its workload would have.

// peersOf returns the peers of a policy's rules, whose selectors are the policy's own.
func peersOf(spec *networkingv1.NetworkPolicySpec) (peers []networkingv1.NetworkPolicyPeer) {
	for _, rule := range spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range spec.Egress {
		peers = append(peers, rule.To...)
	}
	return peers
}

// moveNamespace has the rules that name the workload's namespace name that of the copies, which would
// otherwise be kept from each other where real pods are not.
func moveNamespace(spec *networkingv1.NetworkPolicySpec, from, to string) {
	for _, peer := range peersOf(spec) {
		selector := peer.NamespaceSelector
		if selector == nil {
			continue
		}
		if name, isNamed := selector.MatchLabels[corev1.LabelMetadataName]; isNamed && name == from {
			selector.MatchLabels[corev1.LabelMetadataName] = to
		}
		for _, requirement := range selector.MatchExpressions {
			if i := slices.Index(requirement.Values, from); i >= 0 && requirement.Key == corev1.LabelMetadataName {
				requirement.Values[i] = to
			}
		}
	}
}

// outlasts reports whether a cluster's policy bears on the copies in another way than the manifest's, which
// would replace it. The copies are then held back, or let out, by a rule that the workload will not have.
func outlasts(live, written *networkingv1.NetworkPolicy, podLabels labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(&live.Spec.PodSelector)
	return (err != nil || selector.Matches(podLabels)) && !equality.Semantic.DeepEqual(live.Spec, written.Spec)
}

// allowsMore reports whether one policy has a rule that another lacks. Policies add up.
func allowsMore(live, written networkingv1.NetworkPolicySpec) bool {
	return hasOthers(live.Ingress, written.Ingress) || hasOthers(live.Egress, written.Egress)
}

func hasOthers[Rule networkingv1.NetworkPolicyIngressRule | networkingv1.NetworkPolicyEgressRule](rules, known []Rule) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool {
		return !slices.ContainsFunc(known, func(other Rule) bool { return equality.Semantic.DeepEqual(rule, other) })
	})
}

// controllersLabels returns the labels to which a kind's controller gives values that no copy has.
func controllersLabels(kind string) []string {
	const batch, sandbox = "batch.kubernetes.io/", "agents.x-k8s.io/"
	switch kind {
	case "Deployment":
		return []string{"pod-template-hash"}
	case "DaemonSet":
		return []string{"controller-revision-hash"}
	case "StatefulSet":
		return []string{"controller-revision-hash", "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"}
	case "Job":
		return []string{"controller-uid", batch + "controller-uid", batch + "job-completion-index"}
	case "CronJob":
		return append(controllersLabels("Job"), "job-name", batch+"job-name")
	case sandboxKind, templateKind, poolKind, claimKind:
		return []string{sandboxLabel, sandbox + "sandbox-template-ref-hash", sandbox + "warm-pool-sandbox", sandbox + "claim-uid"}
	}
	return nil
}

// byControllersLabel says which policy may tell a copy from a real pod of a kind, or returns "".
func byControllersLabel(kind string, policies []*networkingv1.NetworkPolicy) string {
	for _, policy := range policies {
		// The copy of a template has a managed policy of its own.
		if owner := metav1.GetControllerOfNoCopy(policy); owner != nil && owner.Kind == templateKind {
			continue
		}
		for _, key := range controllersLabels(kind) {
			if goesBy(policy, key) {
				return fmt.Sprintf("the NetworkPolicy %s goes by the label %s, in which a copy differs from the pods of a %s", policy.Name, key, kind)
			}
		}
	}
	return ""
}

// noteUnknownControllersLabels passes over a list that fails, which the pod's description reports.
func (s *surroundings) noteUnknownControllersLabels(ctx context.Context) {
	policies, _ := cluster.NetworkPolicies.List(ctx, s.run.Client, s.namespace, cluster.Filter{})
	// Those that other runs have made select their own copies alone.
	policies = slices.DeleteFunc(policies, func(p *networkingv1.NetworkPolicy) bool {
		maker := p.Labels[cluster.RunLabel]
		return maker != "" && maker != s.beside.ID
	})
	if why := byControllersLabel(s.file.workload.Kind, policies); why != "" {
		s.policyGaps = append(s.policyGaps, s.usersName(why))
	}
}
