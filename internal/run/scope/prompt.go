package scope

import (
	"encoding/json"
	"regexp"
	"strings"
	"sync"
)

// word is a run of characters between spaces, with the line of the file that it is on.
type word struct {
	text string
	line int
}

func joined(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}

func lines(text string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
}

// wordsOf returns the words of a text as they are written.
func wordsOf(text string) (words []word) {
	for i, line := range lines(text) {
		for field := range strings.FieldsSeq(line) {
			words = append(words, word{field, i + 1})
		}
	}
	return words
}

type promptSyntax struct{ quoting, stringValue, marker, opening, ending *regexp.Regexp }

var syntax = sync.OnceValue(func() promptSyntax {
	return promptSyntax{
		// An escape, or what parts two strings of JSON, two cells of a table or two blocks of HTML.
		quoting:     regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|\\.|\\$|"\s*[:,]\s*["{\[]+|"\s*[}\]]|",\s*$|\||</?(?:br|p|li)\s*/?>`),
		stringValue: regexp.MustCompile(`[:=]\s*".*\\n[^a-z]`),
		marker:      regexp.MustCompile(`^\s*(?:[-*+•]|\d+[.)]|#+)\s+`),
		opening:     regexp.MustCompile(`^\s*(?:[\w-]+:(?:\s|$)|[<{]|(?:You|Your|The|This|There|Do|No|Nothing|Never|If|All|Network)\b)`),
		ending:      regexp.MustCompile(`[.!?;]["'’”)*_\x60]*$`),
	}
})

// unquoted undoes the escapes in one line of a file. Doing so in place, with no parser, keeps each
// word's line, and serves JSON, JSON Lines, YAML, templates and source code alike.
func unquoted(line string) string {
	return syntax().quoting.ReplaceAllStringFunc(line, func(found string) string {
		if found[0] != '\\' {
			return "\n\n"
		}
		var decoded string
		if json.Unmarshal([]byte(`"`+found+`"`), &decoded) != nil {
			return found[1:]
		}
		return decoded
	})
}

// sentencesOf splits a prompt into sentences, which may run over several lines.
func sentencesOf(prompt string) (sentences [][]word) {
	var current []word
	end := func() {
		if len(current) > 0 {
			sentences, current = append(sentences, current), nil
		}
	}
	for i, written := range lines(prompt) {
		for _, line := range lines(unquoted(written)) {
			line = strings.TrimLeft(line, "> \t")
			marker := syntax().marker.FindString(line)
			if line == "" || marker != "" || syntax().opening.MatchString(line) {
				end()
			}
			for field := range strings.FieldsSeq(line[len(marker):]) {
				current = append(current, word{field, i + 1})
				if field != "e.g." && field != "i.e." && syntax().ending.MatchString(field) {
					end()
				}
			}
			if strings.Contains(marker, "#") {
				end()
			}
		}
	}
	end()
	return sentences
}
