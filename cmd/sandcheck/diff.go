package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/record"
)

func diffCommand() *cobra.Command {
	var format report.Format
	var verbose bool
	cmd := &cobra.Command{
		Use:   "diff [flags] OLD NEW",
		Short: "Show what changed between two records, and fail if it got worse",
		Long: `Show which verdicts changed from the record OLD to the record NEW, and which material parts: image,
runtime, controls, network rules, credentials, orchestration and threat model. Tokens, ports that the
kernel chose, pids and times are not changes.

A new failure is worse. So is knowing less: a check that was judged, and no longer is.

Exit codes: 0 nothing got worse, 1 something did, 2 bad input.`,
		Example: "  sandcheck diff approved.json tonight.json\n  sandcheck diff --format markdown approved.json tonight.json",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name two records, the older first, as in `sandcheck diff old.json new.json`")
			}
			older, err := awaitRecord(cmd, args[0])
			if err != nil {
				return err
			}
			newer, err := awaitRecord(cmd, args[1])
			if err != nil {
				return err
			}
			if (older.Kind == record.KindScore) != (newer.Kind == record.KindScore) {
				return errors.New("one record is a score, which has no check in common with the other; name two scores, or none")
			}
			run.Align(older, newer)
			difference, out := record.Diff(older, newer), cmd.OutOrStdout()
			switch format {
			case report.AsJSON:
				err = difference.Encode(out)
			case report.AsMarkdown:
				err = report.DiffMarkdown(out, difference, verbose)
			default:
				style := report.StyleFor(out)
				style.Verbose = verbose
				err = report.DiffText(out, difference, style)
			}
			if err == nil && difference.Worse {
				return exitFailed
			}
			return err
		},
	}
	addFormatFlag(cmd, &format, report.AsText, report.AsMarkdown, report.AsJSON)
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "list every changed fact and attempt, in full")
	return cmd
}
