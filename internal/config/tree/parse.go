package tree

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// JSON parses a file of JSON, in which comments and trailing commas may stand.
func JSON(source manifest.Source) (*Value, error) {
	parsed, err := manifest.ParseJSON(source)
	if err != nil {
		return nil, err
	}
	root := newRoot(source)
	root.fillFromJSON(parsed.Root(), manifest.LinesOf(source.Text))
	return root, nil
}

func (v *Value) fillFromJSON(parsed hujson.Value, lines manifest.Lines) {
	switch value := parsed.Value.(type) {
	case *hujson.Object:
		v.Kind = Mapping
		for _, member := range value.Members {
			key, _ := member.Name.Value.(hujson.Literal)
			v.add(key.String(), lines.At(member.Name.StartOffset)).fillFromJSON(member.Value, lines)
		}
	case *hujson.Array:
		v.Kind = List
		for _, element := range value.Elements {
			v.add("", lines.At(element.StartOffset)).fillFromJSON(element, lines)
		}
	case hujson.Literal:
		v.text = value.String()
		switch value.Kind() {
		case '"':
			v.Kind = Text
		case 't', 'f':
			v.Kind = Boolean
		case 'n':
			v.Kind = Null
		default:
			v.Kind = Number
		}
	}
}

// TOML parses a file of TOML.
func TOML(source manifest.Source) (*Value, error) {
	// The parser that gives places does not check that keys and tables are defined only once.
	if err := toml.Unmarshal(source.Text, new(map[string]any)); err != nil {
		line := 0
		if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = placed.Position()
		}
		return nil, source.Errorf(line, "this is not valid TOML: %s", strings.TrimPrefix(err.Error(), "toml: "))
	}
	root := newRoot(source)
	builder := tomlBuilder{lines: manifest.LinesOf(source.Text), members: map[member]*Value{}}
	var parser unstable.Parser
	parser.Reset(source.Text)
	for table := root; parser.NextExpression(); {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table:
			table = builder.descend(root, node)
		case unstable.ArrayTable:
			list, line := builder.descend(root, node), builder.lines.At(int(node.Child().Raw.Offset))
			list.Kind, table = List, list.add("", line)
			table.Kind = Mapping
		case unstable.KeyValue:
			builder.fill(builder.descend(table, node), node.Value())
		default:
		}
	}
	return root, parser.Error()
}

type member struct {
	of  *Value
	key string
}

type tomlBuilder struct {
	lines   manifest.Lines
	members map[member]*Value
}

// descend follows a dotted key, and makes the tables on its way.
func (b tomlBuilder) descend(v *Value, keyed *unstable.Node) *Value {
	for keys := keyed.Key(); keys.Next(); {
		if v.Kind == List {
			v = v.children[len(v.children)-1]
		}
		next := member{v, string(keys.Node().Data)}
		if b.members[next] == nil {
			b.members[next] = v.add(next.key, b.lines.At(int(keys.Node().Raw.Offset)))
			b.members[next].Kind = Mapping
		}
		v = b.members[next]
	}
	return v
}

func (b tomlBuilder) fill(v *Value, node *unstable.Node) {
	switch node.Kind {
	case unstable.InlineTable:
		v.Kind = Mapping
		for pairs := node.Children(); pairs.Next(); {
			b.fill(b.descend(v, pairs.Node()), pairs.Node().Value())
		}
	case unstable.Array:
		v.Kind = List
		for items := node.Children(); items.Next(); {
			b.fill(v.add("", max(v.Line, b.lines.At(int(items.Node().Raw.Offset)))), items.Node())
		}
	case unstable.String:
		v.Kind, v.text = Text, string(node.Data)
	case unstable.Bool:
		v.Kind, v.text = Boolean, string(node.Data)
	case unstable.Integer, unstable.Float:
		v.Kind = Number
	default:
		v.Kind = Date
	}
}
