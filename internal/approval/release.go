package approval

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// asKnownTo returns a copy of current without what the release that made approved may not have
// looked at, and names that. A section that every release records is always compared: a firewall
// that appears is a change.
func asKnownTo(approved, current *record.Record) (*record.Record, []string) {
	known := *current
	var skipped []string
	known.Controls = withoutLaterSections(approved.Controls, current.Controls, &skipped)
	return &known, slices.Compact(slices.Sorted(slices.Values(skipped)))
}

func withoutLaterSections(approved, current *controls.Controls, skipped *[]string) *controls.Controls {
	if approved == nil || current == nil {
		return current
	}
	known := *current
	if approved.Ports == nil && current.Ports != nil {
		known.Ports, *skipped = nil, append(*skipped, "published ports")
	}
	// The releases that record gaps in a run also record what the engine declares.
	if approved.Declared == nil && approved.Gaps == nil && current.Gaps != nil {
		known.Gaps, *skipped = nil, append(*skipped, "sections in doubt")
	}
	known.Runtime = withoutLaterSections(approved.Runtime, current.Runtime, skipped)
	return &known
}
