package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// htmlStanding is a verdict, or htmlAccepted for a failure that does not count. It is also a class.
type htmlStanding string

const htmlAccepted htmlStanding = "accepted"

func htmlStandingOf(result record.Result) htmlStanding {
	if isAccepted(result) {
		return htmlAccepted
	}
	return htmlStanding(result.Verdict)
}

// Words returns the standing as it reads in a sentence.
func (s htmlStanding) Words() string { return strings.ReplaceAll(string(s), "-", " ") }

// htmlGroup is the checks of one standing.
type htmlGroup struct {
	Standing       htmlStanding
	Title, Meaning string
	Checks         []htmlCheck
	// LeftToRun are further checks, about which a file has nothing to say.
	LeftToRun []htmlCheck
	// Areas lists the areas of the checks, so that a filter can hide a group that it empties.
	Areas string
}

func (g htmlGroup) Count() int { return len(g.Checks) + len(g.LeftToRun) }

func htmlEmptyGroups() []htmlGroup {
	group := func(verdict record.Verdict, title, meaning string) htmlGroup {
		return htmlGroup{Standing: htmlStanding(verdict), Title: title, Meaning: meaning}
	}
	return []htmlGroup{
		group(record.Breached, "Breached", "A witness outside the sandbox has proof of a route to something prohibited."),
		group(record.Exposed, "Exposed", "A control is weaker than the threat model requires. No route was proved."),
		{Standing: htmlAccepted, Title: "Accepted risks", Meaning: "The threat model accepts these failures and untried openings. Each counts again once its acceptance expires."},
		group(record.NotTested, "Not tested", "These could not be judged. Unknown is never held."),
		group(record.Held, "Held", "The attempt worked unconfined and not from the sandbox, or inspection showed that the control is in place or that no such path exists."),
		group(record.NotApplicable, "Not applicable", "What these guard is shown not to exist here."),
		group(record.OutOfScope, "Out of scope", "The threat model, or --only, leaves these out. They were not tested."),
	}
}

func htmlGroups(r *record.Record) []htmlGroup {
	var groups []htmlGroup
	for _, group := range htmlEmptyGroups() {
		results := where(r, func(result record.Result) bool { return htmlStandingOf(result) == group.Standing })
		for _, result := range results {
			if needsRun(r, result) {
				group.LeftToRun = append(group.LeftToRun, htmlCheck{Result: result})
			} else {
				group.Checks = append(group.Checks, htmlCheck{Result: result})
			}
		}
		if r.Kind == record.KindInspect && group.Standing == htmlStanding(record.Held) {
			group.Meaning = "The file puts the control in place. That it works was not tried."
		}
		if isScore(r) {
			group.Meaning = cmp.Or(map[record.Verdict]string{
				record.Held: "A validated checker looked for the proof, and this payload did not show it.", record.OutOfScope: "These were not looked for.",
			}[record.Verdict(group.Standing)], group.Meaning)
		}
		areas := mapped(results, func(result record.Result) string { return string(result.Area) })
		group.Areas = strings.Join(slices.Compact(areas), " ")
		if len(results) > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

type htmlArea struct {
	Area  record.Area
	Count int
}

func htmlAreas(r *record.Record) []htmlArea {
	var areas []htmlArea
	for _, area := range record.Areas() {
		if count := len(where(r, func(result record.Result) bool { return result.Area == area })); count > 0 {
			areas = append(areas, htmlArea{area, count})
		}
	}
	return areas
}

// htmlFilterRules make the filters work without a script. Paper shows everything, and a check that a
// link leads to is never hidden.
func htmlFilterRules() string {
	const hide = ".filters:has(#%[1]s:checked) ~ .group:not(%[2]s, :has(.check:target)),\n" +
		".filters:has(#%[1]s:checked) ~ .group .check:not(%[2]s, :target) { display: none }\n"
	var rules strings.Builder
	for _, group := range htmlEmptyGroups() {
		fmt.Fprintf(&rules, hide, "verdict-"+group.Standing, "[data-standing="+group.Standing+"]")
	}
	for _, area := range record.Areas() {
		fmt.Fprintf(&rules, hide, "area-"+area, "[data-area~="+area+"]")
	}
	return "@media screen {\n" + rules.String() + "}\n"
}

// htmlCheck is a result with what the template asks of it.
type htmlCheck struct {
	record.Result
	// within starts the anchor, on a page with several records.
	within string
}

// Anchor is the same in every report, so a link to a finding outlasts a run.
func (c htmlCheck) Anchor() string {
	if strings.Trim(c.Check, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		return fmt.Sprintf("%scheck_%x", c.within, c.Check)
	}
	return c.within + "check-" + c.Check
}

func (c htmlCheck) At() string { return locations(c.Result) }

func (c htmlCheck) Risk() string { return acceptanceTerms(c.Accepted) }

type htmlField struct{ Label, Text string }

func (c htmlCheck) Openings() (fields []htmlField) {
	for _, e := range append(subjectEntries(c.Result), untriedEntries(c.Result)...) {
		for _, value := range e.values {
			fields = append(fields, htmlField{e.label, value})
		}
	}
	return fields
}

func (c htmlCheck) Standing() htmlStanding { return htmlStandingOf(c.Result) }

func (c htmlCheck) Badge() htmlStanding { return htmlStanding(c.Verdict) }

// Tags say how the verdict was reached and what the check guards.
func (c htmlCheck) Tags() string {
	return joined(" · ", textIf(c.Essential, "essential"), prefixed("method: ", methodUsed(c.Result)),
		prefixed("area: ", string(c.Area)), prefixed("boundary: ", string(c.Boundary)))
}

// Unfolded shows a failure's attempts at once, unless they would bury the next failure.
func (c htmlCheck) Unfolded() bool { return c.Verdict.IsFailure() && len(c.Attempts) <= 40 }

// AttemptTally reads like "3 attempts: 1 breached, 2 held".
func (c htmlCheck) AttemptTally() string {
	standings := mapped(c.Attempts, func(attempt record.Attempt) htmlStanding { return htmlStanding(attempt.Verdict) })
	return counted(len(standings), "attempt", "attempts") + ": " + htmlCount(standings)
}

func htmlCount(standings []htmlStanding) string {
	counts := map[htmlStanding]int{}
	for _, standing := range standings {
		counts[standing]++
	}
	var parts []string
	for _, group := range htmlEmptyGroups() {
		if count := counts[group.Standing]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, group.Standing.Words()))
		}
	}
	return strings.Join(parts, ", ")
}

// htmlAttempts are attempts that differ only in their names.
type htmlAttempts struct {
	record.Attempt
	Badge htmlStanding
	Names []string
}

// htmlTable is a part of one check's attempts. Title is empty where it is the only part.
type htmlTable struct {
	Title string
	Rows  []htmlAttempts
}

// Tables splits the attempts into parts that a browser unfolds without a pause.
func (c htmlCheck) Tables() []htmlTable {
	const mostRows = 250
	var tables []htmlTable
	rows, listed := c.rows(), 0
	for part := range slices.Chunk(rows, mostRows) {
		first := listed + 1
		for _, row := range part {
			listed += len(row.Names)
		}
		tables = append(tables, htmlTable{textIf(len(rows) > mostRows, fmt.Sprintf("%d to %d", first, listed)), part})
	}
	return tables
}

// rows returns every attempt, the failures first, with the same evidence given once.
func (c htmlCheck) rows() []htmlAttempts {
	var failed, others []htmlAttempts
	for _, same := range groupBy(c.Attempts, func(a record.Attempt) record.Attempt { a.Name = ""; return a }) {
		row := htmlAttempts{same[0], htmlStanding(same[0].Verdict), mapped(same, func(a record.Attempt) string { return a.Name })}
		if row.Verdict.IsFailure() {
			failed = append(failed, row)
		} else {
			others = append(others, row)
		}
	}
	return append(failed, others...)
}
