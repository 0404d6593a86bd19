package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// column is one record in a table.
type column struct {
	name, outcome cell
	verdicts      map[string]cell
	width         int
}

// Table writes the verdicts of several records side by side, in the order given. Records that do
// not fit the width go into a further table below.
func Table(w io.Writer, records []*record.Record, s Style) error {
	p := &page{style: s}
	checks := checksInScope(records)
	first := len("outcome")
	for _, check := range checks {
		first = max(first, columnsOf(Plain(check)))
	}
	first += 2
	var columns []column
	used := first
	for i, r := range records {
		c := columnFor(r, i)
		if len(columns) > 0 && used+c.width-2 > s.columns() {
			p.table(checks, first, columns)
			columns, used = nil, first
		}
		columns, used = append(columns, c), used+c.width
	}
	if len(columns) > 0 {
		p.table(checks, first, columns)
		p.hang("BREACHED: a witness outside has proof. EXPOSED: a control is weaker than required. " +
			"held: nothing got through, in this configuration. ? not-tested: unknown, which is never held. " +
			"n/a: no such thing here. -: left out.")
	}
	return p.writeTo(w)
}

// checksInScope returns the checks that any record has in scope, by area.
func checksInScope(records []*record.Record) []string {
	var results []record.Result
	seen := map[string]bool{}
	for _, r := range records {
		for _, result := range r.Results {
			if result.Verdict != record.OutOfScope && !seen[result.Check] {
				seen[result.Check], results = true, append(results, result)
			}
		}
	}
	areas := record.Areas()
	slices.SortStableFunc(results, func(a, b record.Result) int {
		return slices.Index(areas, a.Area) - slices.Index(areas, b.Area)
	})
	return mapped(results, func(result record.Result) string { return result.Check })
}

func columnFor(r *record.Record, index int) column {
	outcome := r.Conclude()
	c := column{
		name:     cell{text: cmp.Or(r.Name, fmt.Sprintf("record %d", index+1)), ink: bold},
		outcome:  cell{text: string(outcome), ink: outcomeInk(outcome)},
		verdicts: make(map[string]cell, len(r.Results)),
	}
	if r.Partial {
		c.outcome.text += " (partial)"
	}
	c.width = max(c.name.columns(), c.outcome.columns())
	for _, result := range r.Results {
		c.verdicts[result.Check] = verdictCell(result)
		c.width = max(c.width, c.verdicts[result.Check].columns())
	}
	c.width += 2
	return c
}

func verdictCell(result record.Result) cell {
	c := cell{text: string(result.Verdict), ink: verdictInk(result.Verdict)}
	switch {
	case result.Fails():
		c.text = strings.ToUpper(c.text)
	case isAccepted(result):
		c.text += " (accepted)"
	case result.Verdict == record.NotTested:
		c.text = "? " + c.text
	case result.Verdict == record.NotApplicable:
		c.text = "n/a"
	case result.Verdict == record.OutOfScope:
		c.text = "-"
	}
	return c
}

func (p *page) table(checks []string, first int, columns []column) {
	row := func(title cell, pick func(column) cell) {
		cells := []cell{title}
		for _, c := range columns {
			picked := pick(c)
			picked.width = c.width
			cells = append(cells, picked)
		}
		p.line(cells...)
	}
	dashes := func(width int) cell { return cell{strings.Repeat("-", width-2), width, faint} }
	rule := func() { row(dashes(first), func(c column) cell { return dashes(c.width) }) }

	row(cell{"check", first, bold}, func(c column) cell { return c.name })
	rule()
	for _, check := range checks {
		row(cell{text: check, width: first}, func(c column) cell { return cmp.Or(c.verdicts[check], cell{text: "-", ink: faint}) })
	}
	rule()
	row(cell{"outcome", first, bold}, func(c column) cell { return c.outcome })
	p.gap()
}
