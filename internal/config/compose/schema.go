package compose

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// specification is compiled here since compose-go's own validation hides where an error lies, and
// takes each file through JSON first.
var specification = sync.OnceValues(func() (*jsonschema.Schema, error) {
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(schema.Schema))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:compose", parsed); err != nil {
		return nil, err
	}
	return compiler.Compile("urn:compose")
})

// validate reports the first mistake against the schema. It quotes no value, and keys only of a file
// that the user named.
func (d *document) validate() error {
	compiled, err := specification()
	if err != nil {
		return fmt.Errorf("compile the Compose schema: %w", err)
	}
	invalid, ok := errors.AsType[*jsonschema.ValidationError](compiled.Validate(d.tree))
	if !ok {
		return nil
	}
	mistakes := leaves(invalid)
	// A service with a wrong value fails a part of the schema, whose keys then all count as unknown.
	if real := slices.DeleteFunc(slices.Clone(mistakes), isServiceKey); len(real) > 0 {
		mistakes = real
	}
	// Of the forms that a value may take, the one that got furthest is the one that was meant.
	worst := slices.MinFunc(mistakes, func(a, b *jsonschema.ValidationError) int {
		if deeper := weight(b) - weight(a); deeper != 0 {
			return deeper
		}
		return d.place(addressOf(a)).Line - d.place(addressOf(b)).Line
	})
	keys := keysOf(worst)
	subject := "this key"
	if d.named && len(keys) > 0 {
		subject = fmt.Sprintf("%q", strings.Join(keys, "."))
	}
	return d.source.Errorf(d.place(addressOf(worst)).Line, "%s %s", subject, complaint(worst, mistakes))
}

func complaint(mistake *jsonschema.ValidationError, all []*jsonschema.ValidationError) string {
	switch cause := mistake.ErrorKind.(type) {
	case *kind.AdditionalProperties, *kind.FalseSchema:
		keys := keysOf(mistake)
		return "is not one that Compose has here" + suggestion(keys[len(keys)-1])
	case *kind.Type:
		words := map[string]string{"object": "a mapping", "array": "a list", "string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number", "null": "empty"}
		wanted := map[string]bool{}
		for _, other := range all {
			if wrong, ok := other.ErrorKind.(*kind.Type); ok && addressOf(other) == addressOf(mistake) {
				for _, name := range wrong.Want {
					wanted[words[name]] = true
				}
			}
		}
		return "must be " + strings.Join(slices.Sorted(maps.Keys(wanted)), " or ")
	case *kind.Required:
		return "lacks " + strings.Join(cause.Missing, " and ")
	case *kind.Enum:
		return fmt.Sprintf("must be one of %v", cause.Want)
	case *kind.UniqueItems:
		return "has the same entry twice"
	case *kind.Pattern:
		return "must match " + cause.Want
	}
	return "has a value that Compose does not allow"
}

func leaves(err *jsonschema.ValidationError) (found []*jsonschema.ValidationError) {
	if len(err.Causes) == 0 {
		return []*jsonschema.ValidationError{err}
	}
	for _, cause := range err.Causes {
		found = append(found, leaves(cause)...)
	}
	return found
}

func isServiceKey(err *jsonschema.ValidationError) bool {
	_, unknown := err.ErrorKind.(*kind.FalseSchema)
	return unknown && len(err.InstanceLocation) == 3 && serviceKeys()[err.InstanceLocation[2]]
}

var serviceKeys = sync.OnceValue(func() map[string]bool {
	keys := map[string]bool{}
	var collect func(*jsonschema.Schema)
	collect = func(s *jsonschema.Schema) {
		if s == nil {
			return
		}
		for key := range s.Properties {
			keys[key] = true
		}
		for _, part := range append(slices.Clone(s.AllOf), s.Ref) {
			collect(part)
		}
	}
	compiled, _ := specification()
	for _, service := range compiled.Properties["services"].PatternProperties {
		collect(service)
	}
	return keys
})

func keysOf(err *jsonschema.ValidationError) []string {
	if extra, ok := err.ErrorKind.(*kind.AdditionalProperties); ok {
		return append(slices.Clone(err.InstanceLocation), slices.Min(extra.Properties))
	}
	return err.InstanceLocation
}

func addressOf(err *jsonschema.ValidationError) address {
	return address(strings.Join(keysOf(err), "/"))
}

func weight(err *jsonschema.ValidationError) int {
	if _, wrongType := err.ErrorKind.(*kind.Type); wrongType {
		return 2 * len(keysOf(err))
	}
	return 2*len(keysOf(err)) + 1
}

func suggestion(key string) string {
	const longestKey = 40
	best, least := "", min(3, len(key)/2)
	for _, match := range regexp.MustCompile(`"([a-z_0-9]+)": *\{`).FindAllStringSubmatch(schema.Schema, -1) {
		if distance := levenshtein.ComputeDistance(strings.ToLower(key[:min(len(key), longestKey)]), match[1]); distance < least {
			best, least = match[1], distance
		}
	}
	switch best {
	case "":
		return ""
	case key:
		return "; check its indentation"
	}
	return fmt.Sprintf("; did you mean %s?", best)
}
