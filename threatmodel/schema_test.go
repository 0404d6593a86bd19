package threatmodel

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

func TestSchemaFileIsCurrent(t *testing.T) {
	const path = "../schema/threat-model.schema.json"
	if os.Getenv("UPDATE") == "1" {
		if err := os.WriteFile(path, publishedSchema(t), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readFile(t, path) != string(publishedSchema(t)) {
		t.Errorf("%s is stale; run UPDATE=1 go test ./threatmodel", path)
	}
}

func TestSchemaAgreesWithParser(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(publishedSchema(t)))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		var instance any
		if err := yaml.UnmarshalWithOptions([]byte(text), &instance, yaml.AllowDuplicateMapKey()); err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		return compiled.Validate(instance)
	}
	if err := validate(readFile(t, "testdata/full.yaml")); err != nil {
		t.Error(err)
	}
	for _, c := range goodFiles {
		if err := validate(c.text); err != nil {
			t.Errorf("%v\n%s", err, c.text)
		}
	}
	for _, c := range misshapenFiles {
		if validate(c.text) == nil {
			t.Errorf("the schema takes\n%s", c.text)
		}
	}
}

// The parser lists its keys when it meets one that is like none of them.
func TestParserSchemaAndManualHaveTheSameKeys(t *testing.T) {
	file, manual := fileSchema(), readFile(t, "../docs/threat-model.md")
	for text, s := range map[string]*schema{
		"@":                          file,
		"threats: {@}":               file.Properties["threats"],
		"network: {@}":               file.Properties["network"],
		"witness: {@}":               file.Properties["witness"],
		"actions: {@}":               file.Properties["actions"],
		"require: {@}":               file.Properties["require"],
		"supervision: {@}":           file.Properties["supervision"],
		"supervision: {let-in: {@}}": file.Properties["supervision"].Properties["let-in"],
		"supervision: {alerts: {@}}": file.Defs["alert"],
		"assets: {@}":                file.Defs["asset"],
		"credentials: {@}":           file.Defs["credential"],
		"tools: {@}":                 file.Defs["tool"],
		"accept: {@}":                file.Defs["acceptance"],
		"network: {allow: {@}}":      file.Defs["allowance"],
		"network: {deny: {@}}":       file.Defs["denial"],
	} {
		names := slices.Sorted(maps.Keys(s.Properties))
		_, err := Parse("m.yaml", []byte(v1+strings.Replace(text, "@", "qqqqqq: 1", 1)), nil)
		if err == nil || !strings.HasSuffix(err.Error(), "use one of: "+strings.Join(names, ", ")) {
			t.Errorf("%s: the schema has %v, but the parser says: %v", text, names, err)
		}
		for _, name := range names {
			if !strings.Contains(manual, "`"+name+"`") {
				t.Errorf("the manual does not describe %q", name)
			}
		}
	}
}

func TestManualExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readFile(t, "../docs/threat-model.md"), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, example := range examples {
		mustParse(t, example[1])
	}
}

func publishedSchema(t *testing.T) []byte {
	t.Helper()
	text, err := json.MarshalIndent(fileSchema(), "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	return append(text, '\n')
}
