package kinds

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// Outline parses a file in the syntax that its first words show.
func Outline(source manifest.Source) (top manifest.Top, err error) {
	top = manifest.Top{Syntax: manifest.SyntaxOf(source), Keys: map[string][]string{}}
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

func hasDataName(name string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".yaml", ".yml", ".toml"}, strings.ToLower(path.Ext(name)))
}

func outlineJSON(source manifest.Source, top *manifest.Top) error {
	if err := manifest.CheckDepth(source); err != nil {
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
	if err := manifest.CheckDepth(source); err != nil {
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
