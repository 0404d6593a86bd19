package wrapper

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// Access is what a command may do with a host path.
type Access int

// The kinds of access.
const (
	Hidden Access = iota
	ReadOnly
	Writable
)

// Rule is what a line says about an absolute path and all below it.
type Rule struct {
	Access Access
	Line   int
}

// Paths maps absolute paths to the lines that name them.
type Paths map[string]int

// Nearest returns the deepest of the keys that is name or holds it, or "".
func Nearest[V any](paths map[string]V, name string) string {
	for {
		if _, found := paths[name]; found {
			return name
		}
		parent := path.Dir(name)
		if parent == name {
			return ""
		}
		name = parent
	}
}

// Mount turns rules, of which the deepest counts, into the mounts that bubblewrap would make. There
// must be a rule for "/". One that changes nothing makes no mount.
func (s *Sandbox) Mount(line int, rules map[string]Rule) {
	mounts := &controls.Mounts{Origin: s.Source.At(line)}
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		rule := rules[name]
		if name != "/" && rules[Nearest(rules, path.Dir(name))].Access == rule.Access {
			continue
		}
		mount := controls.Mount{Path: name, Source: name, ReadOnly: rule.Access != Writable, NoDev: true, NoSUID: true, Line: rule.Line}
		switch rule.Access {
		case ReadOnly:
		case Hidden:
			mount.Source, mount.Type = "", "tmpfs"
		case Writable:
			mounts.Writable = append(mounts.Writable, name)
		}
		mounts.List = append(mounts.List, mount)
	}
	mounts.List = slices.DeleteFunc(mounts.List, func(m controls.Mount) bool {
		return m.Path == "/proc" || m.Path == "/dev"
	})
	mounts.List = append(mounts.List, controls.Mount{Path: "/dev", Type: "tmpfs", Line: line}, controls.Mount{Path: "/proc", Type: "proc", Line: line})
	s.Controls.Mounts = mounts
}

// Subtree drops a final "/**", which adds nothing to a rule for a folder.
func Subtree(pattern string) string {
	if folder, found := strings.CutSuffix(pattern, "/**"); found {
		return cmp.Or(folder, "/")
	}
	return pattern
}

// IsPattern reports whether a path has wildcards.
func IsPattern(name string) bool { return strings.ContainsAny(name, "*?[]") }

// SkipPattern notes a rule with wildcards, which the tool matches against the files that exist when a
// command starts. Within the workspace, whose files are the agent's anyway, it makes nothing unknown.
func (s *Sandbox) SkipPattern(line int, written, absolute string) {
	if controls.Within(absolute, s.Source.Workspace) {
		s.Assume("the pattern %q on line %d matches no file of the workspace that matters", written, line)
	} else {
		s.NoteUnknown(line, fmt.Sprintf("what the pattern %q covers depends on the files that exist, and on the platform", written), controls.MountsSection)
	}
}
