package manifest

import "slices"

// Syntax is the notation in which a file is written.
type Syntax string

// The syntaxes. JSON may have comments and trailing commas.
const (
	SyntaxJSON Syntax = "JSON"
	SyntaxYAML Syntax = "YAML"
	SyntaxTOML Syntax = "TOML"
)

// Top is the outline of a file, by which a reader knows its own kind.
type Top struct {
	Syntax Syntax
	// Name is the file's base name, and empty for standard input. It may settle only what the
	// content leaves open.
	Name string
	// List says that the file is a list. Keys are then those of its first element.
	List bool
	// Keys are the keys of the top mapping, each with the keys one level below it.
	Keys map[string][]string
}

// Has reports whether the top has every one of the keys.
func (t Top) Has(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { _, found := t.Keys[key]; return !found })
}

// HasAny reports whether the top has one of the keys at least.
func (t Top) HasAny(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return t.Has(key) })
}

// HasBelow reports whether the mapping at parent has one of the keys at least.
func (t Top) HasBelow(parent string, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(t.Keys[parent], key) })
}
