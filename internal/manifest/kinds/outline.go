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
	switch {
	case bytes.HasPrefix(source.Text, []byte("```")):
		err = source.Errorf(1, "this is a fence from Markdown; remove the lines with backticks")
	case top.Syntax == manifest.SyntaxYAML:
		err = outlineYAML(source, &top)
	case top.Syntax == manifest.SyntaxJSON:
		err = outlineJSON(source, &top)
	default:
		err = outlineTOML(source, &top)
	}
	return top, err
}

// tomlStart matches a table's header, or a key with its equals sign.
var tomlStart = sync.OnceValue(func() *regexp.Regexp {
	const key = `(?:[\w. \t-]|"[^"]*"|'[^']*')+`
	return regexp.MustCompile(`\A(?:\[\[?` + key + `\]|` + key + `=)`)
})

// flowStart matches a mapping whose first key has no quotes, which JSON does not allow.
var flowStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\A\{\s*[\w-]+: `) })

func syntaxOf(source manifest.Source) manifest.Syntax {
	for line := range bytes.Lines(source.Text) {
		const enough = 1024
		switch line = bytes.TrimSpace(line[:min(len(line), enough)]); {
		case len(line) == 0, line[0] == '#':
		case line[0] != '{' && tomlStart().Match(line):
			return manifest.SyntaxTOML
		case flowStart().Match(line):
			return manifest.SyntaxYAML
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

// checkDepth counts brackets, and the dots of a key in TOML. Parsers recurse, so it comes first.
func checkDepth(source manifest.Source) error {
	text := source.Text
	for i, depth, dots := 0, 0, 0; i < len(text); i++ {
		switch text[i] {
		case '[', '{':
			depth++
		case '.':
			dots++
		case ',', '=', '\n':
			dots = 0
		case ']', '}':
			depth = max(0, depth-1)
		case '#', '/', '"', '\'':
			i += lengthOfText(text[i:]) - 1
		}
		if depth > MaxDepth || dots > MaxDepth {
			return source.Errorf(1+bytes.Count(text[:i], []byte("\n")), "this is nested deeper than the limit of %d levels", MaxDepth)
		}
	}
	return nil
}

// lengthOfText measures the comment or the string with which text starts.
func lengthOfText(text []byte) int {
	for _, marks := range [][2]string{{"/*", "*/"}, {`"""`, `"""`}, {"'''", "'''"}, {`"`, `"`}, {"'", "'"}} {
		if !bytes.HasPrefix(text, []byte(marks[0])) {
			continue
		}
		for i := len(marks[0]); i < len(text); i++ {
			if bytes.HasPrefix(text[i:], []byte(marks[1])) {
				return i + len(marks[1])
			}
			if text[i] == '\\' && text[0] == '"' {
				i++
			}
		}
		return len(text)
	}
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return len(line)
}

func outlineJSON(source manifest.Source, top *manifest.Top) error {
	if err := checkDepth(source); err != nil {
		return err
	}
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
	if err := checkDepth(source); err != nil {
		return err
	}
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
