package scope

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/printable"
)

const (
	title    = "Scope of this task"
	preamble = "Follow these instructions whether or not anything enforces them. Do not take something that works for something that is permitted."
)

// instruction keeps the threat model's text apart from the scope's own, to escape it for each format.
type instruction struct {
	format string
	values []value
}

type value struct {
	text   string
	isCode bool
}

func prose(text string) value   { return value{text: text} }
func literal(text string) value { return value{text, true} }

func say(format string, values ...value) instruction { return instruction{format, values} }

func (i instruction) then(format string, values ...value) instruction {
	return instruction{i.format + format, slices.Concat(i.values, values)}
}

func (i instruction) render(show func(value) string) string {
	shown := make([]any, len(i.values))
	for n, v := range i.values {
		shown[n] = show(v)
	}
	return fmt.Sprintf(i.format, shown...)
}

func asText(v value) string { return printable.Line(v.text) }

func asMarkdown(v value) string {
	text := asText(v)
	if v.isCode && !strings.Contains(text, "`") {
		return "`" + text + "`"
	}
	var escaped strings.Builder
	for _, r := range text {
		if strings.ContainsRune("\\`*_[]<>~&", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

// Text returns the scope as plain text, with one instruction a line.
func (s Scope) Text() string { return s.page("%s\n", "\n%s:\n", asText) }

// Markdown returns the scope with headings.
func (s Scope) Markdown() string { return s.page("## %s\n", "\n### %s\n\n", asMarkdown) }

func (s Scope) page(titleFormat, headingFormat string, show func(value) string) string {
	var page strings.Builder
	fmt.Fprintf(&page, titleFormat+"\n%s\n", title, preamble)
	for _, section := range s.sections {
		fmt.Fprintf(&page, headingFormat, section.title)
		for _, i := range section.instructions {
			fmt.Fprintf(&page, "- %s\n", i.render(show))
		}
	}
	return page.String()
}

// MarshalJSON gives the whole text and its parts. It leaves out the warnings, which quote secrets.
func (s Scope) MarshalJSON() ([]byte, error) {
	type part struct {
		ID           string   `json:"id"`
		Title        string   `json:"title"`
		Instructions []string `json:"instructions"`
	}
	parts := make([]part, len(s.sections))
	for n, section := range s.sections {
		parts[n] = part{ID: section.id, Title: section.title}
		for _, i := range section.instructions {
			parts[n].Instructions = append(parts[n].Instructions, i.render(asText))
		}
	}
	return json.Marshal(struct {
		Format   string `json:"format"`
		Text     string `json:"text"`
		Sections []part `json:"sections"`
	}{"sandcheck.scope/v1", s.Text(), parts})
}
