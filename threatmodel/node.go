package threatmodel

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// node is a YAML value with its aliases resolved. A scalar keeps its text as it was typed, so that
// the key decides what it means and 1.5 never becomes 1.
type node struct {
	position
	kind  nodeKind
	text  string
	items []*node
	pairs []pair
	// weight is about the size in bytes with every alias written out.
	weight int
}

type pair struct{ key, value *node }

type nodeKind string

const (
	emptyNode   nodeKind = "nothing"
	scalarNode  nodeKind = "a single value"
	listNode    nodeKind = "a list"
	mappingNode nodeKind = "keys and values"
)

const quoteWildcard = `put a destination that starts with * or [ in quotes, like "*.model.test:443"`

// get returns the value of a key, or nil.
func (n *node) get(key string) *node {
	if i := n.find(key); i >= 0 {
		return n.pairs[i].value
	}
	return nil
}

func (n *node) find(key string) int {
	return slices.IndexFunc(n.pairs, func(p pair) bool { return p.key.text == key })
}

func parseTree(data []byte) (*node, *Error) {
	src, bad := readSource(data)
	if bad != nil {
		return nil, bad
	}
	top, bad := src.document()
	if bad != nil {
		return nil, bad
	}
	b := treeBuilder{source: src, anchors: map[*yaml.Node]*node{}}
	return b.build(top, position{1, 1})
}

type treeBuilder struct {
	source
	// anchors holds only finished values, so an alias cannot make a cycle.
	anchors         map[*yaml.Node]*node
	expanded, depth int
}

// build converts a value. One that is left out is placed at its owner, the key or the dash.
func (b *treeBuilder) build(from *yaml.Node, owner position) (n *node, bad *Error) {
	const nodeWeight = 8
	n = &node{position: positionOf(from), kind: scalarNode, text: strings.ReplaceAll(from.Value, questionMark, "?"), weight: nodeWeight + len(from.Value)}
	b.depth++
	defer func() { b.depth-- }()
	switch {
	case from.Style&yaml.TaggedStyle != 0:
		bad = n.fault("YAML tags (!) are not supported", "remove it, or put the value in quotes")
	case from.Kind == yaml.AliasNode:
		return b.alias(from)
	case isLeftOut(from):
		n.kind, n.position = emptyNode, owner
	case from.Tag == "!!null":
		n.kind = emptyNode
	case from.Kind == yaml.ScalarNode:
		bad = b.refuseTab(from)
	case b.depth > maxDepth:
		bad = n.fault(fmt.Sprintf("the file is nested more than %d levels deep", maxDepth), "check the indentation and the brackets")
	case from.Kind == yaml.MappingNode:
		bad = b.mapping(n, from)
	default:
		bad = b.list(n, from)
	}
	if from.Anchor != "" {
		b.anchors[from] = n
	}
	return n, bad
}

// refuseTab finds a tab that was read as a space and so changed a value.
func (b *treeBuilder) refuseTab(scalar *yaml.Node) *Error {
	at := positionOf(scalar)
	if scalar.Style != 0 {
		at.column++
	}
	for _, c := range scalar.Value {
		if c == ' ' && b.tabs[at] {
			return at.fault("the value has a tab in it", "write a space")
		}
		at.column++
	}
	return nil
}

func (b *treeBuilder) alias(from *yaml.Node) (*node, *Error) {
	value, at := b.anchors[from.Alias], positionOf(from)
	if value == nil {
		return nil, at.noAnchor(from.Value)
	}
	if b.expanded += value.weight; b.expanded > maxExpansion {
		return nil, at.fault("aliases expand to more than 4 MiB", "use fewer aliases")
	}
	use := *value
	use.position = at
	return &use, nil
}

func (b *treeBuilder) list(n *node, from *yaml.Node) *Error {
	n.kind = listNode
	for _, value := range from.Content {
		dash := position{value.Line, n.column}
		item, bad := b.build(value, dash)
		if bad != nil {
			return bad
		}
		if isLeftOut(value) {
			return dash.fault("this entry is empty", "fill it in, or remove it")
		}
		n.items = append(n.items, item)
		n.weight += item.weight
	}
	return nil
}

func (b *treeBuilder) mapping(n *node, from *yaml.Node) *Error {
	n.kind = mappingNode
	var merged []*node
	for entry := range slices.Chunk(from.Content, 2) {
		key, bad := b.build(entry[0], n.position)
		if bad != nil {
			return bad
		}
		if key.kind == listNode || key.kind == mappingNode {
			return key.fault("a key must be plain text", quoteWildcard)
		}
		value, bad := b.build(entry[1], key.position)
		if bad != nil {
			return bad
		}
		n.weight += key.weight + value.weight
		switch first := n.find(key.text); {
		case first >= 0:
			return key.fault(fmt.Sprintf("the key %s is already set on line %d", quote(key.text), n.pairs[first].key.line),
				`join the two, or start a new entry of a list with "- "`)
		case entry[0].Tag != "!!merge":
			n.pairs = append(n.pairs, pair{key, value})
		case value.kind == listNode:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
		if len(n.pairs) > maxKeys {
			return n.tooManyKeys()
		}
	}
	return n.merge(merged)
}

// merge adds the keys that n lacks, as YAML's "<<" does.
func (n *node) merge(others []*node) *Error {
	for _, other := range others {
		if other.kind != mappingNode {
			return other.fault("<< needs keys and values, not "+string(other.kind), "give it the alias of an entry")
		}
		for _, p := range other.pairs {
			if n.find(p.key.text) < 0 {
				n.pairs = append(n.pairs, p)
			}
		}
		if len(n.pairs) > maxKeys {
			return n.tooManyKeys()
		}
	}
	return nil
}

func (p position) tooManyKeys() *Error {
	return p.fault(fmt.Sprintf("a mapping has more than %d keys", maxKeys), `start each entry of a list with "- "`)
}
