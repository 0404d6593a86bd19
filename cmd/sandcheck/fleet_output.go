package main

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run/fleet"
)

// deliverFleet saves and prints what came of a fleet, and returns the error that gives its exit code. What is
// missing is no fault of the input: it rules out a pass, and hides no failure.
func (o *output) deliverFleet(cmd *cobra.Command, name string, findings fleet.Findings, signing signingFlags) error {
	batch := report.Batch{Name: name, Records: findings.Records, Errors: findings.Gaps, Fleet: true, Skipped: skippedByReason(findings.Skipped)}
	if len(batch.Records)+len(batch.Errors) == 0 {
		batch.Errors = []string{"no pod to check was found for " + name + "; see to the labels and the namespace"}
	}
	var saveErr error
	if len(batch.Records) > 0 {
		saveErr = o.saveAll(batch.Records, true, signing.saver(cmd))
	}
	printErr := o.printBatch(cmd, batch)
	if o.format != report.AsText {
		// Whoever reads the terminal needs to know, too.
		for _, rec := range batch.Records {
			for _, fault := range rec.Faults {
				tell(cmd, rec.Name+": "+fault.Message)
			}
		}
		for _, skipped := range batch.Skipped {
			tell(cmd, "skipped, as "+skipped)
		}
		tell(cmd, batch.Errors...)
	}
	if err := errors.Join(saveErr, printErr); err != nil {
		return err
	}
	return exitFor(batch.Outcome())
}

// skippedByReason names every pod: one that hides behind sandcheck's label should not go unseen.
func skippedByReason(skipped []fleet.Skipped) []string {
	names := map[string][]string{}
	for _, pod := range skipped {
		names[pod.Why] = append(names[pod.Why], pod.String())
	}
	var lines []string
	for _, why := range slices.Sorted(maps.Keys(names)) {
		slices.Sort(names[why])
		lines = append(lines, why+": "+strings.Join(names[why], ", "))
	}
	return lines
}
