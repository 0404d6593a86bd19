package threatmodel

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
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
	tokens, bad := tokenize(src)
	if bad != nil {
		return nil, bad
	}
	if len(tokens) == 0 {
		return nil, position{1, 1}.fault("the file is empty", `write "version: 1", or let "sandcheck init --force" write a start`)
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		var syntax interface {
			GetToken() *token.Token
			GetMessage() string
		}
		if errors.As(err, &syntax) {
			return nil, src.syntaxFault(positionOf(syntax.GetToken()), syntax.GetMessage())
		}
		return nil, src.syntaxFault(position{1, 1}, err.Error())
	}
	b := treeBuilder{anchors: map[string]*node{}}
	return b.build(file.Docs[0].Body, position{1, 1})
}

// syntaxFault adds the likeliest fix to a message of the YAML library.
func (s source) syntaxFault(at position, message string) *Error {
	line := s.line(at.line)
	fix := `line up the keys of one entry, and put a space after each ":" and "-"`
	switch {
	case strings.HasPrefix(line, "```"):
		fix = "remove the Markdown fence"
	case strings.Contains(line, "]:") || strings.Contains(line, " *"):
		fix = quoteWildcard
	case strings.Contains(message, "escape"):
		fix = "use single quotes round text that has a backslash"
	case strings.Contains(message, "quoted"):
		fix = "close the quotes"
	case strings.ContainsAny(message, "]}") || strings.Contains(message, "flow"):
		fix = "close each bracket, and put commas between entries"
	case strings.Contains(message, "reserved") || (strings.Contains(message, "mapping value") && strings.Count(line, ": ") > 1):
		fix = "put the value in quotes"
	}
	return at.fault("bad YAML: "+message, fix)
}

type treeBuilder struct {
	// anchors holds only finished values, so an alias cannot make a cycle.
	anchors  map[string]*node
	expanded int
}

// build converts a value. One that is left out is placed at its owner, the key or the list.
func (b *treeBuilder) build(from ast.Node, owner position) (*node, *Error) {
	const nodeWeight = 8
	if from == nil || from.GetToken().Type == token.ImplicitNullType {
		return &node{position: owner, kind: emptyNode, weight: nodeWeight}, nil
	}
	n := &node{position: positionOf(from.GetToken()), kind: scalarNode, weight: nodeWeight}
	switch from := from.(type) {
	case *ast.AnchorNode:
		value, bad := b.build(from.Value, n.position)
		b.anchors[from.Name.GetToken().Value] = value
		return value, bad
	case *ast.AliasNode:
		return b.alias(from.Value.GetToken().Value, n.position)
	case *ast.MappingNode:
		return n, b.mapping(n, from)
	case *ast.SequenceNode:
		return n, b.list(n, from)
	case *ast.NullNode:
		n.kind, n.text = emptyNode, from.GetToken().Value
	case *ast.LiteralNode:
		n.text = from.Value.Value
	case ast.ScalarNode:
		n.text = from.GetToken().Value
	default:
		return nil, n.fault("this kind of YAML value is not supported", "put the value in quotes")
	}
	n.weight += len(n.text)
	return n, nil
}

func (b *treeBuilder) alias(name string, at position) (*node, *Error) {
	value := b.anchors[name]
	if value == nil {
		fix := "define " + quote("&"+name) + " before it, or put the value in quotes"
		if strings.ContainsAny(name, ".:") {
			fix = quoteWildcard
		}
		return nil, at.fault("YAML reads "+quote("*"+name)+" as an alias, and it has no anchor", fix)
	}
	if b.expanded += value.weight; b.expanded > maxExpansion {
		return nil, at.fault("aliases expand to more than 4 MiB", "use fewer aliases")
	}
	use := *value
	use.position = at
	return &use, nil
}

func (b *treeBuilder) list(n *node, from *ast.SequenceNode) *Error {
	n.kind = listNode
	for i, value := range from.Values {
		dash := n.position
		if i < len(from.Entries) && from.Entries[i].Start != nil {
			dash = positionOf(from.Entries[i].Start)
		}
		item, bad := b.build(value, dash)
		if bad != nil {
			return bad
		}
		n.items = append(n.items, item)
		n.weight += item.weight
	}
	return nil
}

func (b *treeBuilder) mapping(n *node, from *ast.MappingNode) *Error {
	n.kind = mappingNode
	var merged []*node
	for i, entry := range from.Values {
		key, bad := b.build(entry.Key, n.position)
		if bad != nil {
			return bad
		}
		if i == 0 && !from.IsFlowStyle {
			n.position = key.position
		}
		value, bad := b.build(entry.Value, key.position)
		if bad != nil {
			return bad
		}
		n.weight += key.weight + value.weight
		switch first := n.find(key.text); {
		case first >= 0:
			return key.fault(fmt.Sprintf("the key %s is already set on line %d", quote(key.text), n.pairs[first].key.line),
				`join the two, or start a new entry of a list with "- "`)
		case !entry.Key.IsMergeKey():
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
