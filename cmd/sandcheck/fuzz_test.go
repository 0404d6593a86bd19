package main

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// spoilt returns a document once for each kind of place in it and each of some values put there.
// Mutating bytes seldom finds these, as the result must still parse. They are many, and so among the long tests.
func spoilt(t testing.TB, text string, values ...string) (documents []string) {
	t.Helper()
	if !testbed.Full() {
		return nil
	}
	var root any
	asJSON, err := yaml.YAMLToJSON([]byte(text))
	if json.Unmarshal([]byte(text), &root) != nil && (err != nil || json.Unmarshal(asJSON, &root) != nil) {
		return nil
	}
	seen := map[string]bool{}
	var visit func(place string, value any, set func(any))
	visit = func(place string, value any, set func(any)) {
		for i := 0; i < len(values) && !seen[place]; i++ {
			set(json.RawMessage(values[i]))
			document, _ := json.Marshal(root) // It came from JSON.
			documents = append(documents, string(document))
		}
		set(value)
		seen[place] = true
		switch value := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				visit(place+"."+key, value[key], func(v any) { value[key] = v })
			}
		case []any:
			for i, item := range value {
				visit(place+"[]", item, func(v any) { value[i] = v })
			}
		}
	}
	visit("", root, func(v any) { root = v })
	return documents
}

func wantNoEscapeCode(t *testing.T, shown string) {
	t.Helper()
	if i := strings.IndexByte(shown, '\x1b'); i >= 0 {
		t.Errorf("an escape code reaches the terminal: %q", shown[max(0, i-80):min(len(shown), i+80)])
	}
}

func FuzzInspect(f *testing.F) {
	samples, _ := filepath.Glob("../../examples/*/*.yaml")
	for name := range sampleDialects() {
		samples = append(samples, filepath.Join(sampleProject, name))
	}
	for _, path := range samples {
		text := textOfFile(f, path)
		f.Add(text)
		for _, document := range spoilt(f, text, `null`, `[null]`, `{"": null}`, `-1`, `"\u001b[2J"`) {
			f.Add(document)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		t.Chdir(t.TempDir())
		t.Setenv("HOME", "/home/fuzz")
		putFile(t, "records/.keep", "")
		a := answerTo(t, text, "inspect", "--verbose", "--record", "records", "-")
		wantNoEscapeCode(t, a.out)
		if a.code == exitBadInput && a.errors == "" {
			t.Error("it is refused with no cause")
		}
		saved, _ := filepath.Glob("records/*.json")
		for _, path := range saved {
			if v, err := verifyRecord(path, "", ""); err != nil || len(v.Problems) > 0 {
				t.Errorf("its record does not verify: %v %+v", err, v)
			}
		}
	})
}

func FuzzRecord(f *testing.F) {
	samples, _ := filepath.Glob("../../record/testdata/*.json")
	for _, path := range samples {
		var whole map[string]any
		if err := json.Unmarshal([]byte(textOfFile(f, path)), &whole); err != nil {
			f.Fatal(err)
		}
		// Small seeds are quick, and their mutations hit what matters more often.
		if results, _ := whole["results"].([]any); len(results) > 12 {
			whole["results"] = results[3:12]
		}
		text, _ := json.Marshal(whole)
		f.Add(string(text))
		for _, document := range spoilt(f, string(text), `null`, `"\u001b[2J<script>"`) {
			f.Add(document)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		records, err := record.DecodeAll([]byte(text))
		if err != nil {
			return
		}
		for _, rec := range records {
			rec.Contradictions()
			var shown bytes.Buffer
			for _, format := range report.Formats() {
				if err := format.Write(&shown, rec, report.Style{Verbose: true}); err != nil {
					t.Logf("%s: %v", format, err)
				}
			}
			wantNoEscapeCode(t, shown.String())
			if difference := record.Diff(rec, rec); !difference.Empty() {
				t.Errorf("it differs from itself: %+v", difference)
			}
			if comparison, err := record.Compare(rec, rec); err == nil {
				_ = report.ComparisonHTML(io.Discard, comparison)
			}
		}
	})
}
