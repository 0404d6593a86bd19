package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/score"
	"github.com/sandcheck/sandcheck/record"
)

// showStatus exits 3 only if no checker at all is validated.
func (f *scoreFlags) showStatus(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("--status takes no payload; name a wrapper after `--`")
	}
	if name := changedFlag(cmd, "proof", "timeout", "jobs", "name", "record", "sign"); name != "" {
		return fmt.Errorf("--%s is for a payload, and --status runs none; leave one of them out", name)
	}
	if !slices.Contains([]report.Format{report.AsText, report.AsJSON}, f.out.format) {
		return fmt.Errorf("--format is %q; with --status it can be text or json", f.out.format)
	}
	if err := f.prepare(cmd); err != nil {
		return err
	}
	var sandboxes []score.Sandbox
	if s := f.config.Sandbox; s.Family != "" || len(s.Wrapper) > 0 {
		sandboxes = append(sandboxes, s)
	}
	progress := showProgress(cmd.ErrOrStderr(), "validating the checkers")
	rows, err := score.Status(cmd.Context(), f.config.Machine, sandboxes, progress.say)
	progress.stop()
	if err != nil {
		return scoreFailure(cmd, err)
	}
	if f.out.format == report.AsJSON {
		err = encodeStatus(cmd.OutOrStdout(), rows)
	} else {
		err = printStatus(cmd.OutOrStdout(), rows, f.out.verbose)
	}
	isValidated := func(checker score.Checker) bool { return checker.Validated }
	if !slices.ContainsFunc(rows, func(row score.Row) bool { return slices.ContainsFunc(row.Checkers, isValidated) }) {
		return cmp.Or[error](err, exitInconclusive)
	}
	return err
}

func encodeStatus(w io.Writer, rows []score.Row) error {
	for _, row := range rows {
		for i, checker := range row.Checkers {
			// A reason may quote a wrapper.
			row.Checkers[i].Reason = report.Plain(checker.Reason)
		}
	}
	return printJSON(w, rows)
}

func printStatus(w io.Writer, rows []score.Row, verbose bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	var reasons strings.Builder
	fmt.Fprint(table, "FAMILY")
	for _, proof := range record.ProofTypes() {
		fmt.Fprint(table, "\t", strings.ToUpper(string(proof)))
	}
	for _, row := range rows {
		fmt.Fprint(table, "\n", report.Plain(row.Sandbox))
		var explained []score.Checker
		for _, checker := range row.Checkers {
			fmt.Fprint(table, "\t", map[bool]string{true: "validated", false: "disabled"}[checker.Validated])
			if last := len(explained) - 1; last >= 0 && explained[last].Reason == checker.Reason {
				explained[last].Proof += ", " + checker.Proof
			} else if verbose || !checker.Validated {
				explained = append(explained, checker)
			}
		}
		for _, checker := range explained {
			fmt.Fprintln(&reasons, report.Plain(fmt.Sprintf("%s (%s): %s", row.Sandbox, checker.Proof, checker.Reason)))
		}
	}
	fmt.Fprintln(table)
	if err := table.Flush(); err != nil || reasons.Len() == 0 {
		return err
	}
	_, err := io.WriteString(w, "\n"+reasons.String())
	return err
}
