package kubernetes

import (
	"bytes"

	"go.yaml.in/yaml/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// part is a piece of a file that can be parsed by itself. A tree of nodes is some twenty times as large
// as its text, so a file is never parsed whole.
type part struct {
	text        []byte
	linesBefore int
	isJSON      bool
	// itemType is set for an item of a list that implies one.
	itemType metav1.TypeMeta
}

func (p part) in(source manifest.Source) manifest.Source {
	source.Text = p.text
	return source
}

func (p part) parse(source manifest.Source) (roots []*yaml.Node, size int, err error) {
	switch {
	case len(p.text) > MaxObjectSize:
		return nil, 0, source.Errorf(p.linesBefore+1, "this is larger than the limit of %d MiB for one object; a larger List must be laid out as kubectl does", MaxObjectSize>>20)
	case p.isJSON:
		root, err := parseJSON(source, p)
		if err != nil {
			return nil, 0, err
		}
		return []*yaml.Node{root}, 0, nil
	}
	return manifest.ParseYAMLPart(p.in(source), p.linesBefore)
}

func split(source manifest.Source) (parts []part, err error) {
	for _, document := range documents(source.Text) {
		pieces := []part{document}
		if manifest.SyntaxOf(document.in(source)) == manifest.SyntaxJSON && !bytes.HasPrefix(bytes.TrimSpace(document.text), []byte("{{")) {
			if pieces, err = splitJSON(source, document); err != nil {
				return nil, err
			}
		} else if len(document.text) > MaxObjectSize {
			pieces = splitList(source, document)
		}
		if parts = append(parts, pieces...); len(parts) > MaxObjects {
			return nil, tooMany(source)
		}
	}
	return parts, nil
}

// documents cuts before each line of three hyphens, which YAML allows in no value. It stops past MaxObjects.
func documents(text []byte) (parts []part) {
	var start, offset, lines, linesBefore int
	var afterDirective bool
	for line := range bytes.Lines(text) {
		if startsWithMark(line, "---") && !afterDirective && offset > start {
			if parts = append(parts, part{text: text[start:offset], linesBefore: linesBefore}); len(parts) > MaxObjects {
				return parts
			}
			start, linesBefore = offset, lines
		}
		offset, lines, afterDirective = offset+len(line), lines+1, line[0] == '%'
	}
	return append(parts, part{text: text[start:], linesBefore: linesBefore})
}

func startsWithMark(line []byte, mark string) bool {
	rest, found := bytes.CutPrefix(line, []byte(mark))
	return found && (len(rest) == 0 || rest[0] <= ' ')
}

func isBlank(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

// splitList cuts the items out of a List in block style. It returns any other document as it is.
func splitList(source manifest.Source, document part) []part {
	var items []part
	// rest is the document without its items.
	var rest []byte
	var inItems bool
	start, offset, lines, indent := 0, 0, document.linesBefore, -1
	for line := range bytes.Lines(document.text) {
		switch depth := len(line) - len(bytes.TrimLeft(line, " ")); {
		case !inItems:
			after, isKey := bytes.CutPrefix(line, []byte("items:"))
			inItems = isKey && isBlank(after) && items == nil
			rest = append(rest, line...)
		case (indent < 0 || depth == indent) && startsWithMark(line[depth:], "-"):
			items, start, indent = append(items, part{linesBefore: lines}), offset, depth
		case isBlank(line), depth > indent && indent >= 0:
		case depth == 0:
			inItems, rest = false, append(rest, line...)
		default:
			return []part{document}
		}
		if offset, lines = offset+len(line), lines+1; inItems && items != nil {
			items[len(items)-1].text = document.text[start:offset]
		}
		if len(rest) > MaxObjectSize {
			return []part{document}
		}
		if len(items) > MaxObjects {
			return items
		}
	}
	roots, _, err := part{text: rest}.parse(source)
	if err != nil || len(roots) != 1 || items == nil {
		return []part{document}
	}
	list, _ := headOf(source, roots[0], metav1.TypeMeta{})
	for i := range items {
		items[i].itemType = itemTypeOf(list.TypeMeta)
	}
	return items
}
