package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/manifest/kinds"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/record"
)

func inspectCommand() *cobra.Command {
	var asked inspection
	var out output
	var modelFile string
	cmd := &cobra.Command{
		Use:   "inspect [flags] FILE...",
		Short: "Judge configuration files, without running anything",
		Long: `Judge the sandboxes that configuration files describe. A folder is searched for such files, and "-" is
standard input. The kind of each is told from its content: OCI config.json, docker inspect output,
Compose, devcontainer.json, Claude Code settings, srt settings, Codex config.toml or Kubernetes manifests.
Those are judged together, so a policy or a role in one file bears on the pods of another.

Nothing is run or fetched. A file can show a weak control, but only a run proves what holds.

Each sandbox gives one record; --format json prints one on each line.

Exit codes, the worst first: 2 bad input, 1 failed, 3 nothing could be judged, 0 passed.`,
		Example: `  sandcheck inspect .devcontainer/devcontainer.json
  sandcheck inspect compose.yaml --service agent
  docker inspect agent | sandcheck inspect -
  helm template chart | sandcheck inspect -
  sandcheck inspect . --format sarif > sandcheck.sarif`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a file, a folder, or `-` for standard input, as in `sandcheck inspect .`")
			}
			if err := cmp.Or(refuseEmpty(cmd, "model", "record", "service"), out.checkForBatch(args)); err != nil {
				return err
			}
			if err := asked.prepare(cmd, modelFile); err != nil {
				return err
			}
			defer limitHeap(cmd.Context())()
			batch, err := await(cmd.Context(), func() (report.Batch, error) {
				// Standard input may be a pipe whose writer asks for a password.
				if !slices.Contains(args, "-") {
					defer showProgress(cmd.ErrOrStderr(), "inspecting").stop()
				}
				return asked.all(cmd.Context(), args), cmd.Context().Err()
			})
			if err != nil {
				return err
			}
			err = out.deliverBatch(cmd, batch, len(args) > 1 || isFolder(args[0]))
			for _, notice := range batch.Skipped {
				fmt.Fprintln(cmd.ErrOrStderr(), "sandcheck: not judged:", report.Plain(notice))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&modelFile, "model", "m", "", "the threat model `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	flags.StringSliceVar(&asked.plan.Options.Only, "only", nil, "make only the checks with these `IDS` or prefixes")
	flags.StringVar(&asked.label, "name", "", "a `LABEL` for the records (default the file's path)")
	flags.StringVar(&asked.service, "service", "", "judge only the service, workload or container with this `NAME`")
	flags.BoolVar(&asked.plan.Options.Strict, "strict", false, "take any check that is not tested for inconclusive")
	out.addFormatFlags(cmd)
	flags.StringVar(&out.recordPath, "record", "", "also save the record at `PATH`, which is a folder where there are several")
	return cmd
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
