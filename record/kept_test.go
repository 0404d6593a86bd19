package record

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// The files in testdata come from real runs. Never rewrite one: add another when the format grows.
func TestKeptRecordsOpenWhole(t *testing.T) {
	paths, err := filepath.Glob("testdata/v*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no kept records: %v", err)
	}
	for _, path := range paths {
		saved, err := os.ReadFile(path)
		must(t, err)
		r, err := Load(path)
		must(t, err)
		var before, after any
		must(t, json.Unmarshal(saved, &before))
		must(t, json.Unmarshal([]byte(encoded(t, r)), &after))
		wantAllOf(t, path, before, after)
		if contradictions := r.Contradictions(); len(contradictions) > 0 {
			t.Errorf("%s no longer verifies: %q", path, contradictions)
		}
		if r.Conclude() != r.Outcome {
			t.Errorf("%s was %s, and is now %s", path, r.Outcome, r.Conclude())
		}
		kept := r.Fingerprint
		if r.Finish(); r.Fingerprint != kept {
			t.Errorf("%s had the fingerprint %v, and now has %v", path, kept, r.Fingerprint)
		}
	}
}

// wantAllOf fails for each JSON value that is lost or changed. Later versions may add fields.
func wantAllOf(t *testing.T, where string, before, after any) {
	t.Helper()
	switch before := before.(type) {
	case map[string]any:
		members, ok := after.(map[string]any)
		if !ok {
			t.Errorf("%s is lost", where)
			return
		}
		for name, member := range before {
			wantAllOf(t, where+"."+name, member, members[name])
		}
	case []any:
		items, _ := after.([]any)
		if len(items) != len(before) {
			t.Errorf("%s had %d items, and has %d", where, len(before), len(items))
			return
		}
		for i := range before {
			wantAllOf(t, fmt.Sprintf("%s[%d]", where, i), before[i], items[i])
		}
	default:
		if before != after {
			t.Errorf("%s was %v, and is %v", where, before, after)
		}
	}
}
