package advisory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

const maxMebibytes = 64

// Load returns the built-in table with the entries of OSV files added. A file holds one entry, an
// array of them, an answer of the OSV API, or several of these in a row, and at most 64 MiB.
func Load(paths ...string) (*Table, error) {
	var entries []entry
	for _, path := range paths {
		read, err := readFile(path)
		if err != nil {
			return nil, fmt.Errorf("read advisories from %s: %w", path, err)
		}
		for _, e := range read {
			e.file = path
			entries = append(entries, e)
		}
	}
	return Builtin().with(entries), nil
}

// with returns the table with entries added. Of two with one id, the one modified later counts.
func (t *Table) with(entries []entry) *Table {
	newest := map[string]entry{}
	for _, e := range entries {
		if other, seen := newest[e.ID]; !seen || e.modified().After(other.modified()) {
			newest[e.ID] = e
		}
	}
	rows := slices.Clone(t.rows)
	for _, e := range entries {
		if e.Withdrawn == "" && e.modified().Equal(newest[e.ID].modified()) {
			rows = append(rows, e.rows()...)
		}
	}
	return &Table{rows: rows}
}

func readFile(path string) ([]entry, error) {
	data, err := userfile.Read(path, maxMebibytes)
	if err != nil {
		return nil, err
	}
	return parse(data)
}

func parse(data []byte) ([]entry, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("the file is empty")
	}
	lineAt := func(offset int64) int {
		return 1 + bytes.Count(data[:min(max(offset-1, 0), int64(len(data)))], []byte("\n"))
	}
	var entries []entry
	var last document
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var raw json.RawMessage
		start := decoder.InputOffset()
		switch err := decoder.Decode(&raw); {
		case errors.Is(err, io.EOF) && last.NextPage != "":
			return nil, errors.New("the answer has a next_page_token; append its remaining pages to the file")
		case errors.Is(err, io.EOF):
			return entries, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errors.New("the JSON ends too soon; the file may be cut short")
		case err != nil:
			// A decoder's own offsets drift over several values.
			if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data[start:], &raw)); ok {
				start += syntax.Offset
			}
			return nil, fmt.Errorf("line %d: not JSON: %w", lineAt(start), err)
		}
		start = decoder.InputOffset() - int64(len(raw))
		last, err = parseDocument(raw)
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("line %d: not OSV: %s cannot be a JSON %s", lineAt(start+wrong.Offset), fieldName(wrong.Field), wrong.Value)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", lineAt(start+1), err)
		}
		entries = append(entries, last.Vulns...)
	}
}

func fieldName(path string) string {
	if path == "" {
		return "an entry"
	}
	return fmt.Sprintf("%q", path)
}

// document is one JSON value of a file, in the shape of the API's answer.
type document struct {
	Vulns    []entry `json:"vulns"`
	NextPage string  `json:"next_page_token"`
}

func parseDocument(raw json.RawMessage) (document, error) {
	var d document
	var keys map[string]json.RawMessage
	var err error
	switch {
	case raw[0] == '[':
		err = json.Unmarshal(raw, &d.Vulns)
	// The API answers {} when it knows of nothing.
	case raw[0] == '{' && json.Unmarshal(raw, &keys) == nil && (len(keys) == 0 || keys["vulns"] != nil || keys["next_page_token"] != nil):
		err = json.Unmarshal(raw, &d)
	default:
		d.Vulns = make([]entry, 1)
		err = json.Unmarshal(raw, &d.Vulns[0])
	}
	if err != nil {
		return document{}, err
	}
	for i, e := range d.Vulns {
		if err := e.validate(); err != nil {
			return document{}, fmt.Errorf("not OSV: entry %d %w", i+1, err)
		}
	}
	return d, nil
}
