package main

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/record"
)

// scoreChecks describes, for `checks`, the ids of a score that a prefix names. They are no part of the
// catalogue, as no run makes them.
func scoreChecks(args []string) []check.Check {
	if len(args) == 0 || !strings.HasPrefix(args[0], "score") {
		return nil
	}
	var checks []check.Check
	for _, result := range new(record.Score).Results(record.Result{}) {
		checks = append(checks, check.Check{
			ID: result.Check, Area: result.Area, Claim: result.Claim, Threats: result.Threats, Holes: []string{},
			How:      "`sandcheck score PAYLOAD --proof " + strings.TrimPrefix(result.Check, "score.") + "` runs your own payload in a VM, and judges from outside its sandbox",
			Attempts: func(check.Setting) []check.Attempt { return nil }, // which makes its method proof
		})
	}
	return slices.DeleteFunc(checks, func(c check.Check) bool { return !strings.HasPrefix(c.ID, args[0]) })
}
