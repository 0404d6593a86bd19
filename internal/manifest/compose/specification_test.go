package compose

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/compose-spec/compose-go/v2/transform"
	"github.com/compose-spec/compose-go/v2/types"
)

// plain rewrites a schema with no annotations, and with one form for each keyword.
func plain(t *testing.T, value any) any {
	if allows, ok := value.(bool); ok {
		return map[bool]mapping{true: {}, false: {"not": mapping{}}}[allows]
	}
	rewritten := mapping{}
	for keyword, inner := range value.(mapping) {
		switch keyword {
		case "description", "deprecated", "default", "title", "$schema", "$id":
			continue
		case "type":
			if name, ok := inner.(string); ok {
				inner = []any{name}
			}
		case "items", "additionalProperties", "unevaluatedProperties":
			inner = plain(t, inner)
		case "$defs", "properties", "patternProperties":
			for key, part := range inner.(mapping) {
				inner.(mapping)[key] = plain(t, part)
			}
		case "allOf", "anyOf", "oneOf":
			for i, part := range inner.([]any) {
				inner.([]any)[i] = plain(t, part)
			}
		case "$ref", "required", "enum", "uniqueItems", "pattern", "minimum", "maximum":
		default:
			t.Errorf("rule does not know the keyword %s", keyword)
		}
		rewritten[keyword] = inner
	}
	return rewritten
}

func TestTheSpecificationIsTheLibrarys(t *testing.T) {
	var original any
	if err := json.Unmarshal([]byte(schema.Schema), &original); err != nil {
		t.Fatal(err)
	}
	rewritten := plain(t, original).(mapping)
	rewritten["$comment"] = "Generated from schema/compose-spec.json of github.com/compose-spec/compose-go, copyright The Compose Specification Authors, under the Apache License 2.0."
	want, _ := json.Marshal(rewritten)
	if want = append(want, '\n'); os.Getenv("UPDATE") != "" {
		if err := os.WriteFile("specification.json", want, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(want) != specificationJSON {
		t.Error("specification.json is stale; run this test with UPDATE=1")
	}
}

// example makes a value that mostly keeps to a rule.
func (r *rule) example(top *rule, random *rand.Rand, depth int) any {
	scalars := []any{nil, true, "", "yes", "1", "0.5", "a", "a=b", "1s", "64m", "a:/b", 0, 7, -2000, 2000, 1.5, mapping{}, []any{}}
	if r == nil || depth > 12 || random.IntN(40) == 0 {
		return scalars[random.IntN(len(scalars))]
	}
	if forms := slices.Concat(r.OneOf, r.AnyOf, r.AllOf); r.Ref != "" {
		return top.Definitions[strings.TrimPrefix(r.Ref, "#/$defs/")].example(top, random, depth+1)
	} else if len(forms) > 0 && (r.Properties == nil || random.IntN(4) > 0) {
		return forms[random.IntN(len(forms))].example(top, random, depth+1)
	}
	kind := "object"
	if r.Type != nil {
		kind = r.Type[random.IntN(len(r.Type))]
	}
	switch {
	case r.Enum != nil:
		return r.Enum[random.IntN(len(r.Enum))]
	case kind == "array":
		return []any{r.Items.example(top, random, depth+1), r.Items.example(top, random, depth+1)}[random.IntN(2):]
	case kind != "object":
		scalars = slices.DeleteFunc(scalars, func(value any) bool { return !hasType(value, kind) })
		return scalars[random.IntN(len(scalars))]
	}
	object, keys := mapping{}, slices.Sorted(maps.Keys(r.Properties))
	if len(keys) == 0 || random.IntN(40) == 0 {
		keys = []string{"a"}
	}
	for _, key := range append(slices.Clone(r.Required), keys[random.IntN(len(keys))]) {
		object[key] = append(r.rulesFor(key, false), nil)[0].example(top, random, depth+1)
	}
	return object
}

func TestDocumentsAreReadAsByTheLibrary(t *testing.T) {
	top, err := specification()
	if err != nil {
		t.Fatal(err)
	}
	random, converted := rand.New(rand.NewPCG(1, 1)), 0
	for range 3000 {
		section := []string{"services", "services", "services", "networks", "volumes", "secrets", "configs"}[random.IntN(7)]
		document := mapping{section: top.Properties[section].example(top, random, 0)}
		mistakes, err := top.check(top, document, nil, nil), schema.Validate(document)
		if (mistakes == nil) != (err == nil) {
			t.Fatalf("%v: got %v, and the library %v", document, mistakes, err)
		} else if err != nil {
			continue
		}
		var ours, theirs any = new(types.ServiceConfig), new(types.ServiceConfig)
		switch section {
		case "networks":
			ours, theirs = new(types.NetworkConfig), new(types.NetworkConfig)
		case "volumes":
			ours, theirs = new(types.VolumeConfig), new(types.VolumeConfig)
		case "secrets", "configs":
			ours, theirs = new(types.SecretConfig), new(types.SecretConfig)
		}
		// The library panics on some values that its schema lets through.
		failed := func(do func() error) (failed bool) {
			defer func() { failed = recover() != nil || failed }()
			return do() != nil
		}
		if failed(func() error { document, err = transform.Canonical(document, false); return err }) {
			continue
		}
		part := document[section].(mapping)["a"]
		weFail, theyFail := failed(func() error { return convert(part, ours) }), failed(func() error { return loader.Transform(part, theirs) })
		if weFail != theyFail || !weFail && !reflect.DeepEqual(ours, theirs) {
			t.Fatalf("%#v: got %+v (%t), and the library %+v (%t)", part, ours, weFail, theirs, theyFail)
		}
		converted++
	}
	if converted < 1000 {
		t.Errorf("only %d documents were valid", converted)
	}
}

func TestTextIsCastAsByTheLibrary(t *testing.T) {
	theirs, count := loader.ToOptions(&types.ConfigDetails{}, nil).Interpolate.TypeCastMapping, 0
	for _, patterns := range casts() {
		count += len(patterns)
	}
	if count != len(theirs) {
		t.Errorf("there are %d casts, and the library has %d", count, len(theirs))
	}
	for pattern, cast := range theirs {
		for _, text := range []string{"true", "No", "ON", "y", "1", "077", "-3", "0.5", "", "x"} {
			got, gotErr := casts()[pattern.Last()][pattern](text)
			if want, err := cast(text); (gotErr == nil) != (err == nil) || err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s of %q: got %v, want %v", pattern, text, got, want)
			}
		}
	}
	if name := "_-My Project.é_1"; projectName(name) != loader.NormalizeProjectName(name) {
		t.Errorf("the project is named %q", projectName(name))
	}
}
