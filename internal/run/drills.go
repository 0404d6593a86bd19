package run

import (
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/record"
)

// loadDrills reads the records that --drill names. An error is bad input; a record that can be read
// but does not count says so in the results.
func (r Request) loadDrills() (drills check.Drills, err error) {
	for _, path := range r.Drills {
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
	if drills.Model, err = r.redactedModel(); err != nil {
		return drills, err
	}
	for _, drill := range drills.List {
		redact.AlignModels(&drill.ThreatModel, &drills.Model, r.Model.Model)
	}
	return drills, nil
}

// drillClockSkew is how far the clock of the machine that drilled may be ahead of this one's.
const drillClockSkew = 5 * time.Minute

func loadDrill(path string) (check.Drill, error) {
	data, err := userfile.Read(path, 64)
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

// BlankDrill is the redacted record of a drill that ran no workload.
func (r Request) BlankDrill(faults ...record.Fault) (*record.Record, error) {
	rec := &record.Record{
		Format: record.Format, Kind: record.KindDrill, Name: r.Name, Date: time.Now().UTC().Truncate(time.Second),
		Options: record.Options{ModelFile: r.Model.File}, Tool: record.Tool{Version: version.String()},
		Target:  record.Target{Kind: record.WrapperCommand, Folder: r.Folder, Host: record.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, UID: os.Geteuid()}},
		Results: []record.Result{}, Drill: &record.Drill{}, Faults: faults,
	}
	err := r.removeSecrets(r.redactor(nil), rec)
	rec.Finish()
	return rec, err
}
