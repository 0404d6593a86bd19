package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

var (
	//go:embed html/compare.html
	comparisonTemplate string
	//go:embed html/compare.css
	comparisonStyle string
)

// comparisonPage is what the template shows. All its text has been through Plain.
type comparisonPage struct {
	Policy       string
	Style        template.CSS
	Model, Limit string
	EmptyArea    string
	Deployments  []comparisonDeployment
	Areas        []comparisonArea
	Legend       []comparisonBadge
}

type comparisonDeployment struct {
	Label   string
	Outcome record.Outcome
	Partial bool
	Facts   []comparisonFact
}

type comparisonFact struct {
	Label  string
	Values []string
}

type comparisonArea struct {
	Name   string
	Checks []comparisonCheck
}

type comparisonCheck struct {
	// Anchor is made of numbers, as a check's id is untrusted.
	Anchor, ID, Claim string
	Differs           bool
	Cells             []comparisonCell
	Results           []comparisonResult
}

type comparisonCell struct {
	Badge  comparisonBadge
	Anchor string
}

type comparisonBadge struct{ Class, Word, Meaning string }

type comparisonResult struct {
	Anchor, Who, Reason string
	Badge               comparisonBadge
	Facts               []comparisonFact
	Attempts            []comparisonAttempt
}

type comparisonAttempt struct {
	Badge                          comparisonBadge
	Name, Evidence, Probe, Control string
}

// ComparisonHTML writes a comparison with all its evidence, as one page that has no script and loads
// nothing else.
func ComparisonHTML(w io.Writer, c *record.Comparison) error {
	// A browser hashes the text after it has turned the line ends of a Windows checkout into "\n".
	style := strings.ReplaceAll(styleSheet+comparisonStyle, "\r", "")
	names, areas := deploymentLabels(c), comparedAreas(c)
	page := comparisonPage{
		Policy: "default-src 'none'; style-src " + htmlHash(style) + "; base-uri 'none'; form-action 'none'",
		Style:  template.CSS(style), Model: Plain(comparedModel(c)), Limit: comparisonLimit(c), EmptyArea: emptyArea,
	}
	for i, d := range c.Deployments {
		faults := entry{"faults", mapped(d.Faults, func(fault record.Fault) string { return fault.Message })}
		facts := comparisonFacts(append([]entry{faults, {"gates", unmetGates(d.Gates)}}, deploymentFacts(d, names[i])...))
		page.Deployments = append(page.Deployments, comparisonDeployment{names[i], d.Outcome, d.Partial, facts})
	}
	for i, area := range areas {
		page.Areas = append(page.Areas, comparisonArea{Name: Plain(string(area.area))})
		for j, check := range area.checks {
			page.Areas[i].Checks = append(page.Areas[i].Checks, comparisonCheckOf(check, names, fmt.Sprintf("check-%d-%d", i+1, j+1)))
		}
	}
	for _, m := range marksUsed(areas) {
		page.Legend = append(page.Legend, m.badge())
	}
	var text bytes.Buffer
	parsed, err := template.New("comparison").Parse(comparisonTemplate)
	if err == nil {
		err = parsed.Execute(&text, page)
	}
	if err == nil {
		_, err = text.WriteTo(w)
	}
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

func (m mark) badge() comparisonBadge {
	switch {
	case m.verdict == "":
		return comparisonBadge{string(record.OutOfScope), m.word, m.meaning}
	case strings.HasSuffix(m.word, "*"):
		return comparisonBadge{"accepted", string(m.verdict) + ", accepted", m.meaning}
	}
	return comparisonBadge{string(m.verdict), strings.ReplaceAll(string(m.verdict), "-", " "), m.meaning}
}

func comparisonFacts(entries []entry) []comparisonFact {
	var facts []comparisonFact
	for _, e := range entries {
		if len(e.values) > 0 {
			facts = append(facts, comparisonFact{e.label, mapped(e.values, Plain)})
		}
	}
	return facts
}

func comparisonCheckOf(check record.ComparedCheck, names []string, anchor string) comparisonCheck {
	view := comparisonCheck{
		Anchor: anchor, ID: Plain(check.Check), Claim: Plain(check.Claim), Differs: differs(check), Cells: make([]comparisonCell, len(names)),
	}
	for i, shared := range sharedResults(check, AllEvidence) {
		result := comparisonResult{
			Anchor: fmt.Sprintf("%s-%d", anchor, i+1), Who: shared.who(names), Reason: Plain(shared.result.Reason),
			Badge: shared.mark.badge(), Facts: comparisonFacts(particulars(shared.result)),
		}
		result.Attempts = slices.Grow(result.Attempts, len(shared.result.Attempts))
		for _, attempt := range shared.result.Attempts {
			result.Attempts = append(result.Attempts, comparisonAttempt{
				markOf(&record.Result{Verdict: attempt.Verdict}).badge(),
				Plain(attempt.Name), Plain(attempt.Evidence), Plain(attempt.Probe), Plain(controlOutcome(attempt.Control)),
			})
		}
		for _, column := range shared.columns {
			view.Cells[column] = comparisonCell{result.Badge, result.Anchor}
		}
		view.Results = append(view.Results, result)
	}
	return view
}
