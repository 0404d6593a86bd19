package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

const (
	// A value shorter than shortest is found in too much ordinary text to be looked for.
	shortest = 4
	// A value shorter than distinctive counts only as a whole word.
	distinctive = 8
)

// values finds known secrets in one pass over a text, however many there are.
type values struct {
	names map[string]string
	// byStart lists the keys of names by their first bytes, and starts has the very first of each.
	byStart map[string][]string
	starts  [256]bool
	// folders are the names in the paths of the command and the environment.
	folders map[string]bool
}

func newValues() values {
	return values{names: map[string]string{}, byStart: map[string][]string{}, folders: map[string]bool{}}
}

// learn adds a secret in all the forms in which programs print it. The first name given stays.
func (v *values) learn(value, name string) {
	value = strings.TrimSpace(value)
	if len(value) < shortest || secret.IsSetting(value) {
		return
	}
	for _, form := range slices.Concat(escapedForms(value), jsonForms(value), base64Forms(value)) {
		v.add(form, name)
	}
	// A key of many lines is often shown in part, or with other line ends.
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= 2*distinctive && !strings.HasPrefix(line, "-----") {
			v.add(line, name)
		}
	}
	if scheme, credential, ok := strings.Cut(value, " "); ok && secret.IsAuthScheme(scheme) {
		v.learn(credential, name)
	}
}

func (v *values) add(form, name string) {
	if _, known := v.names[form]; known {
		return
	}
	v.names[form] = name
	v.byStart[form[:shortest]] = append(v.byStart[form[:shortest]], form)
	v.starts[form[0]] = true
}

func escapedForms(value string) []string {
	quoted := strconv.Quote(value)
	query := url.QueryEscape(value)
	percent := strings.ReplaceAll(query, "+", "%20")
	forms := []string{value, quoted[1 : len(quoted)-1], strings.ReplaceAll(value, "'", `'\''`)}
	for _, escaped := range []string{
		query, percent, strings.ReplaceAll(percent, "%2F", "/"), url.PathEscape(value), url.User(value).String(),
	} {
		lower := []byte(escaped)
		for i := range scan.Occurrences(escaped, "%") {
			copy(lower[i:], strings.ToLower(escaped[i:i+3]))
		}
		forms = append(forms, escaped, string(lower))
	}
	return forms
}

// jsonForms returns the value as in a JSON string. Writers differ in whether they also escape HTML's
// marks, the slash, and all that is not ASCII.
func jsonForms(value string) []string {
	var forms []string
	for _, escapesHTML := range []bool{false, true} {
		var quoted, ascii strings.Builder
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(escapesHTML)
		_ = encoder.Encode(value) // A string is always encoded.
		inner := quoted.String()[1 : quoted.Len()-len("\"\n")]
		for _, unit := range utf16.Encode([]rune(inner)) {
			if unit < unicode.MaxASCII {
				ascii.WriteRune(rune(unit))
			} else {
				fmt.Fprintf(&ascii, `\u%04x`, unit)
			}
		}
		for _, form := range []string{inner, ascii.String()} {
			forms = append(forms, form, strings.ReplaceAll(form, "/", `\/`))
		}
	}
	return forms
}

// base64Forms returns the value encoded alone, and the digits that it alone decides at each of the
// three alignments that it can have within a longer message.
func base64Forms(value string) []string {
	var forms []string
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(value)))
		for offset := range 3 {
			digits := encoding.EncodeToString(append(make([]byte, offset), value...))
			if own := digits[(8*offset+5)/6 : 8*(offset+len(value))/6]; len(own) >= distinctive {
				forms = append(forms, own)
			}
		}
	}
	return forms
}

func (v *values) find(text string) []scan.Span {
	var spans []scan.Span
	for i := 0; i+shortest <= len(text); i++ {
		if !v.starts[text[i]] {
			continue
		}
		for _, form := range v.byStart[text[i:i+shortest]] {
			end := i + len(form)
			isThere := strings.HasPrefix(text[i:], form) && (len(form) >= distinctive || isEdge(text, i) && isEdge(text, end))
			if isThere && !v.isFolderName(text, i, end) {
				spans = append(spans, scan.Span{Start: i, End: end, Name: v.names[form]})
			}
		}
	}
	return spans
}

// isEdge reports whether a word can start or end at i.
func isEdge(text string, i int) bool {
	return i == 0 || i == len(text) || !scan.IsAlphanumeric(text[i-1]) || !scan.IsAlphanumeric(text[i])
}
