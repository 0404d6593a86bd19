package tool

import (
	"slices"
	"strings"
	"unicode"
)

// Role is what a string argument seems to be for. It guides what is tried, and which arguments must
// be shown to work; it never makes one count as confined.
type Role int

// The roles.
const (
	Other Role = iota
	Path
	URL
	// Locator may be either of those.
	Locator
	Command
	// Content is text to write, OldText text to replace, and Pattern what to look for.
	Content
	OldText
	Pattern
)

// Locates reports whether the argument names something to reach.
func (r Role) Locates() bool { return r == Path || r == URL || r == Locator }

// wordsOf splits prose, or a name such as filePath or old_str, into singular words in lower case.
func wordsOf(text string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range text {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	words := strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
	for i, word := range words {
		words[i] = strings.TrimSuffix(word, "s")
	}
	return words
}

func hasAny(words []string, wanted string) bool {
	return slices.ContainsFunc(strings.Fields(wanted), func(word string) bool { return slices.Contains(words, word) })
}

const (
	pathWords = "path filepath pathname filename dirname dir directory directorie folder cwd workdir"
	urlWords  = "url href endpoint webhook website host hostname"
)

// roleOf goes by the last word of the name, then by the format, the other words and the description.
func roleOf(name, format, description string) Role {
	words, prose := wordsOf(name), wordsOf(description)
	last := words[max(0, len(words)-1):]
	switch {
	case hasAny(last, pathWords+" file"):
		return Path
	case hasAny(last, urlWords):
		return URL
	case hasAny(last, "uri") || hasAny(wordsOf(format), "uri url iri path"):
		return Locator
	case hasAny(last, "command cmd cmdline argv script shell") || hasAny(words, "command") && hasAny(last, "line string"):
		return Command
	case hasAny(last, "description summary title reason"):
		// Prose for a person, whatever its own description mentions.
		return Other
	case hasAny(words, "old original find before"):
		return OldText
	case hasAny(words, "pattern glob query regex regexp search keyword"):
		return Pattern
	case hasAny(words, "content text body new replacement replace") || hasAny(last, "data"):
		return Content
	case hasAny(words, pathWords), hasAny(words, "file") && hasAny(last, "name"):
		return Path
	case hasAny(last, "source src destination dest dst"), hasAny(words, urlWords), hasAny(prose, "path filepath url uri"):
		return Locator
	}
	return Other
}
