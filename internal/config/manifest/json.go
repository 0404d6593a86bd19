package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// JSON is a file of JSON, in which comments and trailing commas may stand.
type JSON struct {
	source Source
	root   hujson.Value
	// lineEnds are the offsets of the file's newlines.
	lineEnds []int
}

// ParseJSON parses a file, and keeps the place of each value.
func ParseJSON(source Source) (*JSON, error) {
	// A line comment may end the file.
	root, err := hujson.Parse(append(slices.Clip(source.Text), '\n'))
	if err != nil {
		return nil, source.Errorf(0, "this is not valid JSON: %s", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	j := &JSON{source: source, root: root}
	for offset, c := range source.Text {
		if c == '\n' {
			j.lineEnds = append(j.lineEnds, offset)
		}
	}
	return j, nil
}

// Root returns the file's syntax tree.
func (j *JSON) Root() hujson.Value { return j.root }

// Decode fills a value from the whole file.
func Decode[T any](j *JSON) (value T, err error) {
	// Standardize blanks comments in place, so offsets stay true.
	standard, _ := hujson.Standardize(append(bytes.Clone(j.source.Text), '\n'))
	err = json.Unmarshal(standard, &value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, j.source.Errorf(j.lineAt(int(wrong.Offset)), "%s cannot be a JSON %s", wrong.Field, wrong.Value)
	} else if err != nil {
		return value, j.source.Errorf(0, "%w", err)
	}
	return value, nil
}

// Line returns the line of the value at a JSON pointer, such as "/mounts/2". For a value that is
// absent it returns the line of the nearest one that would hold it.
func (j *JSON) Line(format string, args ...any) int {
	for pointer := fmt.Sprintf(format, args...); ; pointer = pointer[:max(0, strings.LastIndexByte(pointer, '/'))] {
		if value := j.root.Find(pointer); value != nil {
			return j.lineAt(value.StartOffset)
		}
	}
}

func (j *JSON) lineAt(offset int) int {
	before, _ := slices.BinarySearch(j.lineEnds, offset)
	return before + 1
}
