package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/record"
)

// differencesFromRelease says where a record is not what this release's catalogue and fingerprint make of it.
func differencesFromRelease(rec *record.Record) []string {
	var found []string
	if !IsOutsideCatalogue(rec) {
		found = differencesFromCatalogue(rec)
	}
	derived := *rec
	if derived.Finish(); derived.Fingerprint != rec.Fingerprint {
		found = append(found, "the fingerprint does not follow from the rest of the record")
	}
	return found
}

func differencesFromCatalogue(rec *record.Record) []string {
	var found []string
	results := map[string]record.Result{}
	ids := check.IDs()
	for _, result := range rec.Results {
		if results[result.Check] = result; !slices.Contains(ids, result.Check) {
			found = append(found, fmt.Sprintf("%.80q is not in the catalogue", result.Check))
		}
	}
	for _, c := range check.Catalogue() {
		if result, ok := results[c.ID]; !ok {
			found = append(found, c.ID+" has no result")
		} else if difference := differenceFromCheck(rec, c, result); difference != "" {
			found = append(found, c.ID+" "+difference)
		}
	}
	return found
}

func differenceFromCheck(rec *record.Record, c check.Check, result record.Result) string {
	model, only := rec.ThreatModel, rec.Options.Only
	inScope := model.Considers(c.Threats...) && (c.Required == nil || c.Required(model.Require)) &&
		(len(only) == 0 || slices.ContainsFunc(only, func(prefix string) bool { return strings.HasPrefix(c.ID, prefix) }))
		// In the area of isolation, a check that has attempts cannot hold without them.
	heldByProof := result.Verdict == record.Held && (result.Method == record.Proof || c.Inspect == nil || c.Area == record.Isolation && c.Attempts != nil)
	// The check that compares two starts rests on the attempts of the others.
	needsAttempt := c.Uses != check.SecondStart && !c.FromDrills() && (result.Verdict == record.Breached || heldByProof)
	switch {
	case result.Essential != rec.IsEssential(c.ID, c.Essential):
		return fmt.Sprintf("has essential set to %t, unlike the catalogue", result.Essential)
	case inScope && result.Verdict == record.OutOfScope:
		return "is out-of-scope, but the threat model and the options ask for it"
	case !inScope && result.Verdict != record.OutOfScope:
		return fmt.Sprintf("is %s, but the threat model or --only leaves it out", result.Verdict)
	case c.FromDrills() && (result.Verdict == record.Held || result.Verdict == record.Breached) && !check.NamesDrill(result):
		return fmt.Sprintf("is %s, but names no drill", result.Verdict)
	case needsAttempt && !slices.ContainsFunc(result.Attempts, func(a record.Attempt) bool { return a.Verdict == result.Verdict }):
		return fmt.Sprintf("is %s, but none of its attempts is", result.Verdict)
	}
	return ""
}
