package threatmodel

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a file.
const (
	maxBytes = 4 << 20
	// maxMarks bounds the line ends and punctuation, and so the values that the parser makes.
	maxMarks = 250_000
	maxDepth = 10
	maxKeys  = 64
	// maxExpansion bounds the bytes that aliases stand for.
	maxExpansion = 4 << 20
)

type position struct{ line, column int }

func (p position) fault(message, fix string) *Error {
	return &Error{Line: p.line, Column: p.column, Message: message, Fix: fix}
}

// source is a file as the parser should see it: UTF-8, with plain line ends and spaces for tabs.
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
	text := asYAML11(tidy(string(decoded)))

	tabs := map[position]bool{}
	marks, indenting, indentTab := 0, true, position{}
	for _, c := range text {
		if strings.ContainsRune("\n\t:,[]{}-?&*!#|<>%@`'\"", c) {
			if marks++; marks > maxMarks {
				return source{}, at.fault("the file has more than 250,000 line ends and punctuation marks", "name folders, wildcards and ranges in place of their members")
			}
		}
		switch {
		case c == '\n':
			at, indenting, indentTab = position{at.line + 1, 0}, true, position{}
		case c == '\t':
			tabs[at] = true
			if indenting && indentTab == (position{}) {
				indentTab = at
			}
		case c == utf8.RuneError || c == 0:
			return source{}, at.fault("this is not UTF-8 text", "save the file as UTF-8")
		case unicode.In(c, unicode.Cc, unicode.Zl, unicode.Zp):
			// The parser would take a separator of lines or paragraphs for a line's end, which no editor shows.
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
	// The parser refuses a tab in places where it does no harm, such as before a comment.
	return source{strings.NewReplacer("\t", " ", "?", questionMark).Replace(text), tabs}, nil
}

// tidy evens out line ends and spaces without moving anything. Text copied from a web page has
// no-break spaces between its values.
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

// questionMark stands for "?", at which the parser would end a value between brackets.
const questionMark = "\ufdd0"

// asYAML11 rewrites what the parser refuses of YAML 1.2: its directive, and some of JSON's escapes.
func asYAML11(text string) string {
	if strings.Contains(text, `\`) && json.Valid([]byte(text)) {
		text = regexp.MustCompile(`(?i)\\[\\/]|\\ud[89ab]..\\ud[c-f]..`).ReplaceAllStringFunc(text, func(escape string) (character string) {
			_ = json.Unmarshal([]byte(`"`+escape+`"`), &character) // The whole is valid.
			return strings.ReplaceAll(character, `\`, `\\`)
		})
	}
	return strings.TrimPrefix(strings.Replace("\n"+text, "\n%YAML 1.2", "\n%YAML 1.1", 1), "\n")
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
