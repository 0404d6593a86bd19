package threatmodel

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a file. The YAML parser takes quadratic time or memory over nesting, long keys, the
// keys of one mapping and empty values, so those are bounded before it runs.
const (
	maxBytes = 4 << 20
	// maxMarks bounds the line ends and punctuation, and so the tokens that the lexer makes.
	maxMarks     = 250_000
	maxDepth     = 10
	maxKeys      = 64
	maxKeyLength = 64
	maxEmpty     = 5_000
	// maxRun bounds a run of "<", which the lexer counts again at each member.
	maxRun = 200
	// maxExpansion bounds the bytes that aliases stand for.
	maxExpansion = 4 << 20
)

type position struct{ line, column int }

func (p position) fault(message, fix string) *Error {
	return &Error{Line: p.line, Column: p.column, Message: message, Fix: fix}
}

// source is a file as the lexer should see it: UTF-8, with plain line ends and spaces for tabs.
type source struct {
	text string
	tabs map[position]bool
}

func readSource(data []byte) (source, *Error) {
	at := position{1, 1}
	if len(data) > maxBytes {
		return source{}, at.fault("the file is larger than 4 MiB", "check that this is the threat model")
	}
	decoded, _, err := transform.Bytes(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), data)
	if err != nil {
		return source{}, at.fault(err.Error(), "save the file as UTF-8")
	}
	text := tidy(string(decoded))

	tabs := map[position]bool{}
	marks, run, indenting, indentTab := 0, 0, true, position{}
	for _, c := range text {
		if strings.ContainsRune("\n\t:,[]{}-?&*!#|<>%@`'\"", c) {
			if marks++; marks > maxMarks {
				return source{}, at.fault("the file has more than 250,000 line ends and punctuation marks", "name folders, wildcards and ranges in place of their members")
			}
		}
		if run++; c != '<' {
			run = 0
		}
		switch {
		case run > maxRun:
			return source{}, at.fault(fmt.Sprintf(`the file has more than %d "<" in a row`, maxRun), "remove them")
		case c == '\n':
			at, indenting, indentTab = position{at.line + 1, 0}, true, position{}
		case c == '\t':
			tabs[at] = true
			if indenting && indentTab == (position{}) {
				indentTab = at
			}
		case c == utf8.RuneError || c == 0:
			return source{}, at.fault("this is not UTF-8 text", "save the file as UTF-8")
		case unicode.IsControl(c):
			return source{}, at.fault(fmt.Sprintf("the file has the control character %U", c), "remove it")
		case c == ' ' || !indenting:
		case indentTab != (position{}) && c != '#':
			return source{}, indentTab.fault("a tab cannot indent YAML", "indent with spaces")
		case !unicode.IsPrint(c):
			return source{}, at.fault(fmt.Sprintf("the line is indented with the invisible character %U", c), "indent with plain spaces")
		default:
			indenting = false
		}
		at.column++
	}
	// The lexer drops tabs from values and from its count of columns.
	return source{strings.ReplaceAll(text, "\t", " "), tabs}, nil
}

// tidy evens out line ends and spaces without moving anything. Text copied from a web page has
// no-break spaces between its values, and spaces at the end of a line upset the lexer's columns.
func tidy(text string) string {
	const noBreakSpace = '\u00a0'
	previous := '\n'
	text = strings.Map(func(c rune) rune {
		if c == noBreakSpace && strings.ContainsRune("\n :-,", previous) {
			c = ' '
		}
		previous = c
		return c
	}, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	var trimmed strings.Builder
	for line := range strings.Lines(text) {
		trimmed.WriteString(strings.TrimRight(line, " \t\n"))
		trimmed.WriteByte('\n')
	}
	return trimmed.String()
}

// line returns one line, or nothing if there is no such line.
func (s source) line(number int) string {
	for line := range strings.Lines(s.text) {
		if number--; number == 0 {
			return line
		}
	}
	return ""
}
