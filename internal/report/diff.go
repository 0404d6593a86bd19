package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// This file has what every form of a difference says. Nothing here is escaped.

// mostListed bounds a list of facts or attempts, unless the report is verbose.
const mostListed = 12

// leadingItems returns the items to list, and a remark on the rest.
func leadingItems[T any](items []T, verbose bool) ([]T, string) {
	if verbose || len(items) <= mostListed+1 {
		return items, ""
	}
	return items[:mostListed], fmt.Sprintf("and %d more; -v lists all", len(items)-mostListed)
}

func outcomeWords(s record.Summary) string {
	return string(s.Outcome) + textIf(s.Partial, " (partial)")
}

func summaryWords(s record.Summary) string {
	return joined(", ", s.Name, outcomeWords(s), s.Date.UTC().Format("2006-01-02 15:04 MST"), prefixed("sandcheck ", s.ToolVersion))
}

// standingOrAbsence takes nil for a check that a record lacks.
func standingOrAbsence(result *record.Result) string {
	switch {
	case result == nil:
		return "absent"
	case result.Fails() && result.Accepted != nil:
		return string(result.Verdict) + " (acceptance expired)"
	}
	return standing(*result)
}

func directionTag(d record.Direction) cell {
	switch d {
	case record.Worse:
		return cell{"WORSE", margin, red}
	case record.Better:
		return cell{"better", margin, green}
	default:
		return cell{"changed", margin, cyan}
	}
}

// changeGroups puts the worse first. Checks that changed alike share a group, as when a sandbox did
// not start.
func changeGroups(d *record.Difference) [][]record.CheckChange {
	order := []record.Direction{record.Worse, record.Neither, record.Better}
	changes := slices.SortedStableFunc(slices.Values(d.Checks), func(a, b record.CheckChange) int {
		return slices.Index(order, a.Direction) - slices.Index(order, b.Direction)
	})
	return groupBy(changes, func(change record.CheckChange) [5]string {
		fails := change.New != nil && change.New.Verdict.IsFailure()
		alone := textIf(len(change.Attempts) > 0 || fails, change.Check)
		return [5]string{string(change.Direction), transition(change), change.Why, reasonOf(change.New), alone}
	})
}

func transition(change record.CheckChange) string {
	if standingOrAbsence(change.Old) == standingOrAbsence(change.New) {
		return "still " + standingOrAbsence(change.New)
	}
	return standingOrAbsence(change.Old) + " → " + standingOrAbsence(change.New)
}

func reasonOf(result *record.Result) string {
	if result == nil {
		return ""
	}
	return result.Reason
}

func changeTitle(group []record.CheckChange) string {
	if len(group) > 1 {
		return fmt.Sprintf("%d checks", len(group))
	}
	return group[0].Check
}

// changeDetails say what is behind a group's change.
func changeDetails(group []record.CheckChange, verbose bool) []entry {
	change := group[0]
	var details []entry
	if len(group) > 1 {
		details = append(details, entry{"checks", one(", ", mapped(group, func(c record.CheckChange) string { return c.Check })...)})
	} else if reasonOf(change.Old) != reasonOf(change.New) && (verbose || change.Old != nil && change.Old.Verdict != record.Held) {
		details = append(details, entry{"was", one("", reasonOf(change.Old))})
	}
	details = append(details, entry{"now", one("", reasonOf(change.New))})
	// Under a new verdict, the reason has named the attempts already.
	if verbose || change.Old != nil && change.New != nil && change.Old.Verdict.IsFailure() == change.New.Verdict.IsFailure() {
		details = append(details, entry{"tried", attemptChanges(change.Attempts, verbose)})
	}
	if len(group) == 1 && change.Direction == record.Worse && change.New != nil {
		details = append(details, entry{"fix", one("", change.New.Fix)})
	}
	return details
}

func attemptChanges(attempts []record.AttemptChange, verbose bool) []string {
	isWorse := func(attempt record.AttemptChange) bool { return attempt.Direction == record.Worse }
	worse := slices.DeleteFunc(slices.Clone(attempts), func(attempt record.AttemptChange) bool { return !isWorse(attempt) })
	listed, rest := leadingItems(append(worse, slices.DeleteFunc(slices.Clone(attempts), isWorse)...), verbose)
	word := func(v record.Verdict) string { return cmp.Or(string(v), "not made") }
	return append(mapped(listed, func(attempt record.AttemptChange) string {
		return attempt.Name + ": " + word(attempt.Old) + " → " + word(attempt.New)
	}), one("", rest)...)
}

func partTitle(part record.Part) string { return strings.ReplaceAll(string(part), "_", " ") }

// factSides words the two sides of a change. Either is empty where the fact has no such value.
func factSides(change record.FactChange, verbose bool) (before, after string) {
	side := func(values []string) string {
		listed, rest := leadingItems(values, verbose)
		return joined("; ", append(mapped(listed, func(value string) string {
			if strings.TrimSpace(value) == "" {
				return "(empty)"
			}
			return value
		}), rest)...)
	}
	before, after = side(change.Old), side(change.New)
	if verbose || len(change.Old) != 1 || len(change.New) != 1 || len(before)+len(after) < 2*defaultWidth {
		return before, after
	}
	return withoutCommonEnds(before, after)
}

// withoutCommonEnds leaves of two long texts the words that differ, with one more on each side.
func withoutCommonEnds(a, b string) (string, string) {
	x, y := strings.Split(a, " "), strings.Split(b, " ")
	shorter, head, tail := min(len(x), len(y)), 0, 0
	for head < shorter && x[head] == y[head] {
		head++
	}
	for head+tail < shorter && x[len(x)-1-tail] == y[len(y)-1-tail] {
		tail++
	}
	head, tail = max(head-1, 0), max(tail-1, 0)
	middle := func(words []string) string {
		return strings.Repeat("… ", min(head, 1)) + strings.Join(words[head:len(words)-tail], " ") + strings.Repeat(" …", min(tail, 1))
	}
	return middle(x), middle(y)
}

// diffConclusion returns the last word on a difference, and the sentences that go with it.
func diffConclusion(d *record.Difference) (cell, []string) {
	var sentences []string
	title := cell{text: "NO WORSE", ink: bold}
	switch {
	case d.Empty():
		title.text, sentences = "NO DIFFERENCE", []string{"No verdict and no material part changed."}
	case d.Worse:
		title, sentences = cell{text: "WORSE", ink: red}, []string{whatGotWorse(d)}
	default:
		sentences = []string{"No check got worse."}
	}
	if len(d.Parts) > 0 {
		parts := mapped(d.Parts, func(change record.PartChange) string { return partTitle(change.Part) })
		sentences = append(sentences, "Changed: "+strings.Join(parts, ", ")+".")
	} else if !d.Empty() {
		sentences = append(sentences, "No material part changed.")
	}
	if d.Changed(record.PartThreatModel) {
		sentences = append(sentences, "The threat model changed, so the same verdict may not mean the same.")
	}
	if len(d.Parts) > 0 && len(d.NewFaults)+len(d.GoneFaults) > 0 {
		sentences = append(sentences, "A run with a fault may have missed facts, which then show as changes.")
	}
	for _, gate := range unmetGates(d.Gates) {
		sentences = append(sentences, "In the new record, "+gate+".")
	}
	if d.Old.Partial || d.New.Partial {
		sentences = append(sentences, "A partial record says nothing about the checks that it leaves out.")
	}
	if !d.Worse && d.New.Outcome != record.Passed {
		sentences = append(sentences, "This is not a pass: the new record's outcome is "+string(d.New.Outcome)+".")
	}
	return title, sentences
}

func whatGotWorse(d *record.Difference) string {
	worse := 0
	for _, change := range d.Checks {
		if change.Direction == record.Worse {
			worse++
		}
	}
	return joined(" ",
		textIf(worse > 0, counted(worse, "check", "checks")+" got worse."),
		textIf(len(d.NewFaults) > 0, "The run has a new fault."),
		textIf(d.Old.Outcome != d.New.Outcome, fmt.Sprintf("The outcome went from %s to %s.", d.Old.Outcome, d.New.Outcome)))
}
