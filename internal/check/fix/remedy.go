package fix

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/record"
)

// Remedy is one change that closes a hole.
type Remedy struct {
	Check   string
	Dialect record.Dialect
	// Cause is set where the change is another than the check's usual one.
	Cause record.Cause
	// Places are the paths, addresses or names to which it applies. With none it is meant in general.
	Places []string
}

func (r Remedy) String() string {
	w := wording{places: settingsFor(r.Check, r.Places)}
	if r.Cause != "" {
		return w.causes()[r.Cause]
	}
	return w.in(r.Dialect, r.Check)
}

// For words the usual fix for a check that failed at some places.
func For(checkID string, dialect record.Dialect, places []string) string {
	return Remedy{Check: checkID, Dialect: dialect, Places: places}.String()
}

// Remedies are all needed.
type Remedies []Remedy

func (all Remedies) String() string {
	var texts []string
	for _, r := range all {
		texts = append(texts, r.String())
	}
	return strings.Join(texts, "; also, ")
}

// Adviser finds the remedies for the results of one run.
type Adviser struct {
	Dialect record.Dialect
	// GovernsTools says that the dialect's settings also rule the tools, as an agent's do.
	GovernsTools bool
	// Places has the subjects that a setting names otherwise, and "" for one that it cannot name.
	Places map[string]string
}

// add puts a subject with the others that have its cause.
func (a Adviser) add(all Remedies, checkID string, cause record.Cause, subject string) Remedies {
	i := slices.IndexFunc(all, func(r Remedy) bool { return r.Cause == cause })
	if i < 0 {
		i, all = len(all), append(all, Remedy{Check: checkID, Dialect: a.Dialect, Cause: cause})
	}
	if place, differs := a.Places[subject]; differs {
		subject = place
	}
	if subject != "" {
		all[i].Places = append(all[i].Places, subject)
	}
	return all
}

// ForFailure closes what a result has found. What the user has accepted needs no remedy while something else does.
func (a Adviser) ForFailure(result record.Result, subjects []check.Subject) Remedies {
	var usual, unapplied, byCause, ofTools Remedies
	if len(subjects) > 0 && subjects[0].Dialect != nil {
		a.Dialect = *subjects[0].Dialect
	}
	var forTools Adviser
	if a.GovernsTools {
		forTools.Dialect = a.Dialect
	}
	dealtWith := map[string]bool{}
	for _, finding := range result.Findings {
		isSettled := finding.Accepted && result.Fails()
		dealtWith[finding.Subject] = isSettled || finding.Cause != ""
		if !isSettled && finding.Cause != "" {
			byCause = a.add(byCause, result.Check, finding.Cause, finding.Subject)
		}
	}
	for _, subject := range subjects {
		switch {
		case subject.IsTool:
			ofTools = forTools.add(ofTools, record.ToolsCheck, "", subject.Name)
		case dealtWith[subject.Name]:
		case subject.Unapplied != "":
			unapplied = a.add(unapplied, result.Check, subject.Unapplied, subject.Name)
		default:
			usual = a.add(usual, result.Check, "", subject.Name)
		}
	}
	switch {
	case len(unapplied) > 0:
		// No setting helps while those that are there have no effect.
		return append(unapplied, byCause...)
	case len(usual)+len(byCause)+len(ofTools) == 0:
		return a.add(nil, result.Check, "", "")
	}
	return slices.Concat(usual, byCause, ofTools)
}

// ForUntried closes the openings that a result has left untried, if there are any.
func (a Adviser) ForUntried(result record.Result) (all Remedies) {
	for _, opening := range result.OpenUntried() {
		if opening.Subject == result.Check {
			opening.Subject = ""
		}
		all = a.add(all, result.Check, "", opening.Subject)
	}
	return all
}
