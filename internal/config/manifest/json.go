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
	lines  Lines
}

// ParseJSON parses a file, and keeps the place of each value.
func ParseJSON(source Source) (*JSON, error) {
	// A line comment may end the file.
	root, err := hujson.Parse(append(slices.Clip(source.Text), '\n'))
	if err != nil {
		return nil, source.Errorf(0, "this is not valid JSON: %s", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	return &JSON{source, root, LinesOf(source.Text)}, nil
}

// Root returns the file's syntax tree.
func (j *JSON) Root() hujson.Value { return j.root }

// Decode fills a value from the whole file.
func Decode[T any](j *JSON) (value T, err error) {
	// Standardize blanks comments in place, so offsets stay true.
	standard, _ := hujson.Standardize(append(bytes.Clone(j.source.Text), '\n'))
	err = json.Unmarshal(standard, &value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, j.source.Errorf(j.lines.At(int(wrong.Offset)), "%s cannot be a JSON %s", wrong.Field, wrong.Value)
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
			return j.lines.At(value.StartOffset)
		}
	}
}

// Lines are the offsets of a file's newlines.
type Lines []int

// LinesOf finds them.
func LinesOf(text []byte) (ends Lines) {
	for offset, c := range text {
		if c == '\n' {
			ends = append(ends, offset)
		}
	}
	return ends
}

// At returns the line of an offset.
func (l Lines) At(offset int) int {
	before, _ := slices.BinarySearch(l, offset)
	return before + 1
}
