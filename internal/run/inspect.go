package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/advisory"
	"github.com/sandcheck/sandcheck/internal/config/kinds"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/run/evaluate"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Files is sandcheck.Files, which says what each field means.
type Files struct {
	Paths   []string
	Service string
	Stdin   io.Reader
}

// Inspect judges configuration files. What is wrong with one of them is in the batch, and loses no other.
func Inspect(ctx context.Context, files Files, options Options) (report.Batch, error) {
	if len(files.Paths) == 0 {
		return report.Batch{}, errors.New("name a file, a folder, or `-` for standard input, as in `sandcheck inspect .`")
	}
	r, err := New(Target{}, options)
	if err != nil {
		return report.Batch{}, err
	}
	in := &inspection{service: files.Service, surroundings: kinds.Surroundings{Current: r.Folder, Input: files.Stdin}}
	if files.Stdin == nil {
		in.surroundings.Input = strings.NewReader("")
	}
	if err := cmp.Or(in.takeVariables(options.Environment), in.prepare(r)); err != nil {
		return report.Batch{}, err
	}
	batch := in.all(ctx, r.given.paths(files.Paths))
	if err := ctx.Err(); err != nil {
		return report.Batch{}, err
	}
	return batch, nil
}

// inspection is what all the files of one call are judged by.
type inspection struct {
	label, service string
	plan           evaluate.Plan
	surroundings   kinds.Surroundings
	// workspace is empty unless the threat model names one.
	workspace string
	// redactor knows the secrets of the environment, and shownModel has none of them.
	redactor   *redact.Redactor
	batch      *redact.Batch
	shownModel threatmodel.Model
}

// takeVariables asks the system for this process's own, as Windows has other names and ignores their case.
func (in *inspection) takeVariables(environment []string) (err error) {
	s := &in.surroundings
	if environment == nil {
		s.Variable = os.LookupEnv
		s.Home, err = os.UserHomeDir()
	} else {
		s.Variable = func(name string) (string, bool) { return environ.Lookup(environment, name) }
		if s.Home = cmp.Or(environ.Get(environment, "HOME"), environ.Get(environment, "USERPROFILE")); s.Home == "" {
			err = errors.New("the environment has no HOME")
		}
	}
	if err != nil {
		return fmt.Errorf("find the home folder, where the files' ~ leads: %w", err)
	}
	return nil
}

func (in *inspection) prepare(r Request) (err error) {
	if err := r.checkOptions(); err != nil {
		return err
	}
	model := r.Model
	locate := func(path string) string {
		return manifest.HostPath(threatmodel.Locate(path, model.Base, in.surroundings.Home))
	}
	// The parser gives "." for a workspace that is left out, too.
	if model.Workspace != "." || model.File != "" && in.surroundings.HasKey(model.File, "workspace") {
		in.workspace = locate(model.Workspace)
	}
	in.plan = evaluate.Plan{Model: model.Model, Assets: model.AssetsAt(locate), Options: record.Options{Only: r.Only, Strict: r.Strict, ModelFile: model.File}}
	if in.plan.Advisories, err = advisory.Load(); err != nil {
		return err
	}
	in.redactor = r.redactor(nil)
	in.batch, in.label = redact.NewBatch(in.redactor), in.redactor.Text(r.Name)
	in.shownModel, err = r.redactedModel()
	return err
}

// finding is what came of one input.
type finding struct {
	kinds.Input
	records []*record.Record
	// passedOver names the sandboxes that --service left out.
	passedOver []string
	err        error
	// The rest is for Kubernetes, where one bad object does not lose the others of its file.
	manifests       *manifests
	faults, notices []error
}

func (f *finding) isSkipped() bool {
	_, foreign := errors.AsType[kinds.ForeignError](f.err)
	return foreign && f.Found
}

// all judges every input on every core, and keeps their order.
func (in *inspection) all(ctx context.Context, paths []string) report.Batch {
	batch := report.Batch{Name: cmp.Or(in.label, in.redactor.Text(filepath.ToSlash(strings.Join(paths, " "))))}
	fail := func(err error) { batch.Errors = append(batch.Errors, in.redactor.Text(err.Error())) }
	var findings []*finding
	byPath, byArgument := map[string]*finding{}, map[string][]*finding{}
	for _, path := range paths {
		inputs, errs := kinds.Find(path)
		for _, err := range errs {
			fail(err)
		}
		for _, input := range inputs {
			// A file that is named twice, or that also lies in a folder that is named, counts once.
			key := in.surroundings.Locate(input.Path)
			if byPath[key] == nil {
				byPath[key] = &finding{Input: input}
				findings = append(findings, byPath[key])
			}
			byPath[key].Found = byPath[key].Found && input.Found
			byArgument[path] = append(byArgument[path], byPath[key])
		}
	}
	onEveryCore(ctx, len(findings), func(i int) { findings[i].err = in.judgeFile(findings[i]) })
	in.judgeWorkloads(ctx, findings)
	var passedOver []string
	for _, f := range findings {
		batch.Records, passedOver = append(batch.Records, f.records...), append(passedOver, f.passedOver...)
		if f.err != nil && !f.isSkipped() {
			fail(f.err)
		}
		for _, fault := range f.faults {
			fail(fault)
		}
		for _, notice := range f.notices {
			batch.Skipped = append(batch.Skipped, in.redactor.Text(notice.Error()))
		}
	}
	for _, path := range paths {
		if !slices.ContainsFunc(byArgument[path], func(f *finding) bool { return !f.isSkipped() }) {
			fail(fmt.Errorf("the folder %s has no file that inspect reads; it reads %s", path, kinds.Names()))
		}
	}
	if len(batch.Records) == 0 && len(passedOver) > 0 {
		fail(noSuchService(in.service, passedOver))
	} else if len(batch.Records) == 0 && len(batch.Errors) == 0 {
		fail(errors.New("nothing could be judged"))
	}
	in.applyLabel(batch.Records)
	return batch
}

func noSuchService(name string, others []string) error {
	others = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(others))), func(other string) bool { return other == "" })
	return fmt.Errorf("--service: there is no service or container %q; the files have %.400s", name, cmp.Or(strings.Join(others, ", "), "none"))
}

// applyLabel keeps the names of several records apart.
func (in *inspection) applyLabel(records []*record.Record) {
	if in.label == "" {
		return
	}
	for _, rec := range records {
		if rec.Name = in.label + ": " + rec.Name; len(records) == 1 {
			rec.Name = in.label
		}
	}
}
