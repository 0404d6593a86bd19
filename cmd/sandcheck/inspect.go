package main

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck"
	"github.com/sandcheck/sandcheck/internal/report"
)

func inspectCommand() *cobra.Command {
	var files sandcheck.Files
	var options sandcheck.Options
	var out output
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
			if err := cmp.Or(refuseEmpty(cmd, "model", "record", "service"), out.checkForBatch(args)); err != nil {
				return err
			}
			files.Paths, files.Stdin = args, cmd.InOrStdin()
			defer limitHeap(cmd.Context())()
			found, err := await(cmd.Context(), func() (*sandcheck.Inspection, error) {
				// Standard input may be a pipe whose writer asks for a password.
				if !slices.Contains(args, "-") {
					defer showProgress(cmd.ErrOrStderr(), "inspecting").stop()
				}
				return sandcheck.Inspect(cmd.Context(), files, options)
			})
			if err != nil {
				return err
			}
			batch := report.Batch{Name: found.Name, Records: found.Records, Errors: found.Errors, Skipped: found.Skipped}
			err = out.deliverBatch(cmd, batch, len(args) > 1 || isFolder(args[0]))
			for _, notice := range batch.Skipped {
				tell(cmd, "not judged: "+notice)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.ModelFile, "model", "m", "", "the threat model `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	flags.StringSliceVar(&options.Only, "only", nil, "make only the checks with these `IDS` or prefixes")
	flags.StringVar(&options.Name, "name", "", "a `LABEL` for the records (default the file's path)")
	flags.StringVar(&files.Service, "service", "", "judge only the service, workload or container with this `NAME`")
	flags.BoolVar(&options.Strict, "strict", false, "take any check that is not tested for inconclusive")
	out.addFormatFlags(cmd)
	flags.StringVar(&out.recordPath, "record", "", "also save the record at `PATH`, which is a folder where there are several")
	return cmd
}
