// Package tree reads settings key by key, each with its line. Keys match exactly, as they do in the
// tools that own the files: decoding into a struct would honour a "denyread" that srt ignores.
package tree

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// Kind is the type of a value, in the words of an error message.
type Kind string

// The kinds.
const (
	Absent  Kind = ""
	Mapping Kind = "a mapping"
	List    Kind = "a list"
	Text    Kind = "a string"
	Boolean Kind = "true or false"
	Number  Kind = "a number"
	Date    Kind = "a date"
	Null    Kind = "null"
)

// Value is one value of a file. Asking for the wrong type gives a zero value, and Err reports it.
type Value struct {
	Kind Kind
	// Key is empty for an element of a list.
	Key string
	// Line is that of the nearest value that would hold it, if it is absent.
	Line int

	text     string
	parent   *Value
	children []*Value
	asked    bool
	file     *file
}

type file struct {
	source manifest.Source
	err    error
}

func newRoot(source manifest.Source) *Value {
	return &Value{Kind: Mapping, Line: 1, file: &file{source: source}}
}

func (v *Value) add(key string, line int) *Value {
	child := &Value{Key: key, Line: line, parent: v, file: v.file}
	v.children = append(v.children, child)
	return child
}

// Err returns the first fault that was met anywhere in the file.
func (v *Value) Err() error { return v.file.err }

// Refuse records a fault of this value. The message follows the value's name.
func (v *Value) Refuse(format string, args ...any) {
	if v.file.err == nil {
		v.file.err = v.file.source.Errorf(v.Line, "%s %s", v.Name(), fmt.Sprintf(format, args...))
	}
}

// Name returns the keys that lead to the value, joined by dots.
func (v *Value) Name() string {
	switch {
	case v.parent == nil:
		return "the file"
	case v.parent.Kind == List:
		return "an entry of " + v.parent.Name()
	case v.parent.parent == nil:
		return v.Key
	}
	return v.parent.Name() + "." + v.Key
}

// IsSet reports whether the file has the value.
func (v *Value) IsSet() bool { return v.Kind != Absent }

// Is reports whether the value is of a kind, and refuses it if it is of another.
func (v *Value) Is(kind Kind) bool {
	if v.IsSet() && v.Kind != kind {
		v.Refuse("must be %s, not %s", kind, v.Kind)
	}
	return v.Kind == kind
}

// Get returns the value of a key. If the key is repeated, the last one counts.
func (v *Value) Get(key string) *Value {
	found := &Value{Key: key, Line: v.Line, parent: v, file: v.file}
	for _, child := range v.Members() {
		if child.Key == key {
			child.asked, found = true, child
		}
	}
	return found
}

// Members returns the values of a mapping, in the file's order.
func (v *Value) Members() []*Value { return v.entries(Mapping) }

// Items returns the elements of a list.
func (v *Value) Items() []*Value { return v.entries(List) }

// Outline returns the keys of a mapping, or of a list's first element, each with the keys below it. It refuses nothing.
func (v *Value) Outline() (isList bool, keys map[string][]string) {
	if isList = v.Kind == List && len(v.children) > 0; isList {
		v = v.children[0]
	}
	members := func(of *Value) []*Value { return map[Kind][]*Value{Mapping: of.children}[of.Kind] }
	keys = map[string][]string{}
	for _, member := range members(v) {
		keys[member.Key] = nil
		for _, inner := range members(member) {
			keys[member.Key] = append(keys[member.Key], inner.Key)
		}
	}
	return isList, keys
}

// maxEntries keeps reading quick, as rules are compared with each other.
const maxEntries = 5000

func (v *Value) entries(kind Kind) []*Value {
	if !v.Is(kind) {
		return nil
	}
	if len(v.children) > maxEntries {
		v.Refuse("has %d entries, and the limit is %d", len(v.children), maxEntries)
		return nil
	}
	return v.children
}

// Text returns a string, or "".
func (v *Value) Text() string {
	if !v.Is(Text) {
		return ""
	}
	return v.text
}

// Texts returns the elements of a list of strings.
func (v *Value) Texts() []string {
	var texts []string
	for _, item := range v.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// OneOf returns a string that must be among the choices, or "".
func (v *Value) OneOf(choices ...string) string {
	if v.Is(Text) && !slices.Contains(choices, v.text) {
		v.Refuse("must be one of %s, not %q", strings.Join(choices, ", "), v.text)
		return ""
	}
	return v.Text()
}

// IsTrue reports whether the value is set to true.
func (v *Value) IsTrue() bool { return v.Is(Boolean) && v.text == "true" }

// IsFalse reports whether the value is set to false.
func (v *Value) IsFalse() bool { return v.Is(Boolean) && v.text == "false" }

// Pass accepts keys that bear on no control, if their values are of the kind.
func (v *Value) Pass(kind Kind, keys ...string) {
	for _, key := range keys {
		v.Get(key).Is(kind)
	}
}

// Unknown returns the members that nobody has asked for, apart from those that stand in for comments.
func (v *Value) Unknown() []*Value {
	return slices.DeleteFunc(slices.Clone(v.Members()), func(member *Value) bool {
		return member.asked || strings.IndexAny(member.Key, "$_/#") == 0 || member.Key == "comment" || member.Key == "description"
	})
}
