package report

import (
	_ "embed" // the page's layout
	"fmt"
	"io"
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

//go:embed html/batch.html
var htmlBatchLayout string

// htmlBatchPage is what the template shows. Its text is raw: the template passes it through Plain.
type htmlBatchPage struct {
	htmlHead

	Batch
	Partial          bool
	Tally, Statement string
	Sandboxes        []htmlSandbox
	Scope            []htmlEntry
}

// htmlSandbox is one record among many: its failures in full, and the rest in brief.
type htmlSandbox struct {
	Anchor, Name, Tally string
	Outcome             record.Outcome
	Statement           []string
	Faults              []record.Fault
	Gates               []record.Gate
	Failures            []htmlCheck
	Others, Facts       []htmlEntry
	// Fingerprint and Alike are set in a fleet, where one record stands for all that are named in Alike.
	Fingerprint string
	Alike       []string
}

func batchHTML(w io.Writer, b Batch) error {
	shared := b.sharedScope()
	page := htmlBatchPage{
		htmlHead: htmlHeadOf(htmlReportStyle, ""),
		Batch:    b, Partial: b.isPartial(), Tally: b.tally(), Statement: b.statement(), Scope: htmlEntries(false, shared...),
	}
	for i, c := range b.cohorts() {
		r := c.first()
		sandbox := htmlSandbox{
			Anchor: fmt.Sprintf("sandbox-%d", i+1), Name: r.Name, Tally: tally(r), Outcome: r.Conclude(), Statement: statement(r),
			Faults: r.Faults, Gates: unmet(r.Gates),
			Others: htmlEntries(false, otherResults(r)...), Facts: htmlEntries(false, without(circumstances(r), shared)...),
		}
		if sandbox.Fingerprint = joined(", which ", c.fingerprint, c.difference); len(c.records) > 1 {
			sandbox.Name, sandbox.Alike = fmt.Sprintf("%s and %d more", r.Name, len(c.records)-1), c.names()
		}
		for _, result := range slices.Concat(failures(r), where(r, isAccepted)) {
			sandbox.Failures = append(sandbox.Failures, htmlCheck{Result: result, within: sandbox.Anchor + "-"})
		}
		page.Sandboxes = append(page.Sandboxes, sandbox)
	}
	return writeHTML(w, "batch", page)
}

// otherResults has the checks that did not fail, once for each reason.
func otherResults(r *record.Record) []entry {
	var entries []entry
	for _, verdict := range []record.Verdict{record.NotTested, record.Held, record.NotApplicable, record.OutOfScope} {
		groups := groupBy(withVerdict(r, verdict), locatedReason)
		entries = append(entries, entry{htmlStanding(verdict).Words(), mapped(groups, func(group []record.Result) string {
			return checksOf(group) + ": " + locatedReason(group[0])
		})})
	}
	notes := entry{label: "notes"}
	for _, result := range where(r, func(result record.Result) bool { return !result.Verdict.IsFailure() }) {
		notes.values = append(notes.values, mapped(result.Notes, func(note string) string { return result.Check + ": " + note })...)
	}
	return append(entries, notes)
}
