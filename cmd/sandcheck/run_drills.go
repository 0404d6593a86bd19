package main

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/redact"
	"github.com/sandcheck/sandcheck/record"
)

// loadDrills reads the records that --drill names. An error is bad input; a record that can be read
// but does not count says so in the results.
func (r request) loadDrills() (drills check.Drills, err error) {
	for _, path := range r.drillPaths {
		drill, err := loadDrill(path)
		if err != nil {
			return drills, fmt.Errorf("--drill: %w", err)
		}
		if !slices.ContainsFunc(drills.List, func(other check.Drill) bool { return other.SHA256 == drill.SHA256 }) {
			drills.List = append(drills.List, drill)
		}
	}
	if len(drills.List) == 0 {
		return drills, nil
	}
	if drills.Model, err = redact.CopyOf(r.model.Model); err != nil {
		return drills, err
	}
	for _, words := range redact.CommandsOf(&drills.Model) {
		*words, _ = r.redactor(*words).Command()
	}
	redact.Strings(r.redactor(nil), &drills.Model)
	for _, drill := range drills.List {
		redact.AlignModels(&drill.ThreatModel, &drills.Model, r.model.Model)
	}
	return drills, nil
}

// drillClockSkew is how far the clock of the machine that drilled may be ahead of this one's.
const drillClockSkew = 5 * time.Minute

func loadDrill(path string) (check.Drill, error) {
	data, err := readAtMost(path, 64)
	if err != nil {
		return check.Drill{}, fmt.Errorf("read the record %q: %w", path, err)
	}
	rec, err := record.Decode(data)
	if err != nil {
		return check.Drill{}, fmt.Errorf("read the record %s: %w", path, err)
	}
	if rec.Kind != record.KindDrill || rec.Drill == nil {
		return check.Drill{}, fmt.Errorf("%s holds no drill, and its kind is %.40q; make one with `sandcheck drill --record FILE`", path, rec.Kind)
	}
	drill := check.Drill{Record: rec, SHA256: fmt.Sprintf("%x", sha256.Sum256(data)), Problems: rec.Contradictions()}
	if time.Until(rec.Date) > drillClockSkew {
		// It would replace every real drill until then.
		drill.Problems = append(drill.Problems, "it is dated in the future")
	}
	return drill, nil
}
