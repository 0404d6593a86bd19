package tool

import (
	"encoding/json"
	"testing"
)

func FuzzForm(f *testing.F) {
	f.Add(`{"type":"object","required":["a","n"],"properties":{"a":{"enum":["x","y"]},"path":{"type":"string","format":"uri"},"n":{"type":"integer","minimum":3}}}`)
	f.Add(`{"required":["r"],"properties":{"r":{"anyOf":[{"type":"null"},{"$ref":"#/$defs/b"}]}},"$defs":{"b":{"type":"array","minItems":2,"items":{"allOf":[{"$ref":"#"}]}}}}`)
	f.Fuzz(func(t *testing.T, schema string) {
		form, err := Tool{Name: "tool", Schema: json.RawMessage(schema)}.Form()
		if err != nil {
			return
		}
		for _, mode := range form.Modes {
			if arguments := form.Fill(Filling{Mode: mode, Value: func(*Slot) string { return "x" }}); !json.Valid(arguments) {
				t.Errorf("the arguments are %q", arguments)
			}
		}
	})
}
