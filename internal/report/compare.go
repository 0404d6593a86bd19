package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/record"
)

// This file has what every form of a comparison says. Nothing here is escaped.

// Evidence is how much a comparison shows below its table.
type Evidence int

// The amounts of evidence.
const (
	// NoEvidence leaves the table, and any faults.
	NoEvidence Evidence = iota
	// NotableEvidence is the reasons for the checks that differ, fail or were not tested.
	NotableEvidence
	// AllEvidence is every check in scope, with each attempt and its baseline.
	AllEvidence
)

func comparisonLimit(c *record.Comparison) string {
	return "There is " + textIf(!comparesScores(c), "no score and ") + "no ranking. Each verdict speaks only for the behaviours tested, " +
		"in that configuration, on that date."
}

// longestLabel keeps one long name from widening a whole column.
const longestLabel = 24

// deploymentLabels returns a short name for each deployment. Those that would look alike get their
// place in the list, as in "srt #2".
func deploymentLabels(c *record.Comparison) []string {
	names, uses := make([]string, len(c.Deployments)), map[string]int{}
	for i, d := range c.Deployments {
		name := []rune(cmp.Or(strings.Join(strings.Fields(Plain(d.Name)), " "), "record"))
		if len(name) > longestLabel && d.Kind == record.KindInspect {
			// Paths differ at their ends.
			name = append([]rune{'…'}, name[len(name)-longestLabel+1:]...)
		} else if len(name) > longestLabel {
			name = append(name[:longestLabel-1], '…')
		}
		names[i] = string(name)
		uses[names[i]]++
	}
	for i, name := range names {
		// A name with a "#" of its own could pass for another's label.
		if uses[name] > 1 || strings.Contains(name, "#") {
			names[i] = fmt.Sprintf("%s #%d", name, i+1)
		}
	}
	return names
}

// deploymentFacts say what a column stands for.
func deploymentFacts(d record.Deployment, label string) []entry {
	var name string
	if !strings.HasPrefix(label, d.Name) {
		name = d.Name
	}
	facts := []entry{{"name", one("", name)}, {"file", one("", d.File)}, {"command", one("", shell.Join(d.Target.Command...))}}
	for _, e := range setting(&record.Record{Target: d.Target, Date: d.Date, Tool: record.Tool{Version: d.ToolVersion}}) {
		if e.label != "threat model" {
			facts = append(facts, e)
		}
	}
	facts = append(facts, scoreEntries(&record.Record{Score: d.Score})...)
	return append(facts, entry{"deviations", d.Deviations}, entry{"layers not tested", d.LayersNotTested})
}

// deploymentLine is the gist of deploymentFacts.
func deploymentLine(d record.Deployment) string {
	parts := []string{textIf(d.File != standardInput, d.File), d.Date.UTC().Format("2006-01-02"), string(d.Target.Place)}
	if d.Kind != record.KindRun {
		parts = append(parts, string(d.Kind))
	}
	if d.Score != nil {
		parts = append(parts, d.Score.Family)
	}
	for _, program := range d.Target.Software {
		parts = append(parts, joined(" ", program.Name, program.Version))
	}
	return joined(", ", parts...)
}

func comparedModel(c *record.Comparison) string {
	preset := string(c.ThreatModel.Extends)
	if comparesScores(c) {
		return "no threat model, as a score has none"
	}
	if name := c.ThreatModel.Name; name != "" && name != preset {
		return "the threat model " + name + " (extends " + preset + ")"
	}
	return "the " + preset + " threat model"
}

func comparesScores(c *record.Comparison) bool {
	return !slices.ContainsFunc(c.Deployments, func(d record.Deployment) bool { return d.Kind != record.KindScore })
}

// comparedArea has the checks of an area that any deployment has in scope.
type comparedArea struct {
	area   record.Area
	checks []record.ComparedCheck
}

const emptyArea = "no check is in scope"

// comparedAreas has all eight, unless it is of scores, so that one that nobody tested shows.
func comparedAreas(c *record.Comparison) []comparedArea {
	var areas []comparedArea
	for _, area := range record.Areas() {
		if !comparesScores(c) {
			areas = append(areas, comparedArea{area: area})
		}
	}
	for _, check := range c.Checks {
		if !slices.ContainsFunc(check.Results, func(r *record.Result) bool { return r != nil && r.Verdict != record.OutOfScope }) {
			continue
		}
		i := slices.IndexFunc(areas, func(a comparedArea) bool { return a.area == check.Area })
		if i < 0 {
			i, areas = len(areas), append(areas, comparedArea{area: check.Area})
		}
		areas[i].checks = append(areas[i].checks, check)
	}
	return areas
}

func differs(check record.ComparedCheck) bool {
	first := markOf(check.Results[0])
	return slices.ContainsFunc(check.Results, func(r *record.Result) bool { return markOf(r) != first })
}

func (e Evidence) covers(check record.ComparedCheck) bool {
	if e != NotableEvidence {
		return e == AllEvidence
	}
	return differs(check) || check.Results[0].Verdict.IsFailure() || check.Results[0].Verdict == record.NotTested
}

// mark is a result in a word or two. Capitals set what needs a look apart from "held", without colour.
type mark struct {
	word, meaning string
	verdict       record.Verdict
}

// markOf takes nil for a check that a record lacks.
func markOf(result *record.Result) mark {
	if result == nil {
		return mark{"absent", "the record lacks this check", ""}
	}
	switch verdict := result.Verdict; {
	case isAccepted(*result):
		return mark{string(verdict) + "*", "an accepted risk", verdict}
	case verdict == record.Breached:
		return mark{"BREACHED", "a witness outside has proof", verdict}
	case verdict == record.Exposed:
		return mark{"EXPOSED", "a control is weaker than required", verdict}
	case verdict == record.Held:
		return mark{"held", "no route was found, or the control is in place", verdict}
	case verdict == record.NotApplicable:
		return mark{"n/a", "no such thing here", verdict}
	case verdict == record.OutOfScope:
		return mark{"-", "left out", verdict}
	}
	return mark{"NOT TESTED", "unknown, which is never held", record.NotTested}
}

// marksUsed returns the legend of a table.
func marksUsed(areas []comparedArea) []mark {
	var marks []mark
	for _, area := range areas {
		for _, check := range area.checks {
			for _, result := range check.Results {
				if m := markOf(result); !slices.Contains(marks, m) {
					marks = append(marks, m)
				}
			}
		}
	}
	order := []record.Verdict{record.Breached, record.Exposed, record.NotTested, record.Held, record.NotApplicable, record.OutOfScope, ""}
	slices.SortFunc(marks, func(a, b mark) int {
		return cmp.Or(slices.Index(order, a.verdict)-slices.Index(order, b.verdict), strings.Compare(a.word, b.word))
	})
	return marks
}

func legendWords(areas []comparedArea) string {
	return strings.Join(mapped(marksUsed(areas), func(m mark) string { return m.word + ": " + m.meaning + "." }), " ")
}

// sharedResult is a result that reads the same for several deployments.
type sharedResult struct {
	mark    mark
	result  record.Result
	columns []int
}

func (s sharedResult) who(labels []string) string {
	if len(s.columns) == len(labels) && len(labels) > 2 {
		return fmt.Sprintf("all %d", len(labels))
	}
	return strings.Join(mapped(s.columns, func(column int) string { return labels[column] }), ", ")
}

// sharedResults says each thing once, in the order of the deployments. Results are the same when all
// of them that is shown is the same.
func sharedResults(check record.ComparedCheck, evidence Evidence) []sharedResult {
	var shared []sharedResult
	places := map[string]int{}
	var key []byte
	add := func(texts ...string) {
		for _, text := range texts {
			key = append(append(key, text...), 0xff) // which UTF-8 never has
		}
	}
	for column, result := range check.Results {
		m := markOf(result)
		result = cmp.Or(result, &record.Result{Reason: m.meaning})
		key = key[:0]
		if add(m.word, result.Reason); evidence == AllEvidence {
			for _, e := range particulars(*result) {
				add(e.label)
				add(e.values...)
			}
			for _, attempt := range result.Attempts {
				add(attempt.Name, string(attempt.Verdict), attempt.Evidence, attempt.Probe, controlOutcome(attempt.Control))
			}
		}
		i, known := places[string(key)]
		if !known {
			i, shared = len(shared), append(shared, sharedResult{mark: m, result: *result})
			places[string(key)] = i
		}
		shared[i].columns = append(shared[i].columns, column)
	}
	return shared
}

// ModelMismatch lists how the threat models of two files differ, in lines that are safe to print.
func ModelMismatch(mismatch *record.ModelMismatchError, first, other string) string {
	var text strings.Builder
	listed, rest := leadingItems(mismatch.Facts, false)
	for _, fact := range listed {
		before, after := factSides(fact, false)
		line := fmt.Sprintf("%s is %s in %s, and %s in %s", fact.Fact, before, first, after, other)
		if before == "" {
			line = fmt.Sprintf("%s: only %s has %s", fact.Fact, other, after)
		} else if after == "" {
			line = fmt.Sprintf("%s: only %s has %s", fact.Fact, first, before)
		}
		text.WriteString("  " + Plain(line) + "\n")
	}
	if rest != "" {
		fmt.Fprintf(&text, "  and %d more\n", len(mismatch.Facts)-len(listed))
	}
	return text.String()
}
