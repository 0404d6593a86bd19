package report

import (
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// DiffMarkdown writes what changed between two records, in GitHub's Markdown.
func DiffMarkdown(w io.Writer, d *record.Difference, verbose bool) error {
	var m markup
	title, sentences := diffConclusion(d)
	m.block("# sandcheck diff")
	m.block("**" + title.text + "** " + markdownText(strings.Join(sentences, " ")))
	m.block("- Old: " + markdownText(summaryWords(d.Old)) + "\n- New: " + markdownText(summaryWords(d.New)))
	for _, fault := range d.NewFaults {
		m.block("**New fault:** " + markdownText(fault.Message))
	}
	for _, fault := range d.GoneFaults {
		m.block("A fault is gone: " + markdownText(fault.Message))
	}
	if len(d.Checks) > 0 {
		m.block("## Checks")
		m.head("Change", "Check", "Verdict", "Why")
	}
	for _, group := range changeGroups(d) {
		tag := directionTag(group[0].Direction).text
		if group[0].Direction == record.Worse {
			tag = "**" + tag + "**"
		}
		why := append([]string{markdownText(group[0].Why)}, labelledMarkup(changeDetails(group, verbose))...)
		m.row(tag, markdownText(changeTitle(group)), markdownText(transition(group[0])), strings.Join(why, ". "))
	}
	for _, part := range d.Parts {
		m.block("## Changed " + partTitle(part.Part))
		m.head("Fact", "Old", "New")
		listed, rest := leadingItems(part.Facts, verbose)
		for _, fact := range listed {
			before, after := factSides(fact, verbose)
			m.row(markdownText(fact.Fact), markdownText(before), markdownText(after))
		}
		if rest != "" {
			m.row(markdownText(rest), "", "")
		}
	}
	return writeWhole(w, m.String())
}

// labelledMarkup returns a piece of Markdown for each entry that has values.
func labelledMarkup(entries []entry) []string {
	var pieces []string
	for _, e := range entries {
		if len(e.values) > 0 {
			pieces = append(pieces, "*"+e.label+":* "+markdownText(strings.Join(e.values, "; ")))
		}
	}
	return pieces
}

// markup joins pieces of Markdown, whose text has been through markdownText. Its cells may have
// emphasis, which those of markdownGrid cannot.
type markup struct{ strings.Builder }

// block starts a paragraph, a heading or a list.
func (m *markup) block(text string) {
	if m.Len() > 0 {
		m.WriteString("\n")
	}
	m.WriteString(text + "\n")
}

func (m *markup) head(titles ...string) {
	m.block("| " + strings.Join(titles, " | ") + " |\n" + strings.Repeat("|---", len(titles)) + "|")
}

func (m *markup) row(cells ...string) { m.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
