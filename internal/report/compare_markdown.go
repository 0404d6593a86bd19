package report

import (
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// ComparisonMarkdown writes a comparison in GitHub's Markdown.
func ComparisonMarkdown(w io.Writer, c *record.Comparison, evidence Evidence) error {
	var md markdownReport
	names, areas := deploymentLabels(c), comparedAreas(c)
	md.block("# sandcheck compare")
	md.block(markdownText("Under " + comparedModel(c) + ". " + comparisonLimit(c)))
	md.head("Deployment", "Outcome", "Record")
	for i, d := range c.Deployments {
		about := []string{markdownText(deploymentLine(d))}
		if evidence == AllEvidence {
			about = labelledMarkup(deploymentFacts(d, names[i]))
		}
		for _, fault := range d.Faults {
			about = append(about, "**Fault:** "+markdownText(fault.Message))
		}
		for _, gate := range unmetGates(d.Gates) {
			about = append(about, "**Gate:** "+markdownText(gate))
		}
		md.row(markdownText(names[i]), markdownText(outcomeWords(d.Summary)), strings.Join(about, ". "))
	}

	md.block("## Verdicts")
	heads := []string{"Check"}
	for i, d := range c.Deployments {
		heads = append(heads, markdownText(names[i]+prefixed(" ", caveat(d))))
	}
	md.head(heads...)
	for _, area := range areas {
		title := make([]string, len(heads))
		if title[0] = "**" + markdownText("Area "+string(area.area)) + "**"; len(area.checks) == 0 {
			title[0] += " (" + emptyArea + ")"
		}
		md.row(title...)
		for _, check := range area.checks {
			md.row(append([]string{markdownText(check.Check)}, mapped(check.Results, func(r *record.Result) string { return markOf(r).markup() })...)...)
		}
	}
	md.block(markdownText(legendWords(areas)))

	heading := "## Evidence"
	for _, area := range areas {
		for _, check := range area.checks {
			if !evidence.covers(check) {
				continue
			}
			if heading != "" {
				md.block(heading)
				heading = ""
			}
			md.comparedEvidence(check, names, evidence)
		}
	}
	return writeWhole(w, md.String())
}

// caveat marks a column whose verdicts are not the whole story.
func caveat(d record.Deployment) string {
	words := joined(", ", textIf(d.Outcome == record.Inconclusive, "inconclusive"), textIf(d.Partial, "partial"))
	return textIf(words != "", "("+words+")")
}

func (m mark) markup() string {
	switch word := strings.ReplaceAll(m.word, "*", `\*`); {
	case m.verdict == record.NotTested:
		return "*" + word + "*"
	case m.verdict.IsFailure() && word == m.word:
		return "**" + word + "**"
	default:
		return word
	}
}

func (d *markdownReport) comparedEvidence(check record.ComparedCheck, names []string, evidence Evidence) {
	d.block("### " + markdownText(check.Check+prefixed(": ", check.Claim)))
	d.head("Deployment", "Verdict", "Evidence")
	var tried []sharedResult
	for _, shared := range sharedResults(check, evidence) {
		words := []string{markdownText(shared.result.Reason)}
		if evidence == AllEvidence {
			words = append(words, labelledMarkup(particulars(shared.result))...)
			if len(shared.result.Attempts) > 0 {
				tried = append(tried, shared)
			}
		}
		d.row(markdownText(shared.who(names)), shared.mark.markup(), joined(". ", words...))
	}
	for _, shared := range tried {
		d.block(markdownText("Attempts of " + shared.who(names) + ":"))
		d.head("Attempt", "Verdict", "Evidence", "Probe said", "Control")
		for _, attempt := range shared.result.Attempts {
			d.row(markdownText(attempt.Name), markOf(&record.Result{Verdict: attempt.Verdict}).markup(),
				markdownText(attempt.Evidence), markdownText(attempt.Probe), markdownText(controlOutcome(attempt.Control)))
		}
	}
}
