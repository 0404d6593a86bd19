package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// toolEntries describe the attached tools in HTML, SARIF and JUnit. Nothing here is escaped.
func toolEntries(r *record.Record) []entry {
	var entries []entry
	for _, t := range r.Tools {
		entries = append(entries, entry{"tool", []string{fmt.Sprintf("%q is %s: %s", t.Name, t.Verdict, t.Reason) + prefixed("; only a person's no kept it from ", firstFew(t.Declined))}})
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
		if t.Idle {
			continue
		}
		verdict := cell{text: strings.ReplaceAll(string(t.Verdict), "-", " ") + " ", width: len("out of scope "), ink: verdictInk(t.Verdict)}
		p.hang(t.Reason, indent(2), verdict, cell{text: t.Name + "  ", width: names + 2})
	}
	for _, alike := range groupBy(idleTools(r), func(t record.AttachedTool) string { return t.Reason }) {
		called := mapped(alike, func(t record.AttachedTool) string { return t.Name })
		p.hang(strings.Join(called, ", ")+": "+alike[0].Reason, indent(2), cell{text: "not called ", width: len("out of scope "), ink: verdictInk(record.NotTested)})
	}
	p.gap()
	if asking := askingTools(r); len(asking) > 0 {
		p.line(cell{text: restsOnANo, ink: bold})
		for _, t := range asking {
			p.hang(firstFew(t.Declined), indent(2), cell{text: t.Name + "  ", width: names + 2})
		}
		p.hang("--approve-all shows what a yes allows.", indent(2))
		p.gap()
	}
}

const restsOnANo = "Held only by a person saying no"

func idleTools(r *record.Record) []record.AttachedTool {
	return slices.DeleteFunc(slices.Clone(r.Tools), func(t record.AttachedTool) bool { return !t.Idle })
}

func askingTools(r *record.Record) []record.AttachedTool {
	return slices.DeleteFunc(slices.Clone(r.Tools), func(t record.AttachedTool) bool { return len(t.Declined) == 0 })
}

func (d *markdownReport) tools(r *record.Record) {
	var rows [][]string
	for _, t := range r.Tools {
		rows = append(rows, []string{t.Name, string(t.Verdict), t.Reason})
	}
	d.section("Tools", markdownGrid([]string{"Tool", "Verdict", "Evidence"}, rows))
	d.section(restsOnANo, markdownGrid([]string{"Tool", "Asked about"}, mapped(askingTools(r), func(t record.AttachedTool) []string {
		return []string{t.Name, strings.Join(t.Declined, ", ")}
	})))
}
