package report

import (
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// batchText ends with the summary, which is what stays on the screen.
func batchText(w io.Writer, b Batch, s Style) error {
	shared := b.sharedScope()
	if err := writeEach(w, b.reported(s), func(r *record.Record) (string, error) {
		p := &page{style: s}
		p.report(r, shared)
		p.gap()
		p.line(cell{text: strings.Repeat("-", s.columns()), ink: faint})
		p.gap()
		return p.text.String(), nil
	}); err != nil {
		return err
	}
	p := &page{style: s}
	p.section("Scope of all", shared)
	p.gap()
	p.line(cell{text: "Summary", ink: bold})
	const column = len("inconclusive  ")
	if b.Fleet {
		p.fleetSummary(b, column)
	} else {
		for _, r := range b.Records {
			p.hang(r.Name+": "+tally(r), indent(2), cell{string(r.Conclude()), column, outcomeInk(r.Conclude())})
		}
	}
	for _, skipped := range b.Skipped {
		p.hang(skipped, indent(2), cell{"skipped", column, faint})
	}
	for _, message := range b.Errors {
		p.hang(message, indent(2), cell{b.errorLabel(), column, red})
	}
	p.gap()
	title := b.outcomeTitle()
	p.hang(b.tally(), cell{title, len(title) + 2, outcomeInk(b.Outcome())})
	p.hang(joined(" ", b.statement(), b.abridgement(s)), indent(2))
	return p.writeTo(w)
}
