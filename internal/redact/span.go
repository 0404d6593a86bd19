package redact

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// span is the place of a secret in a text, with a name for it.
type span struct {
	start, end int
	name       string
}

// merge sorts spans and joins those that overlap, so that no end of either is left showing.
func merge(spans []span) []span {
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.start < merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// replace rewrites the merged spans of a text.
func replace(text string, spans []span, with func(span) string) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, s := range spans {
		out.WriteString(text[done:s.start])
		out.WriteString(with(s))
		done = s.end
	}
	return out.String() + text[done:]
}

// occurrences yields each index of part in s.
func occurrences(s, part string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; {
			i := strings.Index(s[from:], part)
			if i < 0 || !yield(from+i) {
				return
			}
			from += i + len(part)
		}
	}
}

// skip returns the end of the run of matching bytes that starts at i.
func skip(s string, i int, matches func(byte) bool) int {
	for i < len(s) && matches(s[i]) {
		i++
	}
	return i
}

// skipBack returns the start of the run of matching bytes that ends at i.
func skipBack(s string, i int, matches func(byte) bool) int {
	for i > 0 && matches(s[i-1]) {
		i--
	}
	return i
}

func oneOf(set string) func(byte) bool {
	return func(c byte) bool { return strings.IndexByte(set, c) >= 0 }
}

func noneOf(set string) func(byte) bool {
	return func(c byte) bool { return strings.IndexByte(set, c) < 0 }
}

const spaces = " \t\r\n"

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isAlphanumeric(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }
func isVariableByte(c byte) bool { return isAlphanumeric(c) || c == '_' }
func isNameByte(c byte) bool     { return isVariableByte(c) || c == '-' || c == '.' }
