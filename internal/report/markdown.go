package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/record"
)

// writeMarkdown writes the report on one record in GitHub's Markdown, the outcome first.
func writeMarkdown(w io.Writer, r *record.Record, s Style) error {
	d := &markdownReport{}
	d.report(r, s, nil)
	return writeWhole(w, d.String())
}

// report leaves out the part of the scope that is said elsewhere.
func (d *markdownReport) report(r *record.Record, s Style, saidElsewhere []entry) {
	d.heading(1, markdownText(reportTitle(r)))
	d.block("**" + outcomeTitle(r) + "**: " + tally(r))
	for _, sentence := range statement(r) {
		d.block(markdownText(sentence))
	}
	d.code(one("", shell.Join(r.Target.Command...)))
	d.block(markdownList(setting(r)))
	for _, fault := range r.Faults {
		d.heading(2, "Fault")
		d.block(markdownText(fault.Message))
		// The mark also keeps a wrapper's line from passing for the report's where the source is read.
		d.code(mapped(outputLines(fault.ErrorOutput), func(line string) string { return "| " + line }))
		d.block(markdownList([]entry{{"hint", one("", fault.Hint)}}))
	}
	d.gates(r)
	d.section(watchTitle(r), markdownList(watchEntries(r)))
	nested := wasWatched(r) && len(r.Results) > 0
	if nested {
		d.heading(2, preliminaryChecks)
		d.depth++
	}
	d.inFull("Failures", failures(r))
	d.inFull("Accepted risks", where(r, isAccepted))
	d.inFull("Untried openings", slices.DeleteFunc(leftOpen(r), func(result record.Result) bool { return result.Verdict != record.NotTested }))
	d.notTested(r)
	d.held(withVerdict(r, record.Held))
	d.byReason("Not applicable", withVerdict(r, record.NotApplicable))
	d.byReason("Left out", withVerdict(r, record.OutOfScope))
	d.tools(r)
	others := where(r, func(result record.Result) bool { return !result.Verdict.IsFailure() })
	d.notes(others)
	if s.Verbose {
		d.otherAttempts(others)
	}
	if nested {
		d.depth--
	}
	d.section("Configuration", markdownList(configurationSeen(r)))
	d.section("Scope", markdownList(without(fullScope(r), saidElsewhere)))
}

// markdownReport joins blocks, each already escaped.
type markdownReport struct {
	strings.Builder
	// depth moves the headings down, in a report that is part of another.
	depth int
}

func (d *markdownReport) heading(level int, markdown string) {
	d.block(strings.Repeat("#", d.depth+level) + " " + markdown)
}

func (d *markdownReport) block(markdown string) {
	if markdown != "" {
		d.WriteString(textIf(d.Len() > 0, "\n") + markdown + "\n")
	}
}

// head starts a table. Its cells are already escaped, so may have emphasis, which those of markdownGrid cannot.
func (d *markdownReport) head(titles ...string) { d.block(markdownHead(titles)) }

func (d *markdownReport) row(cells ...string) { d.WriteString(markdownRow(cells) + "\n") }

func (d *markdownReport) section(heading, body string) {
	if body != "" {
		d.heading(2, heading)
		d.block(body)
	}
}

// code fences lines that cannot start with a backtick, and so cannot close the fence.
func (d *markdownReport) code(lines []string) {
	if len(lines) > 0 {
		d.block("```text\n" + strings.Join(mapped(lines, Plain), "\n") + "\n```")
	}
}

func (d *markdownReport) inFull(heading string, results []record.Result) {
	if len(results) > 0 {
		d.heading(2, heading)
	}
	for _, result := range results {
		d.heading(3, markdownText(strings.ToUpper(string(result.Verdict))+" "+result.Check))
		d.block(markdownText(result.Reason))
		d.block(markdownList(particulars(result)))
		d.attempts(result.Attempts)
	}
}

func (d *markdownReport) attempts(attempts []record.Attempt) {
	if len(attempts) == 0 {
		return
	}
	var rows [][]string
	for _, attempt := range attempts {
		rows = append(rows, []string{attempt.Name, string(attempt.Verdict), attempt.Evidence, attempt.Probe, controlOutcome(attempt.Control)})
	}
	d.block(fmt.Sprintf("<details><summary>Attempts (%d)</summary>", len(attempts)))
	d.block(markdownGrid([]string{"Tried", "Verdict", "Evidence", "The probe said", "Control"}, rows))
	d.block("</details>")
}

func (d *markdownReport) otherAttempts(results []record.Result) {
	results = slices.DeleteFunc(slices.Clone(results), func(result record.Result) bool { return len(result.Attempts) == 0 })
	if len(results) > 0 {
		d.heading(2, "Other attempts")
	}
	for _, result := range results {
		d.heading(3, markdownText(result.Check+": "+string(result.Verdict)))
		d.attempts(result.Attempts)
	}
}

func (d *markdownReport) notTested(r *record.Record) {
	var rows [][]string
	same := func(result record.Result) [2]string { return [2]string{locatedReason(result), result.Fix} }
	for _, group := range groupBy(onlyNotTested(r), same) {
		checks := mapped(group, func(result record.Result) string {
			return result.Check + textIf(result.Essential, " (essential)")
		})
		rows = append(rows, []string{strings.Join(checks, ", "), locatedReason(group[0]), group[0].Fix})
	}
	d.section("Not tested", markdownGrid([]string{"Checks", "Why", "To test them"}, rows))
}

func (d *markdownReport) held(results []record.Result) {
	var rows [][]string
	for _, result := range results {
		rows = append(rows, []string{result.Check, string(result.Method), locatedReason(result)})
	}
	d.section("Held", markdownGrid([]string{"Check", "Method", "What was seen"}, rows))
}

func (d *markdownReport) byReason(heading string, results []record.Result) {
	var rows [][]string
	for _, group := range groupBy(results, func(result record.Result) string { return result.Reason }) {
		rows = append(rows, []string{checksOf(group), group[0].Reason})
	}
	d.section(heading, markdownGrid([]string{"Checks", "Why"}, rows))
}

func (d *markdownReport) notes(results []record.Result) {
	var items []string
	for _, result := range results {
		for _, note := range result.Notes {
			items = append(items, "- "+markdownText(result.Check+": "+note))
		}
	}
	d.section("Notes", strings.Join(items, "\n"))
}

// markdownList escapes the values of entries. Their labels are sandcheck's own.
func markdownList(entries []entry) string {
	var items []string
	for _, e := range entries {
		label := "- **" + strings.ToUpper(e.label[:1]) + e.label[1:] + ":**"
		// An empty item would make a heading of the line above it.
		values := slices.DeleteFunc(mapped(e.values, markdownText), func(value string) bool { return value == "" })
		switch len(values) {
		case 0:
		case 1:
			items = append(items, label+" "+values[0])
		default:
			items = append(items, label+"\n  - "+strings.Join(values, "\n  - "))
		}
	}
	return strings.Join(items, "\n")
}

// markdownGrid escapes every cell. Without rows there is no table.
func markdownGrid(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	lines := mapped(rows, func(cells []string) string { return markdownRow(mapped(cells, markdownText)) })
	return markdownHead(header) + "\n" + strings.Join(lines, "\n")
}

func markdownHead(titles []string) string {
	return markdownRow(titles) + "\n" + strings.Repeat("|---", len(titles)) + "|"
}

func markdownRow(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }
