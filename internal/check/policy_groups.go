package check

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/sandcheck/sandcheck/controls"
)

// This tells what a policy's selectors take in.

// isEveryPod reports whether a group takes in a pod with no labels in a namespace with none, as anyone may make.
func isEveryPod(group controls.PodGroup) bool {
	return group.Unlabelled && takesInNamespace(group, "a namespace that no selector names")
}

// takesInNamespace goes by the one label that every namespace has.
func takesInNamespace(group controls.PodGroup, name string) bool {
	if group.Namespaces == controls.AllNamespaces {
		return true
	}
	selector, err := labels.Parse(group.Namespaces)
	return err == nil && !selector.Empty() && selector.Matches(labels.Set{"kubernetes.io/metadata.name": name})
}

// takesInResolver reports whether a group has the cluster's own resolver, where that is usually found.
func takesInResolver(group controls.PodGroup) bool {
	if group.Unlabelled {
		isItsNamespace := func(name string) bool { return name == "kube-system" || name == "openshift-dns" }
		return takesInNamespace(group, "kube-system") || slices.ContainsFunc(slices.Concat(choicesOf(group.Namespaces)...), isItsNamespace)
	}
	return group.Namespaces != "" && slices.ContainsFunc(slices.Concat(choicesOf(group.Labels)...), namesResolver)
}

// isResolverAlone reports whether a group has no other pods than the cluster's resolver.
func isResolverAlone(group controls.PodGroup) bool {
	return group.Namespaces != "" && slices.ContainsFunc(choicesOf(group.Labels), func(values []string) bool {
		return !slices.ContainsFunc(values, func(value string) bool { return !namesResolver(value) })
	})
}

func namesResolver(value string) bool {
	return strings.Contains(value, "kube-dns") || strings.Contains(value, "coredns") || strings.Contains(value, "node-local-dns")
}

// choicesOf returns, for each label that a selector demands, the values that it may have.
func choicesOf(selector string) (choices [][]string) {
	requirements, _ := labels.ParseToRequirements(selector) // One that cannot be read demands nothing.
	for _, requirement := range requirements {
		if operator := requirement.Operator(); operator == selection.Equals || operator == selection.In {
			choices = append(choices, requirement.ValuesUnsorted())
		}
	}
	return choices
}
