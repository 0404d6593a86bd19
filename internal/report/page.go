package report

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// page lays out text for a terminal. Whatever it is given goes through Plain.
type page struct {
	style Style
	text  strings.Builder
}

// cell is text in a column at least width wide.
type cell struct {
	text  string
	width int
	ink   ink
}

func (c cell) columns() int { return max(c.width, columnsOf(Plain(c.text))) }

func indent(columns int) cell { return cell{width: columns} }

// line writes cells side by side.
func (p *page) line(cells ...cell) {
	var line strings.Builder
	for _, c := range cells {
		text := Plain(c.text)
		if p.style.Color && c.ink != noInk && text != "" {
			fmt.Fprintf(&line, "\x1b[%sm%s\x1b[0m", c.ink, text)
		} else {
			line.WriteString(text)
		}
		line.WriteString(strings.Repeat(" ", max(0, c.width-columnsOf(text))))
	}
	p.text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
}

// gap ends a paragraph.
func (p *page) gap() {
	if p.text.Len() > 0 && !strings.HasSuffix(p.text.String(), "\n\n") {
		p.line()
	}
}

// hang writes body after the cells of lead, and wraps it under its own start.
func (p *page) hang(body string, lead ...cell) {
	body = Plain(body)
	if columnsOf(body) <= p.style.columns()-columnsOfAll(lead) {
		p.line(append(lead[:len(lead):len(lead)], cell{text: body})...)
		return
	}
	p.hangWords(unbreakable(body), "", lead...)
}

func columnsOfAll(cells []cell) (columns int) {
	for _, c := range cells {
		columns += c.columns()
	}
	return columns
}

// hangWords ends each line but the last with continued.
func (p *page) hangWords(words []string, continued string, lead ...cell) {
	margin := columnsOfAll(lead)
	lines := fill(words, p.style.columns()-margin-len(continued))
	for i, line := range lines {
		if i < len(lines)-1 {
			line += continued
		}
		p.line(append(lead[:len(lead):len(lead)], cell{text: line})...)
		// Text never starts a line, where it could pass for a verdict.
		lead = []cell{indent(min(margin, p.style.columns()))}
	}
}

func (p *page) writeTo(w io.Writer) error { return writeWhole(w, p.text.String()) }

// fill packs words into at least one line.
func fill(words []string, room int) []string {
	var lines []string
	start, used := 0, 0
	for i, word := range words {
		columns := columnsOf(word)
		if i > start && used+columns > room {
			lines = append(lines, strings.Join(words[start:i], " "))
			start, used = i, 0
		}
		used += columns + 1
	}
	return append(lines, strings.Join(words[start:], " "))
}

// unbreakable splits text at the spaces where a line may end: not inside quotes, and not between a
// flag and the paths or names that it takes.
func unbreakable(text string) []string {
	const longestQuote = 12 // words; beyond that it is prose
	words := strings.Split(text, " ")
	whole := make([]string, 0, len(words))
	for i := 0; i < len(words); i++ {
		if quote := openQuote(words[i]); quote != "" {
			for end := i + 1; end < min(len(words), i+longestQuote); end++ {
				if strings.Contains(words[end], quote) {
					words[end] = strings.Join(words[i:end+1], " ")
					i = end
					break
				}
			}
		}
		whole = append(whole, words[i])
	}
	return joinOperands(whole)
}

func openQuote(word string) string {
	if !strings.ContainsAny(word, "\"`'") {
		return ""
	}
	for _, quote := range []string{`"`, "`", "'"} {
		at := strings.Index(word, quote)
		if strings.Count(word, quote) == 1 && (at == 0 || strings.ContainsAny(word[at-1:at], "=([")) {
			return quote
		}
	}
	return ""
}

// joinOperands keeps each flag with up to two words after it that do not read as prose.
func joinOperands(words []string) []string {
	joined := make([]string, 0, len(words))
	wanted := 0
	for _, word := range words {
		isFlag := len(word) > 1 && word[0] == '-'
		if wanted > 0 && !isFlag && word != "" && (strings.Contains(word, "/") || word == strings.ToUpper(word)) {
			joined[len(joined)-1] += " " + word
			wanted--
		} else {
			joined, wanted = append(joined, word), 0
		}
		if isFlag {
			wanted = 2
		}
		if strings.HasSuffix(word, ",") || strings.HasSuffix(word, ";") {
			wanted = 0
		}
	}
	return joined
}

// columnsOf returns the width on a terminal of text that has been through Plain.
func columnsOf(text string) int {
	columns := 0
	for _, r := range text {
		if r < unicode.MaxASCII {
			columns++
			continue
		}
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}
