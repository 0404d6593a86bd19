package sandcheck

import (
	"context"
	"io"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/record"
)

// Inspect judges the sandboxes that configuration files describe, on any system. It runs and fetches nothing. Of
// the options it uses Name, ModelFile, Only, Strict, Folder and Environment. It fails if the context ends.
func Inspect(ctx context.Context, files Files, options Options) (*Inspection, error) {
	batch, err := run.Inspect(ctx, run.Files(files), run.Options(options))
	if err != nil {
		return nil, err
	}
	return &Inspection{Name: batch.Name, Records: batch.Records, Errors: batch.Errors, Skipped: batch.Skipped}, nil
}

// Files name configuration files. Kubernetes manifests among them are judged together.
type Files struct {
	// Paths are files, folders to search, or "-" for Stdin.
	Paths []string
	// Service limits the records to the service, workload or container of this name.
	Service string
	Stdin   io.Reader
}

// Inspection is what came of some files. One that cannot be read does not lose the others' records.
type Inspection struct {
	// Name says what was asked for.
	Name string
	// Records has one for each sandbox.
	Records []*record.Record
	// Errors are about the inputs that gave no record, and Skipped about templates and patches that a search found.
	Errors, Skipped []string
}

// Outcome is the worst of the records'. With an error, or with no record, it is no pass.
func (i *Inspection) Outcome() record.Outcome {
	return report.Batch{Records: i.Records, Errors: i.Errors}.Outcome()
}
