package evaluate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/sandcheck/sandcheck/internal/check"
)

// selected reports whether --only takes a check. Each of its entries is an id or the start of one.
func selected(only []string, id string) bool {
	return len(only) == 0 || slices.ContainsFunc(only, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
}

// Select returns the checks that some ids or prefixes name, and refuses one that names none.
func Select(only []string) ([]check.Check, error) {
	ids := check.IDs()
	for _, prefix := range only {
		if prefix == "" || !slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(id, prefix) }) {
			nearest := slices.MinFunc(ids, func(a, b string) int {
				return levenshtein.ComputeDistance(prefix, a) - levenshtein.ComputeDistance(prefix, b)
			})
			return nil, fmt.Errorf("no check is named %q or begins with that; did you mean %s? `sandcheck checks` lists them", prefix, nearest)
		}
	}
	return slices.DeleteFunc(check.Catalogue(), func(c check.Check) bool { return !selected(only, c.ID) }), nil
}

// leftOutByModel says why the threat model does not ask for a check, or returns "".
func leftOutByModel(plan Plan, c check.Check) string {
	if !plan.Model.Considers(c.Threats...) {
		var names []string
		for _, threat := range c.Threats {
			names = append(names, string(threat))
		}
		return "the threat model leaves out " + strings.Join(names, ", ")
	}
	if c.Required != nil && !c.Required(plan.Model.Require) {
		return "the threat model does not require it"
	}
	return ""
}

// active returns the checks to run. To compare two starts it takes all that the threat model asks for.
func active(plan Plan) []check.Check {
	inScope := slices.DeleteFunc(check.Catalogue(), func(c check.Check) bool { return leftOutByModel(plan, c) != "" })
	if slices.ContainsFunc(inScope, func(c check.Check) bool { return c.Uses == check.SecondStart && selected(plan.Options.Only, c.ID) }) {
		return inScope
	}
	return slices.DeleteFunc(inScope, func(c check.Check) bool { return !selected(plan.Options.Only, c.ID) })
}

// withEnforcementWitness adds the check whose attempts show whether policies are enforced, if --only
// has left it out and taken one that needs to know.
func withEnforcementWitness(plan Plan, checks []check.Check) []check.Check {
	isWitness := func(c check.Check) bool { return c.ID == check.EnforcementWitness }
	isNeeded := slices.ContainsFunc(checks, func(c check.Check) bool { return c.Uses == check.DeniedAttempts })
	if !isNeeded || slices.ContainsFunc(checks, isWitness) {
		return checks
	}
	return append(checks, slices.DeleteFunc(check.Catalogue(), func(c check.Check) bool { return !isWitness(c) || leftOutByModel(plan, c) != "" })...)
}
