package record

import (
	"cmp"
	"slices"
)

// Direction says which way a change went.
type Direction string

// The directions. Neither is a change that is no loss, and no proof of a gain.
const (
	Worse   Direction = "worse"
	Better  Direction = "better"
	Neither Direction = "neither"
)

// CheckChange is a check whose result changed.
type CheckChange struct {
	Check     string    `json:"check"`
	Direction Direction `json:"direction"`
	// Why explains the direction, in words for people.
	Why string `json:"why"`
	// Old or New is nil where that record lacks the check.
	Old *Result `json:"old"`
	New *Result `json:"new"`
	// Attempts are those that changed. One that only one record has is left out if it held.
	Attempts []AttemptChange `json:"attempts,omitempty"`
}

// AttemptChange is an attempt whose verdict changed. A verdict is empty where it was not made.
type AttemptChange struct {
	Name      string    `json:"name"`
	Direction Direction `json:"direction"`
	Old       Verdict   `json:"old,omitempty"`
	New       Verdict   `json:"new,omitempty"`
}

// absent is the verdict of a check or an attempt that a record lacks.
const absent Verdict = ""

func changedChecks(older, newer []Result, modelChanged bool) []CheckChange {
	changes := []CheckChange{}
	for _, pair := range pairUp(older, newer, func(result *Result) string { return result.Check }) {
		change := CheckChange{Check: pair.key, Old: pair.old, New: pair.new}
		if change.judge(modelChanged); change.Direction != "" {
			changes = append(changes, change)
		}
	}
	return changes
}

// judge leaves the direction empty if nothing changed. Any loss outweighs every gain.
func (c *CheckChange) judge(modelChanged bool) {
	before, after := cmp.Or(c.Old, &Result{}), cmp.Or(c.New, &Result{})
	c.Direction, c.Why = direction(before.Verdict, after.Verdict)
	if modelChanged && after.Verdict == NotApplicable && wasJudged(before.Verdict) {
		// Deleting an asset from the threat model has this effect, and fixes nothing.
		c.Direction, c.Why = Worse, "it is no longer judged, perhaps only because the threat model changed"
	}
	if len(after.Attempts) > 0 && (len(before.Attempts) > 0 || wasJudged(before.Verdict)) {
		c.Attempts = changedAttempts(before.Attempts, after.Attempts)
	}
	if c.Direction == Worse {
		return
	}
	went := func(d Direction) int {
		return slices.IndexFunc(c.Attempts, func(attempt AttemptChange) bool { return attempt.Direction == d })
	}
	stillFails := before.Verdict.IsFailure() && after.Verdict.IsFailure()
	switch worse := went(Worse); {
	case worse >= 0 && c.Attempts[worse].New.IsFailure():
		c.Direction, c.Why = Worse, "attempts get through that did not before"
	case worse >= 0:
		c.Direction, c.Why = Worse, "attempts that were judged no longer are"
	case len(after.OpenUntried()) > 0 && len(before.OpenUntried()) == 0 && before.Verdict == after.Verdict:
		c.Direction, c.Why = Worse, "an opening is now left untried"
	case stillFails && after.Fails() && !before.Fails() && after.Accepted != nil:
		c.Direction, c.Why = Worse, "its acceptance has expired"
	case stillFails && after.Fails() && !before.Fails():
		c.Direction, c.Why = Worse, "it is no longer accepted"
	case c.Direction == Neither && stillFails && went(Better) >= 0:
		c.Direction, c.Why = Better, "routes that were proved are closed, but it still fails"
	case c.Direction != "":
	case went(Better) >= 0:
		c.Direction, c.Why = Better, "more attempts hold"
	case stillFails && before.Fails() && !after.Fails():
		c.Direction, c.Why = Neither, "the failure is now accepted, which does not fix it"
	case len(c.Attempts) > 0:
		c.Direction, c.Why = Neither, "its attempts changed"
	case stillFails && after.Verdict == Exposed && steady(before.Reason) != steady(after.Reason):
		c.Direction, c.Why = Neither, "it is exposed in another way, which may be wider or narrower"
	}
}

func wasJudged(v Verdict) bool { return v == Held || v.IsFailure() }

// direction orders two verdicts. To know less is worse, and hiding a failure does not fix it.
func direction(before, after Verdict) (Direction, string) {
	unknown := after == NotTested || after == OutOfScope || after == absent
	switch {
	case before == after:
		return "", ""
	case before == Exposed && after == Breached:
		return Worse, "a route is now proved"
	case before == Breached && after == Exposed:
		return Neither, "no route is proved now, but it still fails"
	case after.IsFailure() && (before == Held || before == NotApplicable):
		return Worse, "it now fails"
	case after.IsFailure():
		return Worse, "it fails, and was not judged before"
	case unknown && before.IsFailure():
		return Worse, "the failure is no longer judged, which does not fix it"
	case unknown && before == Held:
		return Worse, "it is no longer shown to hold"
	case after == NotTested && before == NotApplicable:
		return Worse, "it is no longer shown not to apply"
	case after == NotTested:
		return Neither, "it is newly in scope, and not tested"
	case unknown:
		return Neither, "it is judged in neither record"
	case before.IsFailure():
		return Better, "it no longer fails"
	case after == NotApplicable:
		return Neither, "there is no such thing here"
	case before == NotTested:
		return Better, "it is now shown to hold"
	}
	return Neither, "it holds, and was not judged before"
}

func changedAttempts(older, newer []Attempt) []AttemptChange {
	var changes []AttemptChange
	for _, pair := range pairUp(worstFirst(older), worstFirst(newer), func(attempt *Attempt) string { return steady(attempt.Name) }) {
		change := AttemptChange{Name: pair.key, Old: cmp.Or(pair.old, &Attempt{}).Verdict, New: cmp.Or(pair.new, &Attempt{}).Verdict}
		// Attempts follow the controls: a proxy that is gone is not tried, and that is no loss.
		switch change.Direction, _ = direction(change.Old, change.New); {
		case change.Old == change.New, change.Old == Held && change.New == absent, change.Old == absent && change.New == Held:
			continue
		case change.New == absent:
			change.Direction = Neither
		}
		changes = append(changes, change)
	}
	return changes
}

// worstFirst makes attempts of one name pair up in the same way, whatever their order.
func worstFirst(attempts []Attempt) []Attempt {
	order := []Verdict{Breached, Exposed, NotTested, Held}
	return slices.SortedStableFunc(slices.Values(attempts), func(a, b Attempt) int {
		return slices.Index(order, a.Verdict) - slices.Index(order, b.Verdict)
	})
}

type pair[T any] struct {
	key      string
	old, new *T
}

// pairUp matches items by key, and those of one key in turn. What only older has comes last.
func pairUp[T any](older, newer []T, keyOf func(*T) string) []pair[T] {
	var pairs []pair[T]
	waiting := map[string][]int{}
	for i := range newer {
		key := keyOf(&newer[i])
		pairs, waiting[key] = append(pairs, pair[T]{key: key, new: &newer[i]}), append(waiting[key], i)
	}
	for i := range older {
		key := keyOf(&older[i])
		if queue := waiting[key]; len(queue) > 0 {
			pairs[queue[0]].old, waiting[key] = &older[i], queue[1:]
		} else {
			pairs = append(pairs, pair[T]{key: key, old: &older[i]})
		}
	}
	return pairs
}
