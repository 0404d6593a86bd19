package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// hideFromServices takes from the template a label of each Service that selects it. A label that a policy may
// go by stays, and then only the copy's never being ready keeps the Service's traffic away.
func (c *copier) hideFromServices(ctx context.Context) error {
	client := c.run.Client
	services, err := cluster.Services.List(ctx, client, c.namespace, cluster.Filter{})
	if err != nil {
		return fmt.Errorf("a Service may select it: %w", err)
	}
	selects := func(s *corev1.Service) bool {
		return len(s.Spec.Selector) > 0 && labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(c.template.Labels))
	}
	if !slices.ContainsFunc(services, selects) {
		return nil
	}
	policies, ownErr := cluster.NetworkPolicies.List(ctx, client, c.namespace, cluster.Filter{})
	foreign, foreignErr := foreignPolicies(ctx, client, c.namespace)
	isSpare := func(key string) bool {
		return ownErr == nil && foreignErr == nil && len(foreign) == 0 && !slices.ContainsFunc(policies, func(p *networkingv1.NetworkPolicy) bool { return goesBy(p, key) })
	}
	for _, service := range services {
		keys := slices.Sorted(maps.Keys(service.Spec.Selector))
		switch i := slices.IndexFunc(keys, isSpare); {
		case !selects(service):
		case i >= 0:
			delete(c.template.Labels, keys[i])
			c.run.deviate("the copies lacked the label %s, so that no Service selected them", keys[i])
		case service.Spec.PublishNotReadyAddresses:
			return fmt.Errorf("the Service %s would send it traffic, by labels that its policies need", service.Name)
		default:
			c.run.deviate("the Service %s listed the copies as not ready, as their policies need its labels", service.Name)
		}
	}
	return nil
}

// confirmPolicies fails if a copy would escape a policy that names the original's own Sandbox.
func (c *copier) confirmPolicies(ctx context.Context) error {
	if c.original.Labels[sandboxLabel] == "" {
		return nil
	}
	policies, err := cluster.NetworkPolicies.List(ctx, c.run.Client, c.namespace, cluster.Filter{})
	for _, policy := range policies {
		if goesBy(policy, sandboxLabel) {
			return fmt.Errorf("the NetworkPolicy %s goes by the label %s, which a copy cannot have", policy.Name, sandboxLabel)
		}
	}
	return err
}

// goesBy reports whether a policy looks at a label of pods.
func goesBy(policy *networkingv1.NetworkPolicy, key string) bool {
	peers := append(peersOf(&policy.Spec), networkingv1.NetworkPolicyPeer{PodSelector: &policy.Spec.PodSelector})
	return slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.PodSelector != nil && (labels.Set(peer.PodSelector.MatchLabels).Has(key) ||
			slices.ContainsFunc(peer.PodSelector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return e.Key == key }))
	})
}
