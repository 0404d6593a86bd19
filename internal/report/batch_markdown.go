package report

import (
	"io"

	"github.com/sandcheck/sandcheck/record"
)

// batchMarkdown opens with the summary, and has each report one level of headings down.
func batchMarkdown(w io.Writer, b Batch, s Style) error {
	d := &markdownReport{}
	d.heading(1, markdownText(b.title()))
	d.block("**" + b.outcomeTitle() + "**: " + b.tally())
	d.block(joined(" ", b.statement(), b.abridgement(s)))
	d.block(batchGrid(b))
	d.block(markdownList([]entry{{"skipped", b.Skipped}, {b.errorLabel(), b.Errors}}))
	shared := b.sharedScope()
	d.section("Scope of all", markdownList(shared))
	if err := writeWhole(w, d.String()); err != nil {
		return err
	}
	return writeEach(w, b.reported(s), func(r *record.Record) (string, error) {
		part := &markdownReport{depth: 1}
		part.report(r, s, shared)
		return "\n" + part.String(), nil
	})
}

func batchGrid(b Batch) string {
	if b.Fleet {
		return fleetGrid(b)
	}
	var rows [][]string
	for _, r := range b.Records {
		rows = append(rows, []string{r.Name, string(r.Conclude()), tally(r), checksOf(failures(r))})
	}
	return markdownGrid([]string{"Sandbox", "Outcome", "Checks", "Failures"}, rows)
}
