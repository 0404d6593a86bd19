package report

import (
	"regexp"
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
	for _, at := range patterns.word.FindAllStringIndex(s, -1) {
		if word := s[at[0]:at[1]]; patterns.active.MatchString(word) {
			code := word[:1] + strings.TrimRight(word[1:], ".:")
			text.WriteString(patterns.escaper.Replace(s[done:at[0]]) + "`" + code + "`")
			done = at[0] + len(code)
		}
	}
	text.WriteString(patterns.escaper.Replace(s[done:]))
	return patterns.blockStart.ReplaceAllString(text.String(), `${1}\${2}${3}`)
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
