package report

import (
	"fmt"
)

// mostReports is how many full reports a person may still page through.
const mostReports = 200

// isAbridged reports whether one report stands for all the records with its conclusions, outside a fleet.
func (b Batch) isAbridged(s Style) bool {
	return !b.Fleet && !s.Verbose && len(b.Records) > mostReports
}

func (b Batch) abridgement(s Style) string {
	return textIf(b.isAbridged(s), fmt.Sprintf("Past %d sandboxes, only the first of those with the same verdicts and faults has a full report; -v prints all.", mostReports))
}
