package tool

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Form is the arguments that a tool takes.
type Form struct {
	// Slots are the strings that may have any value.
	Slots []*Slot
	// Modes are the choices that may change what the tool does. The first is the zero value.
	Modes []Mode
	root  *node
}

// Slot is one free string among the arguments, at any depth.
type Slot struct {
	// Name is such as "path" or "edits[].oldText".
	Name string
	Role Role
	// Interpreted says that it seems to be in a language of its own, which may name anything.
	Interpreted bool
	node        *node
}

// Mode gives one enumerated or boolean argument another value than its first.
type Mode struct {
	// Name is such as `sortBy "size"`.
	Name  string
	node  *node
	value any
}

// IsSwitch reports whether the mode only turns a boolean over.
func (m Mode) IsSwitch() bool { _, is := m.value.(bool); return is }

// Choice is the mode's value, if that is a text.
func (m Mode) Choice() string { text, _ := m.value.(string); return text }

// node is a schema with its references resolved.
type node struct {
	// name is the whole way to it, and key its name in an object.
	name, key string
	parent    *node
	required  bool

	members, alternatives []*node
	item                  *node
	slot                  *Slot
	// values are those of any other argument, the plainest first.
	values   []any
	isObject bool
	// isTuple marks a list whose items are its members.
	isTuple  bool
	minItems int
}

// keywords are the parts of JSON Schema that shape a value, in any draft.
type keywords map[string]any

func (k keywords) text(name string) string { text, _ := k[name].(string); return text }
func (k keywords) list(name string) []any  { list, _ := k[name].([]any); return list }

func keywordsOf(schema any) keywords { k, _ := schema.(map[string]any); return k }

// These bound the work that a schema can cause.
const (
	maxNodes = 2000
	maxDepth = 24
	maxItems = 8
)

var errTooLarge = errors.New("it is too large or too deep")

type reader struct {
	form     *Form
	document any
	nodes    int
	// following has the references on the way to the node that is being read.
	following []string
	err       error
}

// Form reads the tool's schema.
func (t Tool) Form() (*Form, error) {
	r := reader{form: &Form{Modes: []Mode{{}}}}
	if err := json.Unmarshal(t.Schema, &r.document); err != nil {
		return nil, err
	}
	if keywordsOf(r.document) == nil {
		return nil, errors.New("it is no object")
	}
	r.form.root = r.read(r.document, &node{required: true}, "", 0)
	return r.form, r.err
}

// read completes a node. about is the description of the argument that it is a part of.
func (r *reader) read(schema any, n *node, about string, depth int) *node {
	if r.nodes++; r.nodes > maxNodes || depth > maxDepth {
		r.err = errTooLarge
		return n
	}
	followed := len(r.following)
	defer func() { r.following = r.following[:followed] }()
	k, recursive := r.flatten(keywordsOf(schema))
	if recursive {
		// Its arguments are all there at the first level.
		n.required, n.isObject = false, true
		return n
	}
	about = cmp.Or(k.text("description"), about)
	part := func(schema any, name, about string, required bool) *node {
		return r.read(schema, &node{name: name, parent: n, required: required}, about, depth+1)
	}
	if alternatives := alternativesOf(k); len(alternatives) > 0 {
		for _, alternative := range alternatives {
			n.alternatives = append(n.alternatives, part(alternative, n.name, about, true))
		}
		return n
	}
	constant, isConstant := k["const"]
	switch kind := typeOf(k, n); {
	case isConstant:
		n.values = []any{constant}
	case len(k.list("enum")) > 0:
		r.choose(n, k.list("enum"))
	case kind == "boolean":
		usual := k["default"] == true
		r.choose(n, []any{usual, !usual})
	case kind == "object":
		n.isObject = true
		properties := keywordsOf(k["properties"])
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			member := part(properties[name], strings.TrimPrefix(n.name+"."+name, "."), "", slices.Contains(k.list("required"), any(name)))
			member.key = name
			n.members = append(n.members, member)
		}
		if values := valuesOf(k); len(properties) == 0 && len(values) > 0 {
			member := part(values, n.name+"{}", about, false)
			member.key, n.members = plainWord, []*node{member}
		}
	case kind == "array" && len(tupleOf(k)) > 1:
		n.isTuple = true
		for _, item := range tupleOf(k) {
			n.members = append(n.members, part(item, n.name+"[]", about, true))
		}
	case kind == "array":
		least, _ := k["minItems"].(float64)
		items := append(tupleOf(k), k["items"])
		n.item, n.minItems = part(items[0], n.name+"[]", about, true), int(min(max(least, 1), maxItems))
	case kind == "string":
		key := n.name[strings.LastIndex(n.name, ".")+1:]
		n.slot = &Slot{Name: n.name, Role: roleOf(key, k.text("format"), about), Interpreted: isInterpreted(key, about), node: n}
		n.values = []any{plainText(k)}
		r.form.Slots = append(r.form.Slots, n.slot)
	default:
		n.values = []any{plainNumber(k, n.name)}
	}
	return n
}

func tupleOf(k keywords) []any { return slices.Concat(k.list("prefixItems"), k.list("items")) }

// valuesOf returns the schema for the members of an object that names none.
func valuesOf(k keywords) keywords {
	if values := keywordsOf(k["additionalProperties"]); len(values) > 0 {
		return values
	}
	byPattern := keywordsOf(k["patternProperties"])
	return keywordsOf(byPattern[append(slices.Sorted(maps.Keys(byPattern)), "")[0]])
}

func (r *reader) choose(n *node, values []any) {
	n.values = values
	_, isSwitch := values[0].(bool)
	for i, value := range values {
		// An optional argument is left out at first, so its first value may be a change too.
		if i > 0 || !n.required && len(values) > 1 && !isSwitch {
			shown, _ := json.Marshal(value)
			r.form.Modes = append(r.form.Modes, Mode{Name: fmt.Sprintf("%s %.40s", n.name, shown), node: n, value: value})
		}
	}
}

// flatten merges what $ref and allOf bring in, and the members that a condition may add. A schema is
// recursive if it has no members but by a reference that led to it.
func (r *reader) flatten(k keywords) (flat keywords, recursive bool) {
	flat = keywords{}
	above := len(r.following)
	var branches []any
	for pending := []keywords{k}; len(pending) > 0 && r.nodes <= maxNodes; pending = pending[1:] {
		next := pending[0]
		r.nodes++
		if reference := next.text("$ref"); slices.Contains(r.following, reference) {
			// Two parts of one schema may share a base.
			recursive = recursive || slices.Contains(r.following[:above], reference)
		} else if reference != "" {
			r.following, pending = append(r.following, reference), append(pending, r.resolve(reference))
		}
		for _, part := range next.list("allOf") {
			pending = append(pending, keywordsOf(part))
		}
		flat, branches = merged(next, flat), append(branches, branchesOf(next)...)
	}
	for _, branch := range branches {
		flat = r.withBranch(flat, keywordsOf(branch))
	}
	if r.nodes > maxNodes {
		r.err = errTooLarge
	}
	for _, keyword := range []string{"$ref", "allOf", "then", "else", "dependentSchemas", "dependencies"} {
		delete(flat, keyword)
	}
	return flat, recursive && flat["properties"] == nil
}

// branchesOf returns the parts of a schema that hold only on some condition.
func branchesOf(k keywords) []any {
	branches := []any{k["then"], k["else"]}
	for _, keyword := range []string{"dependentSchemas", "dependencies"} {
		byMember := keywordsOf(k[keyword])
		for _, name := range slices.Sorted(maps.Keys(byMember)) {
			branches = append(branches, byMember[name])
		}
	}
	return slices.DeleteFunc(branches, func(branch any) bool { return keywordsOf(branch) == nil })
}

// withBranch adds a branch's members as optional ones. It narrows nothing, as its condition may be false.
func (r *reader) withBranch(flat, branch keywords) keywords {
	followed := len(r.following)
	branch, _ = r.flatten(branch)
	r.following = r.following[:followed]
	added := map[string]any{}
	for name, member := range keywordsOf(branch["properties"]) {
		if _, known := keywordsOf(flat["properties"])[name]; known {
			added[name] = map[string]any{"then": member}
		} else if member != false {
			added[name] = member
		}
	}
	if len(added) == 0 {
		return flat
	}
	return merged(flat, keywords{"properties": added})
}

// merged puts one schema's keywords over another's, and keeps the members of both.
func merged(base, over keywords) keywords {
	both, properties := keywords{}, map[string]any{}
	for _, k := range []keywords{base, over} {
		maps.Copy(both, k)
		for name, member := range keywordsOf(k["properties"]) {
			if other, known := properties[name]; known {
				member = map[string]any{"allOf": []any{member, other}}
			}
			properties[name] = member
		}
	}
	if len(properties) > 0 {
		both["properties"] = properties
	}
	both["required"] = slices.Concat(base.list("required"), over.list("required"))
	return both
}

// resolve follows a JSON Pointer within the schema. Nothing is ever fetched.
func (r *reader) resolve(reference string) keywords {
	pointer, local := strings.CutPrefix(reference, "#")
	pointer, _ = url.PathUnescape(pointer)
	found := r.document
	for _, name := range strings.Split(pointer, "/")[1:] {
		list, _ := found.([]any)
		if i, err := strconv.Atoi(name); err == nil && 0 <= i && i < len(list) {
			found = list[i]
		} else {
			found = keywordsOf(found)[strings.NewReplacer("~1", "/", "~0", "~").Replace(name)]
		}
	}
	if !local || found == nil || pointer != "" && pointer[0] != '/' {
		r.err = fmt.Errorf("its reference %.80q cannot be followed", reference)
	}
	return keywordsOf(found)
}

// alternativesOf returns what anyOf, oneOf or a list of types allows, apart from null.
func alternativesOf(k keywords) []any {
	shared, options := maps.Clone(k), slices.Concat(k.list("anyOf"), k.list("oneOf"))
	delete(shared, "anyOf")
	delete(shared, "oneOf")
	if len(options) == 0 {
		for _, kind := range k.list("type") {
			options = append(options, map[string]any{"type": fmt.Sprint(kind)})
		}
	}
	var alternatives []any
	for _, option := range options {
		if keywordsOf(option).text("type") != "null" {
			alternatives = append(alternatives, map[string]any(merged(shared, keywordsOf(option))))
		}
	}
	return alternatives
}

// typeOf takes an argument that may be anything for a string.
func typeOf(k keywords, n *node) string {
	switch {
	case k.text("type") != "":
		return k.text("type")
	case k["properties"] != nil || n.parent == nil:
		return "object"
	case k["items"] != nil || k["prefixItems"] != nil:
		return "array"
	}
	return "string"
}
