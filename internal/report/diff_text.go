package report

import (
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// DiffText writes what changed between two records, for a terminal.
func DiffText(w io.Writer, d *record.Difference, s Style) error {
	p := &page{style: s}
	p.line(cell{text: "sandcheck diff", ink: bold})
	p.entries([]entry{{"old", []string{summaryWords(d.Old)}}, {"new", []string{summaryWords(d.New)}}}, len("old  "))
	for _, fault := range d.NewFaults {
		fault.Message = "new: " + fault.Message
		p.fault(fault)
	}
	for _, group := range changeGroups(d) {
		p.gap()
		p.headline(directionTag(group[0].Direction), changeTitle(group), transition(group[0])+": "+group[0].Why)
		p.fields(changeDetails(group, s.Verbose))
	}
	for _, fault := range d.GoneFaults {
		p.gap()
		p.hang("a fault is gone: "+fault.Message, directionTag(record.Better))
	}
	for _, part := range d.Parts {
		p.changedPart(part)
	}
	title, sentences := diffConclusion(d)
	title.width = len(title.text) + 2
	p.gap()
	p.hang(strings.Join(sentences, " "), title)
	return p.writeTo(w)
}

func (p *page) fields(entries []entry) {
	for _, e := range entries {
		for _, value := range e.values {
			p.field(e.label, value)
			e.label = ""
		}
	}
}

func (p *page) changedPart(part record.PartChange) {
	p.gap()
	p.line(cell{text: "Changed " + partTitle(part.Part), ink: bold})
	listed, rest := leadingItems(part.Facts, p.style.Verbose)
	for _, fact := range listed {
		before, after := factSides(fact, p.style.Verbose)
		if before != "" {
			p.hang(fact.Fact+": "+before, indent(2), cell{"-", 2, cyan})
		}
		if after != "" {
			p.hang(fact.Fact+": "+after, indent(2), cell{"+", 2, cyan})
		}
	}
	if rest != "" {
		p.hang(rest, indent(2))
	}
}
