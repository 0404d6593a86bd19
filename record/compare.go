package record

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sandcheck/sandcheck/threatmodel"
)

// Comparison sets deployments side by side under one threat model. It neither scores nor ranks them.
type Comparison struct {
	Format      string            `json:"format"`
	ThreatModel threatmodel.Model `json:"threat_model,omitzero"`
	// Deployments are in the order given.
	Deployments []Deployment `json:"deployments"`
	// Checks are those of any record, by area.
	Checks []ComparedCheck `json:"checks"`
}

// Deployment is one record in a comparison.
type Deployment struct {
	Summary
	// File is for the caller to set.
	File            string   `json:"file,omitempty"`
	Target          Target   `json:"target"`
	Score           *Score   `json:"score,omitempty"`
	Faults          []Fault  `json:"faults,omitempty"`
	Gates           []Gate   `json:"gates,omitempty"`
	Deviations      []string `json:"deviations,omitempty"`
	LayersNotTested []string `json:"layers_not_tested,omitempty"`
}

// ComparedCheck is one check across the deployments.
type ComparedCheck struct {
	Check string `json:"check"`
	Area  Area   `json:"area"`
	Claim string `json:"claim"`
	// Results has one entry for each deployment, which is nil if its record lacks the check.
	Results []*Result `json:"results"`
}

// ModelMismatchError says that a record was made under another threat model than the first.
type ModelMismatchError struct {
	// Index is the record's place among those given, from 0.
	Index int
	// Facts have the first record's values as Old, and this one's as New.
	Facts []FactChange
}

func (e *ModelMismatchError) Error() string {
	return fmt.Sprintf("records 1 and %d were made under different threat models", e.Index+1)
}

// Compare sets records side by side. The same verdict means different things under different threat
// models, so it refuses those with a *ModelMismatchError. The result shares memory with the records.
func Compare(records ...*Record) (*Comparison, error) {
	if len(records) == 0 {
		return nil, errors.New("there is no record to compare")
	}
	c := &Comparison{Format: "sandcheck.comparison/v1", ThreatModel: records[0].ThreatModel, Checks: []ComparedCheck{}}
	model := records[0].threatModelFacts()
	rows := map[string]int{}
	for column, r := range records {
		if changed := changedFacts(model, r.threatModelFacts()); len(changed) > 0 {
			return nil, &ModelMismatchError{column, changed}
		}
		c.Deployments = append(c.Deployments, Deployment{
			Summary: r.summary(), Target: r.Target, Score: r.Score, Faults: r.Faults, Gates: r.Gates, Deviations: r.Deviations, LayersNotTested: r.LayersNotTested,
		})
		for i := range r.Results {
			result := &r.Results[i]
			row, known := rows[result.Check]
			if !known {
				row, rows[result.Check] = len(c.Checks), len(c.Checks)
				c.Checks = append(c.Checks, ComparedCheck{result.Check, result.Area, result.Claim, make([]*Result, len(records))})
			}
			c.Checks[row].Results[column] = result
		}
	}
	sortByArea(c.Checks)
	return c, nil
}

// sortByArea puts the areas of a later release last.
func sortByArea(checks []ComparedCheck) {
	places := map[Area]int{}
	for i, area := range Areas() {
		places[area] = i
	}
	for _, check := range checks {
		if _, known := places[check.Area]; !known {
			places[check.Area] = len(places)
		}
	}
	slices.SortStableFunc(checks, func(a, b ComparedCheck) int { return places[a.Area] - places[b.Area] })
}

// Encode writes the comparison as indented JSON that is safe to print on a terminal.
func (c *Comparison) Encode(w io.Writer) error { return encode(w, "comparison", c, indentation) }
