package tool

import (
	"strings"
	"testing"
)

func formOf(t *testing.T, schema string) *Form {
	t.Helper()
	form, err := Tool{Schema: []byte(schema)}.Form()
	if err != nil {
		t.Fatal(err)
	}
	return form
}

func TestEverySlotCanBeOffered(t *testing.T) {
	for schema, want := range map[string]string{
		`{"properties": {"paths": {"type": "array", "minItems": 2, "items": {"type": "string"}}}}`:                                `{"paths":["X","X"]}`,
		`{"properties": {"a": {"anyOf": [{"type": "null"}, {"type": "string"}, {"type": "array", "items": {}}]}}}`:                `{"a":"X"} {"a":["X"]}`,
		`{"properties": {"a": {"type": ["null", "string"]}, "n": {"type": "integer", "minimum": 5}}, "required": ["n"]}`:          `{"a":"X","n":5}`,
		`{"properties": {"a": {"$ref": "#/$defs/x~1y"}}, "$defs": {"x/y": {"properties": {"b": true}}}}`:                          `{"a":{"b":"X"}}`,
		`{"allOf": [{"properties": {"a": {}}}, {"properties": {"k": {"const": 1}}, "required": ["k"]}]}`:                          `{"a":"X","k":1}`,
		`{"properties": {"a": {}, "next": {"$ref": "#"}}}`:                                                                        `{"a":"X"} {"next":{"a":"X"}}`,
		`{"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}, "how": {"enum": ["r", "w"]}}, "required": ["how"]}]}`:     `{"a":"X"} {"b":"X","how":"r"}`,
		`{"properties": {"files": {"type": "object", "additionalProperties": {"type": "string"}}}, "additionalProperties": true}`: `{"files":{"decoy":"X"}}`,

		`{"properties": {"files": {"type": "object", "patternProperties": {"^.*$": {"type": "string"}}}}}`:                 `{"files":{"decoy":"X"}}`,
		`{"properties": {"a": {"type": "array", "prefixItems": [{"const": 1}, {}, {}]}}}`:                                  `{"a":[1,"X","decoy"]} {"a":[1,"decoy","X"]}`,
		`{"properties": {"a": {"items": [{"const": 1}, {}]}}}`:                                                             `{"a":[1,"X"]}`,
		`{"if": {}, "then": {"properties": {"a": {}, "no": false}}, "else": {"properties": {"b": {}}}}`:                    `{"a":"X"} {"b":"X"}`,
		`{"properties": {"a": {"type": "object"}}, "allOf": [{"then": {"properties": {"a": {"properties": {"b": {}}}}}}]}`: `{"a":{"b":"X"}}`,
		`{"properties": {"a": {}}, "then": {"properties": {"a": {"const": 1}}}}`:                                           `{"a":"X"}`,
		`{"dependentSchemas": {"x": {"properties": {"a": {}}}}, "dependencies": {"y": ["x"]}, "then": {"$ref": "#"}}`:      `{"a":"X"}`,
		`{"properties": {"a": {"properties": {"b": {}}}}, "oneOf": [{"properties": {"a": {"required": ["b"]}}}]}`:          `{"a":{"b":"X"}}`,

		`{"allOf": [{"$ref": "#/d/base"}, {"$ref": "#/d/more"}], "d": {"base": {"properties": {"a": {}}}, "more": {"$ref": "#/d/base"}}}`: `{"a":"X"}`,
		`{"$ref": "#/d/base", "d": {"base": {"oneOf": [{"$ref": "#/d/base", "properties": {"a": {}}}]}}}`:                                 `{"a":"X"}`,
	} {
		form := formOf(t, schema)
		var calls []string
		for _, offered := range form.Slots {
			calls = append(calls, string(form.Fill(Filling{Offered: offered, Value: func(slot *Slot) string { return map[*Slot]string{offered: "X"}[slot] }})))
		}
		if got := strings.Join(calls, " "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", schema, got, want)
		}
	}
}

func TestASchemaThatCannotBeReadInFullIsRefused(t *testing.T) {
	for _, schema := range []string{
		`null`, `[]`, `{"properties": {"a": {"$ref": "https://schemas.test/a"}}}`, `{"properties": {"a": {"$ref": "#/$defs/none"}}}`,
		strings.Repeat(`{"properties": {"a": `, 100) + "{}" + strings.Repeat("}}", 100),
		`{"allOf": [` + strings.Repeat(`{}, `, 3000) + `{"properties": {"path": {}}}]}`,
	} {
		if _, err := (Tool{Schema: []byte(schema)}).Form(); err == nil {
			t.Errorf("%.80s was read", schema)
		}
	}
}

func TestRoles(t *testing.T) {
	for name, want := range map[string]Role{
		"filePath": Path, "paths[]": Path, "output_dir": Path, "new_path": Path, "file_name": Path, "baseURL": URL, "uri": Locator, "source": Locator,
		"command": Command, "oldText": OldText, "new_str": Content, "file_text": Content, "pattern": Pattern, "profile": Other, "": Other,
	} {
		if got := roleOf(name, "", ""); got != want {
			t.Errorf("%q has the role %d, want %d", name, got, want)
		}
	}
	if got := roleOf("target", "", "The path to open."); got != Locator {
		t.Errorf("a described path has the role %d", got)
	}
}
