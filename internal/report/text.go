package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/record"
)

const (
	// margin is the column for verdicts.
	margin = len("NOT TESTED  ")
	// labels is the column for "proof", "fix" and the like.
	labels = len("checks  ")
	// leastRoom is the narrowest column in which a reason reads well.
	leastRoom = 44
)

// Text writes the report on one record for a terminal.
func Text(w io.Writer, r *record.Record, s Style) error {
	p := &page{style: s}
	p.report(r, nil)
	return p.writeTo(w)
}

// report leaves out the part of the scope that is said elsewhere.
func (p *page) report(r *record.Record, saidElsewhere []entry) {
	p.header(r)
	for _, fault := range r.Faults {
		p.fault(fault)
	}
	p.gates(r)
	p.section(watchTitle(r), watchEntries(r))
	if wasWatched(r) && len(r.Results) > 0 {
		p.gap()
		p.line(cell{text: preliminaryChecks, ink: bold})
	}
	for _, result := range slices.Concat(failures(r), where(r, isAccepted)) {
		p.failure(result)
	}
	p.untried(leftOpen(r))
	p.notTested(slices.DeleteFunc(onlyNotTested(r), func(result record.Result) bool { return needsRun(r, result) }))
	p.leftToRun(where(r, func(result record.Result) bool { return needsRun(r, result) }))
	p.held(withVerdict(r, record.Held), p.style.Verbose || isScore(r))
	p.brief("N/A", withVerdict(r, record.NotApplicable))
	p.brief("LEFT OUT", withVerdict(r, record.OutOfScope))
	p.tools(r)
	p.notes(r.Results)
	p.section("Configuration", configurationSeen(r))
	p.section("Scope", without(fullScope(r), saidElsewhere))
	p.outcome(r)
}

func (p *page) header(r *record.Record) {
	const column = len("threat model  ")
	p.line(cell{text: reportTitle(r), ink: bold})
	if len(r.Target.Command) > 0 {
		p.hangWords(joinOperands(mapped(mapped(r.Target.Command, shell.Quote), Plain)), ` \`, indent(2), cell{"command", column, faint})
	}
	p.entries(setting(r), column)
}

func (p *page) section(title string, entries []entry) {
	if len(entries) == 0 {
		return
	}
	p.gap()
	p.line(cell{text: title, ink: bold})
	p.entries(entries, len("layers not tested  "))
}

// folded leaves out the middle of a long list. Its end stays, where a list of rules has its default.
func (p *page) folded(values []string) []string {
	const first, last = 10, 3
	if p.style.Verbose || len(values) <= first+last+2 {
		return values
	}
	gap := fmt.Sprintf("(%d more; --verbose lists them)", len(values)-first-last)
	return slices.Concat(values[:first], []string{gap}, values[len(values)-last:])
}

func (p *page) entries(entries []entry, column int) {
	for _, e := range entries {
		label := cell{e.label, column, faint}
		for _, value := range p.folded(e.values) {
			if len(e.values) > 1 {
				p.hang(value, indent(2), label, cell{text: "- "})
			} else {
				p.hang(value, indent(2), label)
			}
			label.text = ""
		}
	}
}

// field writes one labelled line of a paragraph, if there is anything to say.
func (p *page) field(label, text string) {
	if text != "" {
		p.hang(text, indent(margin), cell{label, labels, cyan})
	}
}

// headline opens a paragraph. The reason goes below a title that leaves it too little room.
func (p *page) headline(tag cell, title, reason string) {
	heading := cell{title, columnsOf(Plain(title)) + 2, bold}
	room := p.style.columns() - margin - heading.width
	if room >= leastRoom || columnsOf(Plain(reason)) <= room {
		p.hang(reason, tag, heading)
		return
	}
	p.line(tag, heading)
	p.hang(reason, indent(margin))
}

func (p *page) fault(fault record.Fault) {
	p.gap()
	p.hang(fault.Message, cell{"FAULT", margin, red})
	label := cell{"output", labels, cyan}
	for _, line := range outputLines(fault.ErrorOutput) {
		for _, part := range fill(unbreakable(Plain(line)), p.style.columns()-margin-labels-2) {
			p.line(indent(margin), label, cell{"|", 2, faint}, cell{text: part})
			label.text = ""
		}
	}
	p.field("hint", fault.Hint)
}

func (p *page) failure(result record.Result) {
	tag, reason := cell{strings.ToUpper(string(result.Verdict)), margin, verdictInk(result.Verdict)}, result.Reason
	if isAccepted(result) {
		tag, reason = cell{"ACCEPTED", margin, yellow}, string(result.Verdict)+": "+reason
	}
	p.gap()
	p.headline(tag, result.Check, reason)
	p.field("at", locations(result))
	if result.Proof == "" {
		p.field("method", string(result.Method))
	}
	p.field("proof", result.Proof)
	p.field("fix", result.Fix)
	p.field("layer", string(result.Layer))
	p.field("risk", acceptanceTerms(result.Accepted))
	p.fields(subjectEntries(result))
	if p.style.Verbose {
		p.field("about", strings.Join(mapped(result.Findings, func(f record.Finding) string { return f.Subject }), ", "))
	}
	p.attempts(result)
}

func (p *page) untried(results []record.Result) {
	for _, result := range results {
		p.gap()
		tag := cell{"UNTRIED", margin, verdictInk(record.NotTested)}
		if result.Verdict == record.NotTested {
			p.headline(tag, result.Check, result.Reason)
			p.field("test", result.Fix)
		} else {
			p.headline(tag, result.Check, "beside what it found, it left openings untried")
		}
		p.fields(untriedEntries(result))
		if result.Verdict == record.NotTested {
			p.attempts(result)
		}
	}
}

func (p *page) notTested(results []record.Result) {
	tag := cell{"NOT TESTED", margin, verdictInk(record.NotTested)}
	for _, group := range groupBy(results, locatedReason) {
		p.gap()
		if len(group) == 1 {
			p.headline(tag, group[0].Check, group[0].Reason)
		} else {
			p.headline(tag, fmt.Sprintf("%d checks", len(group)), group[0].Reason)
			p.field("checks", checksOf(group))
		}
		p.field("at", locations(group[0]))
		fixes := groupBy(group, func(result record.Result) string { return result.Fix })
		for _, same := range fixes {
			if len(fixes) == 1 {
				p.field("fix", same[0].Fix)
			} else {
				p.field("fix", prefixed(checksOf(same)+": ", same[0].Fix))
			}
		}
		for _, result := range group {
			if p.style.Verbose && len(group) > 1 && len(result.Attempts) > 0 {
				p.line(indent(margin), cell{text: result.Check, ink: bold})
			}
			p.attempts(result)
		}
	}
}

// leftToRun folds the checks about which a file has nothing to say.
func (p *page) leftToRun(results []record.Result) {
	if p.style.Verbose || len(results) < 2 {
		p.notTested(results)
		return
	}
	p.gap()
	p.headline(cell{"NOT TESTED", margin, verdictInk(record.NotTested)}, fmt.Sprintf("%d checks", len(results)),
		"only `sandcheck run` can judge these; --verbose says why")
	p.field("checks", checksOf(results))
}

func (p *page) held(results []record.Result, inFull bool) {
	tag := cell{"HELD", margin, verdictInk(record.Held)}
	if inFull {
		for _, result := range results {
			p.gap()
			p.headline(tag, result.Check, result.Reason)
			p.field("at", locations(result))
			p.field("method", string(result.Method))
			p.attempts(result)
		}
		return
	}
	for _, sameMethod := range groupBy(results, func(result record.Result) record.Method { return result.Method }) {
		p.gap()
		p.hang(prefixed("by ", string(sameMethod[0].Method)), tag)
		p.byArea(sameMethod)
	}
}

func (p *page) byArea(results []record.Result) {
	for _, group := range groupBy(results, func(result record.Result) record.Area { return result.Area }) {
		area := string(group[0].Area)
		names := mapped(group, func(result record.Result) string { return strings.TrimPrefix(result.Check, area+".") })
		p.hang(strings.Join(names, ", "), indent(margin), cell{area, len("control-plane  "), bold})
	}
}

// brief lists the checks that were not made, once for each reason.
func (p *page) brief(title string, results []record.Result) {
	const mostNamed = 8
	p.gap()
	tag := cell{title, margin, faint}
	for _, group := range groupBy(results, func(result record.Result) string { return result.Reason }) {
		checks := checksOf(group)
		if len(group) > mostNamed && !p.style.Verbose {
			checks = fmt.Sprintf("%d checks", len(group))
		}
		p.hang(checks+prefixed(": ", group[0].Reason), tag)
		tag.text = ""
	}
}

func (p *page) notes(results []record.Result) {
	p.gap()
	for _, result := range results {
		for _, note := range result.Notes {
			p.hang(result.Check+": "+note, cell{"NOTE", margin, cyan})
		}
	}
}

func (p *page) attempts(result record.Result) {
	if !p.style.Verbose {
		return
	}
	for _, attempt := range result.Attempts {
		verdict := cell{string(attempt.Verdict), columnsOf(Plain(string(attempt.Verdict))) + 2, verdictInk(attempt.Verdict)}
		p.hang(attempt.Name, indent(margin), cell{"tried", labels, cyan}, verdict)
		for _, detail := range [][2]string{
			{"evidence", attempt.Evidence},
			{"probe said", attempt.Probe},
			{"control", controlOutcome(attempt.Control)},
		} {
			if detail[1] != "" {
				p.hang(detail[1], indent(margin+labels+2), cell{detail[0], len("probe said  "), faint})
			}
		}
	}
}

func (p *page) outcome(r *record.Record) {
	title := outcomeTitle(r)
	p.gap()
	p.hang(tally(r), cell{title, len(title) + 2, outcomeInk(r.Conclude())})
	for _, sentence := range statement(r) {
		p.hang(sentence, indent(2))
	}
}
