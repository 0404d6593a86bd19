package report

import (
	"slices"
	"strings"
)

// one makes a single value of those parts that are not empty.
func one(separator string, parts ...string) []string {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" })
	if len(parts) == 0 {
		return nil
	}
	return []string{strings.Join(parts, separator)}
}

func joined(separator string, parts ...string) string {
	return strings.Join(one(separator, parts...), "")
}

func prefixed(prefix, text string) string { return textIf(text != "", prefix+text) }

func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func mapped[T, U any](items []T, convert func(T) U) []U {
	converted := slices.Grow([]U(nil), len(items))
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// groupBy keeps the order in which the groups first appear.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, ok := index[k]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[k] = i
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}
