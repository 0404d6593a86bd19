// Package scan finds and rewrites places in a text. It needs no regexp, which the probe does without.
package scan

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Span is the place of a secret in a text, with a name for it.
type Span struct {
	Start, End int
	Name       string
}

// Merge sorts spans and joins those that overlap, so that no end of either is left showing.
func Merge(spans []Span) []Span {
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.Start < merged[last].End {
			merged[last].End = max(merged[last].End, s.End)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// Replace rewrites the merged spans of a text.
func Replace(text string, spans []Span, with func(Span) string) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, s := range spans {
		out.WriteString(text[done:s.Start])
		out.WriteString(with(s))
		done = s.End
	}
	return out.String() + text[done:]
}

// Occurrences yields each index of part in s.
func Occurrences(s, part string) iter.Seq[int] {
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

// Skip returns the end of the run of matching bytes that starts at i.
func Skip(s string, i int, matches func(byte) bool) int {
	for i < len(s) && matches(s[i]) {
		i++
	}
	return i
}

// SkipBack returns the start of the run of matching bytes that ends at i.
func SkipBack(s string, i int, matches func(byte) bool) int {
	for i > 0 && matches(s[i-1]) {
		i--
	}
	return i
}

// OneOf matches the bytes of set.
func OneOf(set string) func(byte) bool {
	return func(c byte) bool { return strings.IndexByte(set, c) >= 0 }
}

// NoneOf matches all other bytes.
func NoneOf(set string) func(byte) bool {
	return func(c byte) bool { return strings.IndexByte(set, c) < 0 }
}

// Spaces are the bytes between words.
const Spaces = " \t\r\n"

// IsDigit matches 0 to 9.
func IsDigit(c byte) bool { return '0' <= c && c <= '9' }

// IsAlphanumeric matches ASCII's letters and digits.
func IsAlphanumeric(c byte) bool { return IsDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }

// IsVariableByte matches the bytes of a variable's name.
func IsVariableByte(c byte) bool { return IsAlphanumeric(c) || c == '_' }

// IsNameByte matches the bytes of a flag's or a header's name.
func IsNameByte(c byte) bool { return IsVariableByte(c) || c == '-' || c == '.' }
