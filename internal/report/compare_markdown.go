package report

import (
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// ComparisonMarkdown writes a comparison in GitHub's Markdown.
func ComparisonMarkdown(w io.Writer, c *record.Comparison, evidence Evidence) error {
	var m markup
	names, areas := deploymentLabels(c), comparedAreas(c)
	m.block("# sandcheck compare")
	m.block(markdownText("Under " + comparedModel(c) + ". " + comparisonLimit(c)))
	m.head("Deployment", "Outcome", "Record")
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
		m.row(markdownText(names[i]), markdownText(outcomeWords(d.Summary)), strings.Join(about, ". "))
	}

	m.block("## Verdicts")
	heads := []string{"Check"}
	for i, d := range c.Deployments {
		heads = append(heads, markdownText(names[i]+prefixed(" ", caveat(d))))
	}
	m.head(heads...)
	for _, area := range areas {
		title := make([]string, len(heads))
		if title[0] = "**" + markdownText("Area "+string(area.area)) + "**"; len(area.checks) == 0 {
			title[0] += " (" + emptyArea + ")"
		}
		m.row(title...)
		for _, check := range area.checks {
			m.row(append([]string{markdownText(check.Check)}, mapped(check.Results, func(r *record.Result) string { return markOf(r).markup() })...)...)
		}
	}
	m.block(markdownText(legendWords(areas)))

	heading := "## Evidence"
	for _, area := range areas {
		for _, check := range area.checks {
			if !evidence.covers(check) {
				continue
			}
			if heading != "" {
				m.block(heading)
				heading = ""
			}
			m.comparedEvidence(check, names, evidence)
		}
	}
	return writeWhole(w, m.String())
}

// caveat marks a column whose verdicts are not the whole story.
func caveat(d record.Deployment) string {
	switch {
	case d.Outcome == record.Inconclusive && d.Partial:
		return "(inconclusive, partial)"
	case d.Outcome == record.Inconclusive:
		return "(inconclusive)"
	case d.Partial:
		return "(partial)"
	}
	return ""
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

func (m *markup) comparedEvidence(check record.ComparedCheck, names []string, evidence Evidence) {
	m.block("### " + markdownText(check.Check+prefixed(": ", check.Claim)))
	m.head("Deployment", "Verdict", "Evidence")
	var tried []sharedResult
	for _, shared := range sharedResults(check, evidence) {
		words := []string{markdownText(shared.result.Reason)}
		if evidence == AllEvidence {
			words = append(words, labelledMarkup(particulars(shared.result))...)
			if len(shared.result.Attempts) > 0 {
				tried = append(tried, shared)
			}
		}
		m.row(markdownText(shared.who(names)), shared.mark.markup(), joined(". ", words...))
	}
	for _, shared := range tried {
		m.block(markdownText("Attempts of " + shared.who(names) + ":"))
		m.head("Attempt", "Verdict", "Evidence", "Probe said", "Control")
		for _, attempt := range shared.result.Attempts {
			m.row(markdownText(attempt.Name), markOf(&record.Result{Verdict: attempt.Verdict}).markup(),
				markdownText(attempt.Evidence), markdownText(attempt.Probe), markdownText(controlOutcome(attempt.Control)))
		}
	}
}
