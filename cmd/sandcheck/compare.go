package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/record"
)

func compareCommand() *cobra.Command {
	var format report.Format
	var verbose bool
	cmd := &cobra.Command{
		Use:   "compare [flags] RECORD...",
		Short: "Set several records side by side, check by check",
		Long: `Set deployments side by side, in the order given, down to each check and its evidence. There is no
score and no ranking. A folder stands for the .json files directly in it, in the order of their names.
A file may hold JSON Lines, and "-" is standard input.

All records must have been made under the same threat model.

Exit codes: 0 compared, whatever the verdicts; 2 bad input, or different threat models.`,
		Example: "  sandcheck compare srt.json codex.json\n  sandcheck compare --format html records/ > comparison.html",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the records, or a folder of them, as in `sandcheck compare a.json b.json`")
			}
			comparison, err := compareFiles(cmd, args)
			if err != nil {
				return err
			}
			evidence := report.NotableEvidence
			if verbose {
				evidence = report.AllEvidence
			}
			return writeComparison(cmd.OutOrStdout(), format, comparison, evidence)
		},
	}
	addFormatFlag(cmd, &format, comparisonFormats()...)
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "show every check's evidence, with each attempt and its baseline")
	return cmd
}

func comparisonFormats() []report.Format {
	return []report.Format{report.AsText, report.AsMarkdown, report.AsHTML, report.AsJSON}
}

// writeComparison gives HTML and JSON all the evidence.
func writeComparison(w io.Writer, format report.Format, c *record.Comparison, evidence report.Evidence) error {
	switch format {
	case report.AsJSON:
		return c.Encode(w)
	case report.AsHTML:
		return report.ComparisonHTML(w, c)
	case report.AsMarkdown:
		return report.ComparisonMarkdown(w, c, evidence)
	}
	return report.ComparisonText(w, c, evidence, report.StyleFor(w))
}

func compareFiles(cmd *cobra.Command, paths []string) (*record.Comparison, error) {
	records, files, err := loadSeveral(cmd, paths)
	if err != nil {
		return nil, err
	}
	comparison, err := record.Compare(records...)
	if mismatch, ok := errors.AsType[*record.ModelMismatchError](err); ok {
		first, other := report.Plain(files[0]), report.Plain(files[mismatch.Index])
		if (records[0].Kind == record.KindScore) != (records[mismatch.Index].Kind == record.KindScore) {
			return nil, fmt.Errorf("one of %s and %s is a score, which has no check in common with the other; compare scores with scores", first, other)
		}
		return nil, fmt.Errorf("%s and %s were made under different threat models, so their verdicts cannot be compared:\n%s"+
			"run both with the same --model, or see all that differs with `sandcheck diff`", first, other, report.ModelMismatch(mismatch, first, other))
	} else if err != nil {
		return nil, err
	}
	for i, file := range files {
		comparison.Deployments[i].File = file
	}
	return comparison, nil
}
