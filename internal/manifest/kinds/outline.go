package kinds

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"

	"github.com/sandcheck/sandcheck/internal/manifest"
)

// MaxDepth bounds the nesting of brackets in JSON and TOML. YAML has the same limit.
const MaxDepth = manifest.MaxYAMLDepth

// Outline parses a file in the syntax that its first words show.
func Outline(source manifest.Source) (top manifest.Top, err error) {
	top = manifest.Top{Syntax: syntaxOf(source), Keys: map[string][]string{}}
	if source.Path != StandardInput {
		top.Name = path.Base(source.Path)
	}
	if top.Syntax == manifest.SyntaxYAML {
		err = outlineYAML(source, &top)
	} else if line := tooDeep(source.Text); line > 0 {
		err = source.Errorf(line, "this is nested deeper than the limit of %d levels", MaxDepth)
	} else if top.Syntax == manifest.SyntaxJSON {
		err = outlineJSON(source, &top)
	} else {
		err = outlineTOML(source, &top)
	}
	return top, err
}

// tomlStart matches a table's header or a key with its equals sign.
var tomlStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\A(?:\[\[?[ \t]*[\w-][^\n]*\]|(?:[\w.-]+|"[^"\n]*"|'[^'\n]*')+[ \t]*=)`)
})

func syntaxOf(source manifest.Source) manifest.Syntax {
	for line := range bytes.Lines(source.Text) {
		switch line = bytes.TrimSpace(line); {
		case len(line) == 0, line[0] == '#':
		case line[0] != '{' && tomlStart().Match(line):
			return manifest.SyntaxTOML
		case line[0] == '{', line[0] == '[', line[0] == '/':
			return manifest.SyntaxJSON
		default:
			return manifest.SyntaxYAML
		}
	}
	return manifest.SyntaxYAML
}

func hasDataName(name string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".yaml", ".yml", ".toml"}, strings.ToLower(path.Ext(name)))
}

// tooDeep returns the line on which brackets pass the limit, or 0. Parsers recurse, so it comes first.
func tooDeep(text []byte) int {
	skipTo := func(from int, end string) int {
		if length := bytes.Index(text[from:], []byte(end)); length >= 0 {
			return from + length + len(end) - 1
		}
		return len(text)
	}
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '[', '{':
			if depth++; depth > MaxDepth {
				return 1 + bytes.Count(text[:i], []byte("\n"))
			}
		case ']', '}':
			depth = max(0, depth-1)
		case '#', '/':
			if bytes.HasPrefix(text[i:], []byte("/*")) {
				i = skipTo(i+2, "*/")
			} else {
				i = skipTo(i, "\n")
			}
		case '"', '\'':
			if triple := strings.Repeat(string(c), 3); bytes.HasPrefix(text[i:], []byte(triple)) {
				i = skipTo(i+3, triple)
				continue
			}
			for i++; i < len(text) && text[i] != c && text[i] != '\n'; i++ {
				if c == '"' && text[i] == '\\' {
					i++
				}
			}
		}
	}
	return 0
}

func outlineJSON(source manifest.Source, top *manifest.Top) error {
	parsed, err := manifest.ParseJSON(source)
	if err != nil {
		return err
	}
	root := parsed.Root()
	if list, ok := root.Value.(*hujson.Array); ok && len(list.Elements) > 0 {
		top.List, root = true, list.Elements[0]
	}
	for _, member := range members(root) {
		var below []string
		for _, inner := range members(member.Value) {
			below = append(below, inner.Name.Value.(hujson.Literal).String())
		}
		top.Keys[member.Name.Value.(hujson.Literal).String()] = below
	}
	return nil
}

func members(value hujson.Value) []hujson.ObjectMember {
	if object, ok := value.Value.(*hujson.Object); ok {
		return object.Members
	}
	return nil
}

// outlineYAML joins the keys of all the documents, as Compose does.
func outlineYAML(source manifest.Source, top *manifest.Top) error {
	documents, err := manifest.ParseYAML(source)
	if err != nil {
		return err
	}
	for _, root := range documents {
		if root.Kind == yaml.SequenceNode && len(root.Content) > 0 {
			top.List, root = true, manifest.Unalias(root.Content[0])
		}
		entries, err := entriesOf(source, root)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			inner, err := entriesOf(source, entry.Value)
			if err != nil {
				return err
			}
			below := top.Keys[entry.Key.Value]
			for _, each := range inner {
				below = append(below, each.Key.Value)
			}
			top.Keys[entry.Key.Value] = below
		}
	}
	return nil
}

func entriesOf(source manifest.Source, node *yaml.Node) ([]manifest.YAMLEntry, error) {
	if node.Kind != yaml.MappingNode {
		return nil, nil
	}
	return manifest.YAMLEntries(source, node)
}

func outlineTOML(source manifest.Source, top *manifest.Top) error {
	var document map[string]any
	if err := toml.Unmarshal(source.Text, &document); err != nil {
		line := 0
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = located.Position()
		}
		return source.Errorf(line, "this is not valid TOML: %s", strings.TrimPrefix(err.Error(), "toml: "))
	}
	for key, value := range document {
		table, _ := value.(map[string]any)
		top.Keys[key] = slices.Sorted(maps.Keys(table))
	}
	return nil
}
