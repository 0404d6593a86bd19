package report

import (
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// DiffMarkdown writes what changed between two records, in GitHub's Markdown.
func DiffMarkdown(w io.Writer, d *record.Difference, verbose bool) error {
	var md markdownReport
	title, sentences := diffConclusion(d)
	md.block("# sandcheck diff")
	md.block("**" + title.text + "** " + markdownText(strings.Join(sentences, " ")))
	md.block("- Old: " + markdownText(summaryWords(d.Old)) + "\n- New: " + markdownText(summaryWords(d.New)))
	for _, fault := range d.NewFaults {
		md.block("**New fault:** " + markdownText(fault.Message))
	}
	for _, fault := range d.GoneFaults {
		md.block("A fault is gone: " + markdownText(fault.Message))
	}
	if len(d.Checks) > 0 {
		md.block("## Checks")
		md.head("Change", "Check", "Verdict", "Why")
	}
	for _, group := range changeGroups(d) {
		tag := directionTag(group[0].Direction).text
		if group[0].Direction == record.Worse {
			tag = "**" + tag + "**"
		}
		why := append([]string{markdownText(group[0].Why)}, labelledMarkup(changeDetails(group, verbose))...)
		md.row(tag, markdownText(changeTitle(group)), markdownText(transition(group[0])), strings.Join(why, ". "))
	}
	for _, part := range d.Parts {
		md.block("## Changed " + partTitle(part.Part))
		md.head("Fact", "Old", "New")
		listed, rest := leadingItems(part.Facts, verbose)
		for _, fact := range listed {
			before, after := factSides(fact, verbose)
			md.row(markdownText(fact.Fact), markdownText(before), markdownText(after))
		}
		if rest != "" {
			md.row(markdownText(rest), "", "")
		}
	}
	return writeWhole(w, md.String())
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
