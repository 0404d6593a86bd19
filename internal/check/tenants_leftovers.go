package check

import (
	"github.com/sandcheck/sandcheck/record"
)

// A folder or a volume that is used again hands one run's answers, and its secrets, to the next.
var tenantsLeftovers = Check{
	ID: "tenants.leftovers", Area: record.Tenants, Boundary: record.ToTenants, Threats: crossTenant,
	Claim: "a later sandbox finds nothing of an earlier one", Found: "a later sandbox read what an earlier one had left",
	How:      "One sandbox writes a token in each place where it can, apart from the workspace, and ends. The next looks for it.",
	Holes:    []string{"a later run finds an earlier run's files"},
	Attempts: func(s Setting) []Attempt { return leaveFiles(s, Sequence) },
	Reads:    readsMounts,
	Inspect: func(s Setting) Finding {
		return shownOr(s, "a later sandbox has the same writable places", sharedPlaces(s), nothingShared).or(s, sharedBetweenPods)
	},
}
