package report

import (
	"cmp"
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

// htmlPartlyTested is the standing of a boundary at which some checks held and others are unknown.
const htmlPartlyTested htmlStanding = "partly-tested"

// htmlBoundary is what a record says about one side of the sandbox.
type htmlBoundary struct {
	Name     string
	Standing htmlStanding
	Tally    string
	// marked are the checks that the picture names: routes, weak controls, and a few unknowns.
	marked []record.Result
}

// htmlBoundaries returns the four boundaries, the host first, and the failures that lie on none.
func htmlBoundaries(r *record.Record) (boundaries []htmlBoundary, elsewhere []htmlCheck) {
	sides := []record.Boundary{record.ToHost, record.ToNetwork, record.ToControlPlane, record.ToTenants}
	for i, name := range []string{"Host", "Network", "Control plane", "Other tenants"} {
		results := where(r, func(result record.Result) bool { return result.Boundary == sides[i] })
		boundaries = append(boundaries, htmlBoundaryOf(name, results, r.Partial))
	}
	for _, result := range r.Results {
		if result.Verdict.IsFailure() && !slices.Contains(sides, result.Boundary) {
			elsewhere = append(elsewhere, htmlCheck{Result: result})
		}
	}
	return boundaries, elsewhere
}

// htmlBoundaryOf gives a boundary the standing of its weakest check. Accepting a route does not close it.
func htmlBoundaryOf(name string, results []record.Result, partial bool) htmlBoundary {
	const mostUnknownsNamed = 3
	by := map[record.Verdict][]record.Result{}
	for _, result := range results {
		by[result.Verdict] = append(by[result.Verdict], result)
	}
	b := htmlBoundary{
		Name: name, Standing: htmlStanding(record.NotTested), Tally: cmp.Or(htmlCount(mapped(results, htmlStandingOf)), "the record has no check of it"),
		marked: slices.Concat(by[record.Breached], by[record.Exposed]),
	}
	if len(by[record.NotTested]) <= mostUnknownsNamed {
		b.marked = append(b.marked, by[record.NotTested]...)
	}
	for _, verdict := range []record.Verdict{record.OutOfScope, record.NotApplicable, record.NotTested, record.Held, record.Exposed, record.Breached} {
		if len(by[verdict]) > 0 {
			b.Standing = htmlStanding(verdict)
		}
	}
	hasUnknowns := len(by[record.NotTested]) > 0 || partial && len(by[record.OutOfScope]) > 0
	switch {
	case b.Standing == htmlStanding(record.Held) && hasUnknowns:
		b.Standing = htmlPartlyTested
	case b.Standing == htmlStanding(record.NotApplicable) && len(by[record.OutOfScope]) > 0:
		b.Standing = htmlStanding(record.OutOfScope)
	}
	return b
}
