package threatmodel

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Locate turns a path of a threat model into a clean path on this machine. "~" is home, and a
// relative path starts at base, the folder of the model's file. Links are not followed.
func Locate(path, base, home string) string {
	switch {
	case inHome(path):
		return filepath.Join(home, path[1:])
	case filepath.IsAbs(path) || strings.HasPrefix(path, "/"):
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

func inHome(p string) bool { return p == "~" || strings.HasPrefix(p, "~/") }

// checkPath refuses what a shell would expand, and slips of typing. Taken literally they name a file
// that does not exist, and a file that does not exist is never reached.
func checkPath(p string) *fault {
	switch {
	case strings.Contains(p, "://"):
		return &fault{"a path is meant here, not a URL", "name a file or folder on this machine; hosts go under network"}
	case strings.HasPrefix(p, "~") && !inHome(p):
		return &fault{quote(p) + ": only ~ and ~/ are expanded", "write the full path, or ~/ for your own home folder"}
	case strings.HasPrefix(p, "$HOME/") || strings.HasPrefix(p, "${HOME}/") || p == "$HOME" || p == "${HOME}":
		return &fault{quote(p) + ": variables are not expanded", "write ~ for the home folder"}
	case strings.Contains(p, "$"):
		return &fault{quote(p) + ": variables are not expanded", "write the path in full"}
	case strings.ContainsAny(p, "*?[{"):
		return &fault{quote(p) + ": patterns are not expanded", "name the folder, or each file in an entry of its own"}
	case strings.Contains(p, `\`) || strings.HasPrefix(strings.TrimLeft(p, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), ":/"):
		return &fault{quote(p) + " is not a Linux path", "separate folders with /, and write spaces without a backslash"}
	case strings.Contains(p, " /") || strings.Contains(p, " ~/") || strings.Contains(p, " ./") || strings.Contains(p, ",/") || strings.Contains(p, ",~/"):
		return &fault{quote(p) + " looks like more than one path", "give each path an entry of its own"}
	case strings.IndexAny(p, "“”„‘’«") == 0:
		return &fault{quote(p) + " starts with a typographic quote", `use plain " quotes`}
	case strings.ContainsFunc(p, func(c rune) bool { return c == '\n' || c == '\u200b' || c == '\ufeff' }):
		return &fault{quote(p) + " has a line break or an invisible character", "remove it"}
	}
	return nil
}

// encloses reports whether outer is inner or a folder above it, wherever the file and the home are.
func encloses(outer, inner string) bool {
	outerRoot, outerUps, outerRest := splitPath(outer)
	innerRoot, innerUps, innerRest := splitPath(inner)
	switch {
	case outerRoot == "/" && outerRest == "":
		return true
	case outerRoot != innerRoot:
		return false
	case outerUps != innerUps:
		return outerUps > innerUps && outerRest == ""
	}
	return strings.HasPrefix(innerRest, outerRest)
}

// splitPath gives where a path starts, how many folders it climbs from there, and the rest, in
// which a slash ends each name.
func splitPath(p string) (root string, ups int, rest string) {
	switch {
	case inHome(p):
		root, rest = "~", path.Clean("."+p[1:])
	case path.IsAbs(p):
		root, rest = "/", path.Clean("."+path.Clean(p))
	default:
		root, rest = ".", path.Clean(p)
	}
	rest = strings.TrimPrefix(rest+"/", "./")
	for strings.HasPrefix(rest, "../") {
		ups, rest = ups+1, rest[len("../"):]
	}
	return root, ups, rest
}

// AssetsAt returns the assets with each path put through locate.
func (m *Model) AssetsAt(locate func(path string) string) []Asset {
	assets := slices.Clone(m.Assets)
	for i := range assets {
		assets[i].Path = locate(assets[i].Path)
	}
	return assets
}
