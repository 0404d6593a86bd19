package compose

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// validate reports the first mistake against the schema. It quotes no value, and keys only of a file
// that the user named.
func (d *document) validate() error {
	top, err := specification()
	if err != nil {
		return fmt.Errorf("read the Compose schema: %w", err)
	}
	mistakes := top.check(top, d.tree, nil, nil)
	if mistakes == nil {
		return nil
	}
	// Of the forms that a value may take, the one that got furthest is the one that was meant.
	worst := slices.MinFunc(mistakes, func(a, b mistake) int {
		return cmp.Or(b.weight()-a.weight(), d.place(a.address()).Line-d.place(b.address()).Line)
	})
	subject := "this key"
	if d.named && len(worst.keys) > 0 {
		subject = fmt.Sprintf("%q", strings.Join(worst.keys, "."))
	}
	return d.source.Errorf(d.place(worst.address()).Line, "%s %s", subject, worst.inWords(mistakes))
}

func (m mistake) inWords(all []mistake) string {
	if m.isUnknown {
		return "is not one that Compose has here" + suggestion(m.keys[len(m.keys)-1])
	} else if m.wantedType == nil {
		return m.complaint
	}
	words := map[string]string{"object": "a mapping", "array": "a list", "string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number", "null": "empty"}
	wanted := map[string]bool{}
	for _, other := range all {
		if slices.Equal(other.keys, m.keys) {
			for _, name := range other.wantedType {
				wanted[words[name]] = true
			}
		}
	}
	return "must be " + strings.Join(slices.Sorted(maps.Keys(wanted)), " or ")
}

func (m mistake) address() address { return address(strings.Join(m.keys, "/")) }

func (m mistake) weight() int {
	if m.wantedType != nil {
		return 2 * len(m.keys)
	}
	return 2*len(m.keys) + 1
}

func suggestion(key string) string {
	const longestKey = 40
	best, least := "", min(3, len(key)/2)
	for _, match := range regexp.MustCompile(`"([a-z_0-9]+)": *\{`).FindAllStringSubmatch(specificationJSON, -1) {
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
