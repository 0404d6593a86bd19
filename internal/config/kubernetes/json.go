package kubernetes

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// skipped takes any value of JSON, and keeps none of it.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// jsonSplitter cuts objects out of a stream of them, out of a List or out of an array.
type jsonSplitter struct {
	*json.Decoder
	text  []byte
	parts []part
	// counted is the offset up to which lines has been counted.
	counted, lines int
}

func splitJSON(source manifest.Source, document part) ([]part, error) {
	text := document.text
	if len(text) <= MaxObjectSize && !json.Valid(text) && manifest.CheckDepth(document.in(source)) == nil {
		// Comments turn into spaces, so lines stay true.
		if standard, err := hujson.Standardize(append(bytes.Clone(text), '\n')); err == nil {
			text = standard
		}
	}
	s := jsonSplitter{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, lines: document.linesBefore}
	for {
		err := s.next()
		switch {
		case err == nil && len(s.parts) <= MaxObjects:
			continue
		case err == nil, errors.Is(err, io.EOF):
			return s.parts, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, source.Errorf(0, "this is not valid JSON: it is cut short")
		}
		// The decoder's own offsets leave out what it has read as tokens.
		offset := int(s.InputOffset())
		if syntax, is := errors.AsType[*json.SyntaxError](json.NewDecoder(bytes.NewReader(text)).Decode(&skipped{})); is {
			offset = int(syntax.Offset) - 1
		}
		fault := source.Errorf(document.linesBefore+1+bytes.Count(text[:offset], []byte("\n")), "this is not valid JSON: %w", err)
		return nil, blameTemplate(source, document, fault)
	}
}

// next reads one value of the stream. It returns io.EOF only between values.
func (s *jsonSplitter) next() error {
	start := s.InputOffset()
	opening, err := s.Token()
	switch {
	case err != nil:
		return err
	case opening == json.Delim('['):
		err = s.elements()
	case opening == json.Delim('{'):
		err = s.members(start)
	default:
		err = errors.New("an object must start with {")
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// cut makes a part of what has been read since an offset.
func (s *jsonSplitter) cut(start int64) {
	end := int(s.InputOffset())
	text := bytes.TrimLeft(s.text[start:end], ", \t\r\n")
	s.lines += bytes.Count(s.text[s.counted:end-len(text)], []byte("\n"))
	s.counted, s.parts = end-len(text), append(s.parts, part{text: text, linesBefore: s.lines, isJSON: true})
}

func (s *jsonSplitter) elements() error {
	for s.More() {
		start := s.InputOffset()
		if err := s.Decode(&skipped{}); err != nil {
			return err
		}
		if len(s.parts) <= MaxObjects {
			s.cut(start)
		}
	}
	_, err := s.Token()
	return err
}

func (s *jsonSplitter) members(start int64) error {
	var list metav1.TypeMeta
	first, isList := len(s.parts), false
	for s.More() {
		key, err := s.Token()
		value := bytes.TrimLeft(s.text[s.InputOffset():], ": \t\r\n")
		switch {
		case err != nil:
		case key == "items" && bytes.HasPrefix(value, []byte("[")):
			if _, err = s.Token(); err == nil {
				isList, err = true, s.elements()
			}
		case key == "kind" && bytes.HasPrefix(value, []byte(`"`)):
			err = s.Decode(&list.Kind)
		case key == "apiVersion" && bytes.HasPrefix(value, []byte(`"`)):
			err = s.Decode(&list.APIVersion)
		default:
			err = s.Decode(&skipped{})
		}
		if err != nil {
			return err
		}
	}
	if _, err := s.Token(); err != nil {
		return err
	}
	for i := range s.parts[first:] {
		s.parts[first+i].itemType = itemTypeOf(list)
	}
	if !isList {
		s.cut(start)
	}
	return nil
}

// parseJSON gives a part the nodes that YAML's parser would, at a fraction of its cost and with all of
// JSON's escapes.
func parseJSON(source manifest.Source, p part) (*yaml.Node, error) {
	parsed, err := hujson.Parse(p.text)
	if err != nil {
		return nil, source.Errorf(p.linesBefore+1, "this is not valid JSON")
	}
	counted, line, tooDeep := 0, p.linesBefore+1, false
	var fill func(node *yaml.Node, value *hujson.Value, depth int)
	fill = func(node *yaml.Node, value *hujson.Value, depth int) {
		line += bytes.Count(p.text[counted:value.StartOffset], []byte("\n"))
		counted, node.Line, tooDeep = value.StartOffset, line, tooDeep || depth > manifest.MaxYAMLDepth
		children := func(kind yaml.Kind, count int) {
			nodes := make([]yaml.Node, count)
			node.Kind, node.Content = kind, make([]*yaml.Node, count)
			for i := range nodes {
				node.Content[i] = &nodes[i]
			}
		}
		switch value := value.Value.(type) {
		case *hujson.Object:
			children(yaml.MappingNode, 2*len(value.Members))
			for i := range value.Members {
				fill(node.Content[2*i], &value.Members[i].Name, depth+1)
				fill(node.Content[2*i+1], &value.Members[i].Value, depth+1)
			}
		case *hujson.Array:
			children(yaml.SequenceNode, len(value.Elements))
			for i := range value.Elements {
				fill(node.Content[i], &value.Elements[i], depth+1)
			}
		case hujson.Literal:
			switch node.Kind = yaml.ScalarNode; {
			case value.Kind() == 'n':
				node.Tag = "!!null"
			case value.Kind() == '0':
				node.Tag, node.Value = "!!float", string(value)
			case value.Kind() != '"':
				node.Tag, node.Value = "!!bool", string(value)
			case bytes.IndexByte(value, '\\') < 0:
				node.Style, node.Value = yaml.DoubleQuotedStyle, string(value[1:len(value)-1])
			default:
				node.Style, node.Value = yaml.DoubleQuotedStyle, value.String()
			}
		}
	}
	var root yaml.Node
	if fill(&root, &parsed, 0); tooDeep {
		return nil, source.Errorf(p.linesBefore+1, "this is nested deeper than the limit of %d levels", manifest.MaxYAMLDepth)
	}
	return &root, nil
}
