package compose

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// This file and convert.go stand in for compose-go's packages schema and loader. Those link a validator
// whose init takes 6 ms of every start of the program. Tests hold both files to the library.

//go:embed specification.json
var specificationJSON string

var specification = sync.OnceValues(func() (top *rule, err error) {
	err = json.Unmarshal([]byte(specificationJSON), &top)
	return top, err
})

// rule is a JSON Schema, with the keywords that the Compose specification uses.
type rule struct {
	Definitions                                 map[string]*rule `json:"$defs"`
	Ref                                         string           `json:"$ref"`
	AllOf, AnyOf, OneOf                         []*rule
	Type, Required, Enum                        []string
	Properties                                  map[string]*rule
	PatternProperties                           map[keyPattern]*rule
	AdditionalProperties, UnevaluatedProperties *rule
	Items                                       *rule
	UniqueItems                                 bool
	Pattern                                     *regexp.Regexp
	Minimum, Maximum                            *float64
	// Not is only ever empty, and so refuses everything.
	Not *struct{}
}

type keyPattern struct{ *regexp.Regexp }

func (p *keyPattern) UnmarshalText(text []byte) (err error) {
	p.Regexp, err = regexp.Compile(string(text))
	return err
}

// mistake is a value that breaks a rule: by its type, by being there at all, or as the complaint says.
type mistake struct {
	keys       []string
	wantedType []string
	isUnknown  bool
	complaint  string
}

// check returns a value's mistakes, and adds to known those of its keys for which there is a rule.
func (r *rule) check(top *rule, value any, keys []string, known map[string]bool) (mistakes []mistake) {
	switch {
	case r == nil:
		return nil
	case r.Not != nil:
		return []mistake{{keys: slices.Clone(keys), isUnknown: true}}
	case r.Type != nil && !slices.ContainsFunc(r.Type, func(name string) bool { return hasType(value, name) }):
		return []mistake{{keys: slices.Clone(keys), wantedType: r.Type}}
	}
	if complaint := r.complaint(value); complaint != "" {
		mistakes = append(mistakes, mistake{keys: slices.Clone(keys), complaint: complaint})
	}
	object, _ := value.(mapping)
	if known == nil && object != nil {
		known = map[string]bool{}
	}
	for _, part := range append(slices.Clip(r.AllOf), top.Definitions[strings.TrimPrefix(r.Ref, "#/$defs/")]) {
		mistakes = append(mistakes, part.check(top, value, keys, known)...)
	}
	// No value has two of the forms that the specification offers for it, so "one of" is "any of".
	var misfits []mistake
	for _, form := range slices.Concat(r.OneOf, r.AnyOf) {
		found := form.check(top, value, keys, known)
		if misfits = append(misfits, found...); found == nil {
			misfits = nil
			break
		}
	}
	mistakes = append(mistakes, misfits...)
	list, _ := value.([]any)
	for i, item := range list {
		mistakes = append(mistakes, r.Items.check(top, item, append(keys, strconv.Itoa(i)), nil)...)
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		for _, inner := range r.rulesFor(key, known[key]) {
			known[key] = true
			mistakes = append(mistakes, inner.check(top, object[key], append(keys, key), nil)...)
		}
	}
	return mistakes
}

func (r *rule) rulesFor(key string, isKnown bool) (rules []*rule) {
	if named := r.Properties[key]; named != nil {
		rules = append(rules, named)
	}
	for pattern, matched := range r.PatternProperties {
		if pattern.MatchString(key) {
			rules = append(rules, matched)
		}
	}
	switch {
	case rules != nil:
	case r.AdditionalProperties != nil:
		return []*rule{r.AdditionalProperties}
	case r.UnevaluatedProperties != nil && !isKnown:
		return []*rule{r.UnevaluatedProperties}
	}
	return rules
}

// complaint says what is wrong with a value itself, if anything.
func (r *rule) complaint(value any) string {
	text, isText := value.(string)
	number, isNumber := asNumber(value)
	object, isObject := value.(mapping)
	missing := slices.DeleteFunc(slices.Clone(r.Required), func(key string) bool { _, has := object[key]; return has })
	switch {
	case r.Enum != nil && !slices.Contains(r.Enum, text):
		return fmt.Sprintf("must be one of %v", r.Enum)
	case isText && r.Pattern != nil && !r.Pattern.MatchString(text):
		return "must match " + r.Pattern.String()
	case isNumber && r.Minimum != nil && number < *r.Minimum, isNumber && r.Maximum != nil && number > *r.Maximum:
		return "has a value that Compose does not allow"
	case isObject && len(missing) > 0:
		return "lacks " + strings.Join(missing, " and ")
	case r.UniqueItems && hasRepeats(value):
		return "has the same entry twice"
	}
	return ""
}

func hasRepeats(value any) bool {
	list, _ := value.([]any)
	distinct := map[string]bool{}
	for _, item := range list {
		distinct[fmt.Sprintf("%#v", item)] = true
	}
	return len(distinct) < len(list)
}

func asNumber(value any) (float64, bool) {
	switch value.(type) {
	case int, int64, uint64, float32, float64:
		number, _ := strconv.ParseFloat(fmt.Sprint(value), 64)
		return number, !math.IsNaN(number) && !math.IsInf(number, 0)
	}
	return 0, false
}

func hasType(value any, name string) bool {
	switch value.(type) {
	case nil:
		return name == "null"
	case bool:
		return name == "boolean"
	case string:
		return name == "string"
	case mapping:
		return name == "object"
	case []any:
		return name == "array"
	}
	number, ok := asNumber(value)
	return ok && (name == "number" || name == "integer" && number == math.Trunc(number))
}
