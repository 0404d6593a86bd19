package report

import (
	"io"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// ComparisonText writes a comparison for a terminal. Deployments that do not fit the width go into
// a further table below.
func ComparisonText(w io.Writer, c *record.Comparison, evidence Evidence, s Style) error {
	s.Verbose = evidence == AllEvidence
	p := &page{style: s}
	names, areas := deploymentLabels(c), comparedAreas(c)
	p.hang("under "+comparedModel(c), cell{"Side by side,", len("Side by side, "), bold})
	if evidence != NoEvidence {
		p.deployments(c, names)
	}
	p.verdictTables(c, names, areas)
	p.hang(legendWords(areas))
	for i, d := range c.Deployments {
		for _, fault := range d.Faults {
			fault.Message = names[i] + ": " + fault.Message
			if !s.Verbose {
				fault.Hint = "" // often the same for each
			}
			p.fault(fault)
		}
		for _, gate := range unmetGates(d.Gates) {
			p.gap()
			p.hang(names[i]+": "+gate, cell{"GATE", margin, red})
		}
	}
	for _, area := range areas {
		for _, check := range area.checks {
			if evidence.covers(check) {
				p.comparedEvidence(check, names, evidence)
			}
		}
	}
	p.gap()
	if evidence == NotableEvidence {
		p.hang(comparisonLimit(c) + " With -v, every check comes with its proof, its fix and its attempts.")
	} else {
		p.hang(comparisonLimit(c))
	}
	return p.writeTo(w)
}

func (p *page) deployments(c *record.Comparison, names []string) {
	width := 0
	for _, name := range names {
		width = max(width, columnsOf(name)+2)
	}
	for i, d := range c.Deployments {
		if !p.style.Verbose {
			p.hang(outcomeWords(d.Summary)+", "+deploymentLine(d), indent(2), cell{names[i], width, bold})
			continue
		}
		p.gap()
		p.line(cell{names[i], width, bold}, cell{text: outcomeWords(d.Summary), ink: outcomeInk(d.Outcome)})
		p.entries(deploymentFacts(d, names[i]), len("layers not tested  "))
	}
}

// verdictColumn is a column of the table, from its heads down.
type verdictColumn struct {
	heads, verdicts []cell
}

func (v verdictColumn) width() int {
	width := 0
	for _, c := range slices.Concat(v.heads, v.verdicts) {
		width = max(width, c.columns())
	}
	return width + 2
}

func (p *page) verdictTables(c *record.Comparison, names []string, areas []comparedArea) {
	first := verdictColumn{heads: []cell{{}, {text: "outcome", ink: faint}, {}}}
	columns := make([]verdictColumn, len(names))
	for _, area := range areas {
		first.heads[0].width = max(first.heads[0].width, columnsOf(Plain(string(area.area))))
		for _, check := range area.checks {
			first.verdicts = append(first.verdicts, cell{text: check.Check})
			for i, result := range check.Results {
				m := markOf(result)
				columns[i].verdicts = append(columns[i].verdicts, cell{text: m.word, ink: verdictInk(m.verdict)})
			}
		}
	}
	room, needed := p.style.columns()+2-first.width(), 0
	for i, d := range c.Deployments {
		columns[i].heads = []cell{{text: names[i], ink: bold}, {text: string(d.Outcome), ink: outcomeInk(d.Outcome)}, {}}
		if d.Partial {
			columns[i].heads[2] = cell{text: "(partial)", ink: magenta}
		}
		needed += columns[i].width()
	}
	table, used := []verdictColumn{first}, 0
	for _, column := range columns {
		// This one word would make its column the widest.
		if needed > room && column.heads[1].text == string(record.Inconclusive) {
			column.heads[1].text = "inconcl."
		}
		if used += column.width(); used > room && len(table) > 1 {
			p.verdictTable(table, areas)
			table, used = table[:1], column.width()
		}
		table = append(table, column)
	}
	p.verdictTable(table, areas)
}

func (p *page) verdictTable(columns []verdictColumn, areas []comparedArea) {
	widths, total := make([]int, len(columns)), -2
	for i, column := range columns {
		widths[i] = column.width()
		total += widths[i]
	}
	row := func(pick func(verdictColumn) cell) {
		cells, empty := make([]cell, len(columns)), true
		for i, column := range columns {
			cells[i] = pick(column)
			cells[i].width, empty = widths[i], empty && cells[i].text == ""
		}
		if !empty {
			p.line(cells...)
		}
	}
	p.gap()
	for i := range columns[0].heads {
		row(func(column verdictColumn) cell { return column.heads[i] })
	}
	at := 0
	for _, area := range areas {
		title, rest := cell{text: string(area.area) + " ", ink: bold}, cell{ink: faint}
		if len(area.checks) == 0 {
			rest.text = "(" + emptyArea + ") "
		}
		rest.text += strings.Repeat("-", max(0, total-title.columns()-len(rest.text)))
		p.line(title, rest)
		for range area.checks {
			row(func(column verdictColumn) cell { return column.verdicts[at] })
			at++
		}
	}
	p.gap()
}

func (p *page) comparedEvidence(check record.ComparedCheck, names []string, evidence Evidence) {
	p.gap()
	p.hang(check.Claim, cell{check.Check, columnsOf(Plain(check.Check)) + 2, bold})
	for _, shared := range sharedResults(check, evidence) {
		p.hang(shared.who(names)+prefixed(": ", shared.result.Reason), cell{shared.mark.word, margin, verdictInk(shared.mark.verdict)})
		if evidence == AllEvidence {
			p.fields(particulars(shared.result))
			p.attempts(shared.result)
		}
	}
}
