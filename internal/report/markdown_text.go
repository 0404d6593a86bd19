package report

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// markdownText returns s as one line of Markdown that shows Plain(s) and does nothing else, in a
// table cell, a heading or prose. Put a space or punctuation between two results.
//
// GitHub finds mentions, references, addresses, emoji and formulas after it has removed escapes,
// but not in code. So a word that could be one becomes a code span.
func markdownText(s string) string {
	patterns := markdownPatterns()
	s = strings.Trim(Plain(s), " ")
	var text strings.Builder
	done := 0
	for _, at := range activeWords(s) {
		word := s[at[0]:at[1]]
		code := word[:1] + strings.TrimRight(word[1:], ".:")
		text.WriteString(patterns.escaper.Replace(s[done:at[0]]) + "`" + code + "`")
		done = at[0] + len(code)
	}
	text.WriteString(patterns.escaper.Replace(s[done:]))
	if s == "" || !strings.ContainsAny(s[:1], "0123456789-+=:") {
		return text.String()
	}
	return patterns.blockStart.ReplaceAllString(text.String(), `${1}\${2}${3}`)
}

// activeWords returns the start and the end of each word that GitHub could act on.
func activeWords(s string) [][]int {
	// Most text has none, and this is far quicker than matching.
	if lower := strings.ToLower(s); !strings.ContainsAny(s, "@$#") && !strings.Contains(s, "://") &&
		!strings.Contains(lower, "www.") && !strings.Contains(lower, "gh-") && !hasTwoColonsInAWord(s) {
		return nil
	}
	patterns := markdownPatterns()
	return slices.DeleteFunc(patterns.word.FindAllStringIndex(s, -1), func(at []int) bool { return !patterns.active.MatchString(s[at[0]:at[1]]) })
}

func hasTwoColonsInAWord(s string) bool {
	for word := range strings.SplitSeq(s, " ") {
		if strings.IndexByte(word, ':') != strings.LastIndexByte(word, ':') {
			return true
		}
	}
	return false
}

type markdownSyntax struct {
	// word has no character that could end a code span or a cell.
	word, active, blockStart *regexp.Regexp
	escaper                  *strings.Replacer
}

var markdownPatterns = sync.OnceValue(func() markdownSyntax {
	// An escaped backtick would still lengthen the delimiter of a code span beside it.
	escapes := []string{"`", "&#96;"}
	for _, special := range `\*_[]<>|~&#` {
		escapes = append(escapes, string(special), `\`+string(special))
	}
	return markdownSyntax{
		word:       regexp.MustCompile(`[\w@#$:/.+~=?&%-]+`),
		active:     regexp.MustCompile(`(?i)[@$]|://|www\.|(?:#|gh-)\d|:[\w+-]+:`),
		blockStart: regexp.MustCompile(`^(?:(\d+)([.)])|([-+=:]))`),
		escaper:    strings.NewReplacer(escapes...),
	}
})
