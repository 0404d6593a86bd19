// Package printable makes untrusted text safe to show.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s as one line that a terminal only displays. Control characters, format characters
// such as bidi overrides, and invalid UTF-8 are written as Go escapes.
func Line(s string) string {
	if isPlainASCII(s) {
		return s
	}
	var plain strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&plain, `\x%02x`, s[0])
		case unicode.IsGraphic(r):
			plain.WriteRune(r)
		default:
			plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		s = s[size:]
	}
	return plain.String()
}

func isPlainASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

// Shorten cuts text to limit bytes, between characters, and marks the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
