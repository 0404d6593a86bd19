package compose

import (
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/override"

	"github.com/sandcheck/sandcheck/controls"
)

// mapping is a YAML mapping in the form that compose-go works on.
type mapping = map[string]any

// address names a value by the keys that lead to it, such as "services/web/user". An entry of a list
// goes by its index while its file is read, and by its target (see entry) once files are merged.
type address string

func (a address) child(key string) address {
	if a == "" {
		return address(key)
	}
	return a + "/" + address(key)
}

func (a address) entry(target string) address { return a.child("@" + target) }

func (a address) within(other address) bool {
	return strings.HasPrefix(string(a), string(other)) && (len(a) == len(other) || a[len(other)] == '/')
}

func serviceAddress(name string) address { return address("services").child(name) }

// unsettled is a value that the files do not settle.
type unsettled struct {
	at     address
	origin controls.Origin
	why    string
	// guessed says that a default was taken, so the value is not missing.
	guessed bool
	// required says that Compose would refuse to go on.
	required bool
	// listed says that it is an entry of a list, which a later file adds to but does not replace.
	listed bool
}

// model is one or more files, merged.
type model struct {
	tree     mapping
	places   map[address]controls.Origin
	unknowns []unsettled
	// resets are the keys that lead to each value tagged !reset or !override.
	resets [][]string
	// order has the names of the services as they appeared.
	order []string
}

func newModel() *model { return &model{tree: mapping{}, places: map[address]controls.Origin{}} }

// place returns the origin of a value, or of the nearest one that holds it.
func (m *model) place(at address) controls.Origin {
	for {
		if origin, found := m.places[at]; found || at == "" {
			return origin
		}
		at = at[:max(0, strings.LastIndexByte(string(at), '/'))]
	}
}

func (m *model) section(key string) mapping {
	section, _ := m.tree[key].(mapping)
	return section
}

// merge lays another model on top of this one, and uses it up.
func (m *model) merge(over *model) (err error) {
	for _, keys := range over.resets {
		parent := m.tree
		for _, key := range keys[:len(keys)-1] {
			parent, _ = parent[key].(mapping)
		}
		delete(parent, keys[len(keys)-1])
		at := address(strings.Join(keys, "/"))
		m.unknowns = slices.DeleteFunc(m.unknowns, func(d unsettled) bool { return d.at.within(at) })
	}
	m.unknowns = append(slices.DeleteFunc(m.unknowns, func(d unsettled) bool {
		_, replaced := over.places[d.at]
		return replaced && !d.listed
	}), over.unknowns...)
	m.order = append(m.order, over.order...)
	if len(m.tree) == 0 {
		m.tree, m.places = over.tree, over.places
		return nil
	}
	maps.Copy(m.places, over.places)
	if m.tree, err = override.Merge(m.tree, over.tree); err == nil {
		m.tree, err = override.EnforceUnicity(m.tree)
	}
	return err
}

// excerpt returns a model of a copy of one service, under another name.
func (m *model) excerpt(name, as string) *model {
	from, to := serviceAddress(name), serviceAddress(as)
	part := newModel()
	part.tree["services"] = mapping{as: clone(m.section("services")[name])}
	for at, origin := range m.places {
		if at.within(from) {
			part.places[to+at[len(from):]] = origin
		}
	}
	for _, d := range m.unknowns {
		if d.at.within(from) {
			d.at = to + d.at[len(from):]
			part.unknowns = append(part.unknowns, d)
		}
	}
	for _, keys := range m.resets {
		if len(keys) > 2 && keys[0] == "services" && keys[1] == name {
			part.resets = append(part.resets, append([]string{"services", as}, keys[2:]...))
		}
	}
	return part
}

func clone(value any) any {
	switch value := value.(type) {
	case mapping:
		copied := make(mapping, len(value))
		for key, element := range value {
			copied[key] = clone(element)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, element := range value {
			copied[i] = clone(element)
		}
		return copied
	}
	return value
}
