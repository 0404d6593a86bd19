package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
)

func reportCommand() *cobra.Command {
	var out output
	var gate bool
	cmd := &cobra.Command{
		Use:   "report RECORD",
		Short: "Write the report on a saved record, in any format",
		Long: `Write the report on RECORD, a file from --record or --format json. "-" is standard input.
Several records, in JSON Lines or as the .json files of a folder, make one report.

Exit codes: 0 when the report was written, whatever it says; 2 for bad input. With --exit-code,
those of a run: 0 passed, 1 failed, 3 inconclusive.`,
		Example: `  sandcheck report run.json --verbose
  sandcheck report run.json --format html > report.html
  sandcheck report run.json --format markdown >> "$GITHUB_STEP_SUMMARY"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one record, as in `sandcheck report run.json`, or `-` for standard input")
			}
			if err := out.check(); err != nil {
				return err
			}
			records, _, err := loadSeveral(cmd, args)
			if err != nil {
				return err
			}
			batch := report.Batch{Name: args[0], Records: records}
			if len(records) == 1 {
				err = out.print(cmd, records[0])
			} else {
				err = out.printBatch(cmd, batch)
			}
			if err != nil || !gate {
				return err
			}
			return exitFor(batch.Outcome())
		},
	}
	out.addFormatFlags(cmd)
	cmd.Flags().BoolVar(&gate, "exit-code", false, "exit as the run did: 1 if it failed, 3 if it was inconclusive")
	return cmd
}
