package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
)

// The limits of a YAML file, counted as if every alias were written out.
const (
	MaxYAMLDepth  = 64
	MaxYAMLValues = 100_000
	MaxYAMLBytes  = 16 << 20
)

const noBreakSpace = "\u00a0"

var yamlLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`line (\d+)(?:, column \d+)?: `) })

// ParseYAML returns the top node of each document that is not empty. It refuses a file that is past
// a limit or holds a circular alias, so callers may follow aliases freely. Its errors quote nothing
// of the file.
func ParseYAML(source Source) ([]*yaml.Node, error) {
	return (&yamlGuard{source: source, maxValues: MaxYAMLValues}).parse(0)
}

// ParseYAMLPart is ParseYAML for a source whose Text is only a part of its file, after some lines.
// Only what aliases add counts against the limit of values. size is the values and bytes, written out.
func ParseYAMLPart(part Source, linesBefore int) (documents []*yaml.Node, size int, err error) {
	guard := yamlGuard{source: part, maxValues: MaxYAMLValues + len(part.Text)}
	documents, err = guard.parse(linesBefore)
	return documents, guard.values + guard.bytes, err
}

func shiftLines(node *yaml.Node, by int) {
	node.Line += by
	for _, child := range node.Content {
		shiftLines(child, by)
	}
}

func (g *yamlGuard) parse(linesBefore int) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(g.source.Text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, yamlError(g.source, linesBefore, err)
		}
		shiftLines(&document, linesBefore)
		if err := g.visit(&document, 0); err != nil {
			return nil, err
		}
		if len(document.Content) == 1 && document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, document.Content[0])
		}
	}
}

// yamlError takes the line from the text, since the library exports no type for its errors.
func yamlError(source Source, linesBefore int, err error) error {
	cause, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if marks := yamlLine().FindAllStringSubmatchIndex(cause, -1); marks != nil {
		last := marks[len(marks)-1]
		line, _ = strconv.Atoi(cause[last[2]:last[3]])
		cause = cause[last[1]:]
	}
	if linesBefore > 0 {
		line = max(line, 1) + linesBefore
	}
	switch {
	case strings.Contains(cause, "unknown anchor"):
		cause = "an alias names no anchor above it"
	case strings.Contains(cause, "max depth"):
		return tooDeep(source, line)
	case bytes.Contains(source.Text, []byte(noBreakSpace)):
		before, _, _ := bytes.Cut(source.Text, []byte(noBreakSpace))
		cause += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", linesBefore+bytes.Count(before, []byte("\n"))+1)
	case strings.Contains(cause, "cannot start any token"):
		cause += "; indent with spaces, and quote a value that starts with @, ` or %"
	}
	return source.Errorf(line, "this is not valid YAML: %s", cause)
}

func tooDeep(source Source, line int) error {
	return source.Errorf(line, "this is nested deeper than the limit of %d levels, or an alias holds itself", MaxYAMLDepth)
}

type yamlGuard struct {
	source                   Source
	values, bytes, maxValues int
}

func (g *yamlGuard) visit(node *yaml.Node, depth int) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	g.values++
	g.bytes += len(node.Value)
	switch {
	case depth > MaxYAMLDepth:
		return tooDeep(g.source, node.Line)
	case g.values > g.maxValues || g.bytes > MaxYAMLBytes:
		return g.source.Errorf(0, "with its aliases written out, this is past the limit of %d values or %d MiB", MaxYAMLValues, MaxYAMLBytes>>20)
	}
	for _, child := range node.Content {
		if err := g.visit(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// YAMLEntry is one key of a mapping with its value, which is no alias.
type YAMLEntry struct{ Key, Value *yaml.Node }

// YAMLEntries lists a mapping from ParseYAML, with those entries of its merge keys that it does not
// set itself. A key that is given twice is an error.
func YAMLEntries(source Source, mapping *yaml.Node) ([]YAMLEntry, error) {
	entries := make([]YAMLEntry, 0, len(mapping.Content)/2)
	lines := make(map[string]int, len(mapping.Content)/2)
	var merged []*yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := Unalias(mapping.Content[i]), Unalias(mapping.Content[i+1])
		if key.Kind != yaml.ScalarNode {
			return nil, source.Errorf(key.Line, "a key must be plain text; quote a value that starts with {{")
		}
		if first, twice := lines[key.Value]; twice {
			return nil, source.Errorf(key.Line, "this key is already given on line %d", first)
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() != "!!merge":
			entries = append(entries, YAMLEntry{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, other := range merged {
		if Unalias(other).Kind != yaml.MappingNode {
			return nil, source.Errorf(lines["<<"], "<< takes a mapping, or a list of mappings")
		}
		inherited, err := YAMLEntries(source, Unalias(other))
		if err != nil {
			return nil, err
		}
		for _, entry := range inherited {
			if _, set := lines[entry.Key.Value]; !set {
				lines[entry.Key.Value] = entry.Key.Line
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}

// Unalias returns the node that an alias stands for, and any other node as it is.
func Unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
