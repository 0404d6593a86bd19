package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Encode writes the record as indented JSON that is safe to print on a terminal.
func (r *Record) Encode(w io.Writer) error { return encode(w, "record", r, indentation) }

const indentation = "  "

func encode[T Record | Difference | Comparison](w io.Writer, name string, document *T, indent string) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return fmt.Errorf("encode the %s: %w", name, err)
	}
	if _, err := w.Write(escapeInvisible(buffer.Bytes())); err != nil {
		return fmt.Errorf("write the %s: %w", name, err)
	}
	return nil
}

// escapeInvisible escapes what JSON lets pass and a terminal obeys: DEL, C1 controls and format
// characters such as bidi overrides. All of them can only be inside strings.
func escapeInvisible(data []byte) []byte {
	if !slices.ContainsFunc(data, func(c byte) bool { return c >= unicode.MaxASCII }) {
		return data
	}
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r < unicode.MaxASCII || unicode.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}
