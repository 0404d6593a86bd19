package kubemodel

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// match is how a selector fares against labels of which some are not known.
type match int

const (
	misses match = iota
	mayMatch
	matches
)

// matchOf tries a selector on labels, where isUnknown tells the keys that cannot be looked up.
func matchOf(selector labels.Selector, set labels.Set, isUnknown func(key string) bool) match {
	result := matches
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if isUnknown(requirement.Key()) {
			result = mayMatch
		} else if !requirement.Matches(set) {
			return misses
		}
	}
	return result
}

// selecting is something that selects pods of a namespace.
type selecting[T any] struct {
	namespace string
	selector  labels.Selector
	value     T
}

// selectorIndex files each selector under the rarest label that it demands, so that a pod meets few
// that do not select it.
type selectorIndex[T any] struct {
	all   []selecting[T]
	filed map[label][]int
}

// label is a key and a value in a namespace. With no key it files the selectors that demand none.
type label struct{ namespace, key, value string }

// anyValue files a selector once more, for pods whose value of the key is not known.
const anyValue = "*"

func indexSelectors[T any](all []selecting[T]) selectorIndex[T] {
	demands, count := make([][][]label, len(all)), map[label]int{}
	for i, each := range all {
		requirements, _ := each.selector.Requirements()
		for _, requirement := range requirements {
			if operator := requirement.Operator(); operator != selection.Equals && operator != selection.In {
				continue
			}
			var choices []label
			for _, value := range requirement.ValuesUnsorted() {
				choices = append(choices, label{each.namespace, requirement.Key(), value})
				count[choices[len(choices)-1]]++
			}
			demands[i] = append(demands[i], choices)
		}
	}
	index := selectorIndex[T]{all: all, filed: map[label][]int{}}
	for i, each := range all {
		under := []label{{namespace: each.namespace}}
		if len(demands[i]) > 0 {
			under = slices.MinFunc(demands[i], func(a, b []label) int { return count[a[0]] - count[b[0]] })
			under = append(under, label{each.namespace, under[0].key, anyValue})
		}
		for _, key := range under {
			index.filed[key] = append(index.filed[key], i)
		}
	}
	return index
}

// selecting returns what selects a pod as if it were in a namespace, and what may, in the order of adding.
func (s selectorIndex[T]) selecting(namespace string, pod *Pod) (surely, perhaps []T) {
	candidates := slices.Clone(s.filed[label{namespace: namespace}])
	for key, value := range pod.Labels {
		candidates = append(candidates, s.filed[label{namespace, key, value}]...)
	}
	for _, key := range pod.generatedLabels {
		candidates = append(candidates, s.filed[label{namespace, key, anyValue}]...)
	}
	slices.Sort(candidates)
	for _, i := range slices.Compact(candidates) {
		switch pod.matches(s.all[i].selector) {
		case matches:
			surely = append(surely, s.all[i].value)
		case mayMatch:
			perhaps = append(perhaps, s.all[i].value)
		}
	}
	return surely, perhaps
}
