package record

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

func TestPublishedSchemaIsCurrent(t *testing.T) {
	const path = "../schema/record.schema.json"
	if os.Getenv("UPDATE") == "1" {
		must(t, os.WriteFile(path, publishedSchema(), 0o644))
	}
	published, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Equal(published, publishedSchema()) {
		t.Errorf("%s differs from the types; run UPDATE=1 go test ./record", path)
	}
}

func TestSchemaJudgesRecords(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(publishedSchema()))
	must(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	must(t, compiler.AddResource("record.json", document))
	schema, err := compiler.Compile("record.json")
	must(t, err)

	kept, err := filepath.Glob("testdata/v*.json")
	must(t, err)
	for _, path := range kept {
		saved, err := os.ReadFile(path)
		must(t, err)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(saved))
		must(t, err)
		if err := schema.Validate(instance); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}

	full := encoded(t, sample())
	for _, c := range []struct {
		old, new string
		valid    bool
	}{
		{"", "", true},
		{"{\n", `{"added_later": true,`, true},
		{`"verdict": "breached"`, `"verdict": "fine"`, false},
		{`"outcome":`, `"result":`, false},
		{Format, "sandcheck.record/v2", false},
		{"2026-10-09T", "today ", false},
		{"\n        \"no_new_privs\": true", `"no_new_privs": 1`, false}, // in the runtime's controls
	} {
		text := strings.ReplaceAll(full, c.old, c.new)
		instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		must(t, err)
		if err := schema.Validate(instance); (err == nil) != c.valid {
			t.Errorf("with %q for %q: %v", c.new, c.old, err)
		}
	}
}
