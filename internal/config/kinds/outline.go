package kinds

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/config/tree"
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
		err = outlineTree(source, &top, tree.JSON)
	default:
		err = outlineTree(source, &top, tree.TOML)
	}
	return top, err
}

func hasDataName(name string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".yaml", ".yml", ".toml"}, strings.ToLower(path.Ext(name)))
}

func outlineTree(source manifest.Source, top *manifest.Top, parse func(manifest.Source) (*tree.Value, error)) error {
	if err := manifest.CheckDepth(source); err != nil {
		return err
	}
	root, err := parse(source)
	if err == nil {
		top.List, top.Keys = root.Outline()
	}
	return err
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
