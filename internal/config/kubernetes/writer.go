package kubernetes

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// writer turns an object's nodes into the JSON that kubectl would send, and notes where each value stood.
type writer struct {
	source  manifest.Source
	json    []byte
	outline outline
	// offsets has the start in json of each value of the outline.
	offsets []int
}

// outline lists values in the order of writing: each is followed by all that it holds. It outlives
// the nodes, at a tenth of their size.
type outline []value

type value struct {
	// key is empty for an element of a list.
	key  string
	line int32
	// end is the index after the last value that it holds.
	end int32
}

// line returns the line of the value at a path, or of the nearest that would hold it.
func (o outline) line(path string) (line int, found bool) {
	at := int32(0)
	for step := range strings.SplitSeq(path, "/") {
		child, position := at+1, -1
		if step != "" && '0' <= step[0] && step[0] <= '9' {
			position, _ = strconv.Atoi(step)
		}
		for ; child < o[at].end && position != 0 && o[child].key != step; position-- {
			child = o[child].end
		}
		if child >= o[at].end {
			return int(o[at].line), false
		}
		at = child
	}
	return int(o[at].line), true
}

func (w *writer) place() kubemodel.Place {
	kept, origin := slices.Clone(w.outline), w.source.At(0)
	return func(path string) (controls.Origin, bool) {
		at, found := origin, false
		at.Line, found = kept.line(path)
		return at, found
	}
}

func (w *writer) object(node *yaml.Node) error {
	const usualSize, usualValues = 1024, 64
	w.json, w.outline, w.offsets = make([]byte, 0, usualSize), make(outline, 0, usualValues), make([]int, 0, usualValues)
	return w.write("", node.Line, node, false)
}

// write adds a value. Free text, such as a script, may hold what looks like a template.
func (w *writer) write(key string, line int, node *yaml.Node, isFreeText bool) error {
	index := len(w.outline)
	w.outline, w.offsets = append(w.outline, value{key: key, line: int32(line)}), append(w.offsets, len(w.json))
	isFreeText = isFreeText || key == "annotations" || key == "command" || key == "args" || key == "data" || key == "stringData"
	comma := func() {
		if len(w.outline) > index+1 {
			w.json = append(w.json, ',')
		}
	}
	switch node.Kind {
	case yaml.MappingNode:
		entries, err := manifest.YAMLEntries(w.source, node)
		if err != nil {
			return err
		}
		w.json = append(w.json, '{')
		for _, entry := range entries {
			// These two are most of an export, and say nothing new.
			if name := entry.Key.Value; name == "managedFields" && key == "metadata" || name == corev1.LastAppliedConfigAnnotation {
				continue
			}
			comma()
			w.json = append(appendText(w.json, entry.Key.Value), ':')
			if err := w.write(entry.Key.Value, entry.Key.Line, entry.Value, isFreeText); err != nil {
				return err
			}
		}
		w.json = append(w.json, '}')
	case yaml.SequenceNode:
		w.json = append(w.json, '[')
		for _, element := range node.Content {
			comma()
			if err := w.write("", element.Line, manifest.Unalias(element), isFreeText); err != nil {
				return err
			}
		}
		w.json = append(w.json, ']')
	default:
		if !isFreeText && node.Style&yaml.LiteralStyle == 0 && strings.Contains(node.Value, "{{") && helmAction().MatchString(node.Value) {
			return unrendered(w.source, node.Line)
		}
		w.json = appendScalar(w.json, node)
	}
	w.outline[index].end = int32(len(w.outline))
	return nil
}

// appendScalar follows YAML 1.1 as kubectl does, for which `yes` is true and 0400 is octal.
func appendScalar(out []byte, node *yaml.Node) []byte {
	if node.Style != 0 && node.ShortTag() == "!!str" {
		return appendText(out, node.Value)
	}
	switch node.Value {
	case "true", "True", "TRUE", "yes", "Yes", "YES", "y", "Y", "on", "On", "ON":
		return append(out, "true"...)
	case "false", "False", "FALSE", "no", "No", "NO", "n", "N", "off", "Off", "OFF":
		return append(out, "false"...)
	}
	switch node.ShortTag() {
	case "!!null":
		return append(out, "null"...)
	case "!!int", "!!float":
		digits := strings.ReplaceAll(node.Value, "_", "")
		if number, err := strconv.ParseInt(digits, 0, 64); err == nil {
			return strconv.AppendInt(out, number, 10)
		}
		if number, err := strconv.ParseFloat(digits, 64); err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
			return strconv.AppendFloat(out, number, 'f', -1, 64)
		}
	}
	return appendText(out, node.Value)
}

func appendText(out []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c == '"' || c == '\\' }) {
		return append(append(append(out, '"'), text...), '"')
	}
	quoted, _ := json.Marshal(text) // a string always can be
	return append(out, quoted...)
}

// wrongType words the decoder's complaint without the value, which may be a secret.
func (w *writer) wrongType(wrong *json.UnmarshalTypeError) error {
	got, _, _ := strings.Cut(wrong.Value, " ")
	want := "a whole number in its range"
	switch wrong.Type.Kind() {
	case reflect.String:
		want = "a string; put quotes round it"
	case reflect.Bool:
		want = "true or false, without quotes"
	case reflect.Slice:
		want = "a list"
	case reflect.Struct, reflect.Map:
		want = "a mapping"
	default:
	}
	got = map[string]string{"array": "a list", "object": "a mapping", "bool": "true or false", "string": "a string", "number": "a number"}[got]
	line := w.outline[max(0, sort.SearchInts(w.offsets, int(wrong.Offset))-1)].line
	return w.source.Errorf(int(line), "%s is %s, and must be %s", wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], got, want)
}
