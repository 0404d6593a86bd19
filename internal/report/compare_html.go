package report

import (
	_ "embed"
	"fmt"
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

var (
	//go:embed html/compare.html
	comparisonLayout string
	//go:embed html/compare.css
	comparisonStyle string
)

// comparisonPage is what the template shows. Its text is raw: the template passes it through Plain.
type comparisonPage struct {
	htmlHead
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
	Facts   []htmlEntry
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
	Facts               []htmlEntry
	Attempts            []record.Attempt
}

// ComparisonHTML writes a comparison with all its evidence, as one page that has no script and loads
// nothing else.
func ComparisonHTML(w io.Writer, c *record.Comparison) error {
	names, areas := deploymentLabels(c), comparedAreas(c)
	page := comparisonPage{
		htmlHead: htmlHeadOf(comparisonStyle, ""),
		Model:    comparedModel(c), Limit: comparisonLimit(c), EmptyArea: emptyArea, Legend: mapped(marksUsed(areas), mark.badge),
	}
	for i, d := range c.Deployments {
		faults := entry{"faults", mapped(d.Faults, func(fault record.Fault) string { return fault.Message })}
		facts := htmlEntries(false, append([]entry{faults, {"gates", unmetGates(d.Gates)}}, deploymentFacts(d, names[i])...)...)
		page.Deployments = append(page.Deployments, comparisonDeployment{names[i], d.Outcome, d.Partial, facts})
	}
	for i, area := range areas {
		page.Areas = append(page.Areas, comparisonArea{Name: string(area.area)})
		for j, check := range area.checks {
			page.Areas[i].Checks = append(page.Areas[i].Checks, comparisonCheckOf(check, names, fmt.Sprintf("check-%d-%d", i+1, j+1)))
		}
	}
	return writeHTML(w, "comparison", page)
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

func comparisonCheckOf(check record.ComparedCheck, names []string, anchor string) comparisonCheck {
	view := comparisonCheck{
		Anchor: anchor, ID: check.Check, Claim: check.Claim, Differs: differs(check), Cells: make([]comparisonCell, len(names)),
	}
	for i, shared := range sharedResults(check, AllEvidence) {
		result := comparisonResult{
			Anchor: fmt.Sprintf("%s-%d", anchor, i+1), Who: shared.who(names), Reason: shared.result.Reason,
			Badge: shared.mark.badge(), Facts: htmlEntries(false, particulars(shared.result)...), Attempts: shared.result.Attempts,
		}
		for _, column := range shared.columns {
			view.Cells[column] = comparisonCell{result.Badge, result.Anchor}
		}
		view.Results = append(view.Results, result)
	}
	return view
}
