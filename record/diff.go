package record

import (
	"io"
	"slices"
	"time"
)

// Difference is what changed from one record to another.
type Difference struct {
	Format string `json:"format"`
	// Worse is true when a check got worse, a fault is new, or a pass is a pass no more.
	Worse bool    `json:"worse"`
	Old   Summary `json:"old"`
	New   Summary `json:"new"`
	// Checks are in the order of the newer record, and then those that only the older has.
	Checks     []CheckChange `json:"checks"`
	NewFaults  []Fault       `json:"new_faults"`
	GoneFaults []Fault       `json:"gone_faults"`
	// Parts is empty when the two records describe the same deployment under the same threat model.
	Parts []PartChange `json:"parts"`
	// Gates are those of the newer record.
	Gates []Gate `json:"gates,omitempty"`
}

// Summary identifies a record in a difference or a comparison.
type Summary struct {
	Name string    `json:"name"`
	Kind Kind      `json:"kind"`
	Date time.Time `json:"date"`
	// Outcome is the one that follows from the results, whatever the record claims.
	Outcome     Outcome `json:"outcome"`
	Partial     bool    `json:"partial"`
	ToolVersion string  `json:"tool_version"`
}

func (r *Record) summary() Summary {
	return Summary{Name: r.Name, Kind: r.Kind, Date: r.Date, Outcome: r.Conclude(), Partial: r.Partial, ToolVersion: r.Tool.Version}
}

// Diff finds what changed. It derives outcomes and facts anew, and reads no stored digest.
func Diff(older, newer *Record) *Difference {
	d := &Difference{
		Format: "sandcheck.diff/v1", Old: older.summary(), New: newer.summary(), Parts: changedParts(older, newer),
		NewFaults: faultsBeyond(newer.Faults, older.Faults), GoneFaults: faultsBeyond(older.Faults, newer.Faults), Gates: newer.Gates,
	}
	d.Checks = changedChecks(older.Results, newer.Results, d.Changed(PartThreatModel))
	d.Worse = len(d.NewFaults) > 0 || d.Old.Outcome == Passed && d.New.Outcome != Passed ||
		slices.ContainsFunc(d.Checks, func(change CheckChange) bool { return change.Direction == Worse })
	return d
}

// Changed reports whether a part is among those that changed.
func (d *Difference) Changed(part Part) bool {
	return slices.ContainsFunc(d.Parts, func(change PartChange) bool { return change.Part == part })
}

// Empty reports whether nothing changed but names, dates and what varies from run to run.
func (d *Difference) Empty() bool {
	return len(d.Checks)+len(d.NewFaults)+len(d.GoneFaults)+len(d.Parts) == 0 && d.Old.Outcome == d.New.Outcome
}

// Encode writes the difference as indented JSON that is safe to print on a terminal.
func (d *Difference) Encode(w io.Writer) error { return encode(w, "difference", d, indentation) }

func faultsBeyond(faults, others []Fault) []Fault {
	known := map[string]bool{}
	for _, other := range others {
		known[steady(other.Message)] = true
	}
	return slices.DeleteFunc(append([]Fault{}, faults...), func(fault Fault) bool { return known[steady(fault.Message)] })
}
