package report

import (
	"fmt"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// toolEntries describe the attached tools in HTML, SARIF and JUnit. Nothing here is escaped.
func toolEntries(r *record.Record) []entry {
	var entries []entry
	for _, t := range r.Tools {
		entries = append(entries, entry{"tool", []string{fmt.Sprintf("%q is %s: %s", t.Name, t.Verdict, t.Reason)}})
	}
	return entries
}

// tools writes a line for each attached tool, in the report and in the checklist.
func (p *page) tools(r *record.Record) {
	if len(r.Tools) == 0 {
		return
	}
	const widestName = 28
	names := 0
	for _, t := range r.Tools {
		names = max(names, min(columnsOf(Plain(t.Name)), widestName))
	}
	p.gap()
	p.line(cell{text: "Tools", ink: bold})
	for _, t := range r.Tools {
		verdict := cell{text: strings.ReplaceAll(string(t.Verdict), "-", " ") + " ", width: len("out of scope "), ink: verdictInk(t.Verdict)}
		p.hang(t.Reason, indent(2), verdict, cell{text: t.Name + "  ", width: names + 2})
	}
	p.gap()
}

func (d *markdownReport) tools(r *record.Record) {
	var rows [][]string
	for _, t := range r.Tools {
		rows = append(rows, []string{t.Name, string(t.Verdict), t.Reason})
	}
	d.section("Tools", markdownGrid([]string{"Tool", "Verdict", "Evidence"}, rows))
}
