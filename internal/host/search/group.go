package search

import (
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
)

// maxInFolder is how many findings below one folder are named one by one.
const maxInFolder = 8

// grouped returns paths in order, none of them below another. Where many lie below one folder, the
// deepest folder that holds them stands for them, unless it must be kept apart.
func grouped(paths []string, keepApart func(folder string) bool) []string {
	root := &node{}
	for _, name := range paths {
		root.add(name)
	}
	return root.paths("/", keepApart)
}

type node struct {
	listed   bool
	children map[string]*node
}

func (n *node) add(name string) *node {
	at := n.find(name)
	at.listed, at.children = true, nil
	return at
}

func (n *node) find(name string) *node {
	if name == "/" {
		return n
	}
	folder, base := path.Split(name)
	parent := n.find(path.Clean(folder))
	if parent.listed {
		return parent
	}
	if parent.children == nil {
		parent.children = map[string]*node{}
	}
	if parent.children[base] == nil {
		parent.children[base] = &node{}
	}
	return parent.children[base]
}

func (n *node) paths(name string, keepApart func(string) bool) []string {
	if n.listed {
		return []string{name}
	}
	var below []string
	for base, child := range n.children {
		below = append(below, child.paths(path.Join(name, base), keepApart)...)
	}
	if len(below) > maxInFolder && !keepApart(name) {
		return []string{name}
	}
	slices.Sort(below)
	return below
}

// holdsAnyOf returns the test for a folder that is, or lies above, one of some places.
func holdsAnyOf(places ...string) func(string) bool {
	return func(folder string) bool {
		return slices.ContainsFunc(places, func(place string) bool { return controls.Within(place, folder) })
	}
}

// groupedGaps is grouped for the gaps of each kind.
func groupedGaps(gaps []survey.Gap) []survey.Gap {
	var kinds []survey.Gap
	paths := map[survey.Gap][]string{}
	for _, gap := range gaps {
		kind := survey.Gap{Why: gap.Why, Writable: gap.Writable, Hides: gap.Hides}
		if paths[kind] == nil {
			kinds = append(kinds, kind)
		}
		paths[kind] = append(paths[kind], gap.Path)
	}
	var few []survey.Gap
	for _, gap := range kinds {
		for _, gap.Path = range grouped(paths[gap], holdsAnyOf("/")) {
			few = append(few, gap)
		}
	}
	return few
}
