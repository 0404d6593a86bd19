package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/fix"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run/evaluate"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func checksCommand() *cobra.Command {
	var format report.Format
	cmd := &cobra.Command{
		Use:       "checks [ID]",
		Short:     "List the checks, or explain one",
		Example:   "  sandcheck checks\n  sandcheck checks egress\n  sandcheck checks credentials.files",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: check.IDs(),
		RunE: func(cmd *cobra.Command, args []string) error {
			checks, err := evaluate.Select(args)
			if ofScore := scoreChecks(args); len(ofScore) > 0 {
				checks = ofScore
			} else if err != nil {
				return err
			}
			exact := slices.IndexFunc(checks, func(c check.Check) bool { return slices.Contains(args, c.ID) })
			if exact >= 0 {
				checks = checks[exact : exact+1]
			}
			switch {
			case format == report.AsJSON:
				return encodeChecks(cmd.OutOrStdout(), checks)
			case exact >= 0:
				return explainCheck(cmd.OutOrStdout(), checks[0])
			}
			return listChecks(cmd.OutOrStdout(), checks)
		},
	}
	addFormatFlag(cmd, &format, report.AsText, report.AsJSON)
	return cmd
}

func listChecks(w io.Writer, checks []check.Check) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CHECK\tMETHOD\tHOLDS WHEN")
	for _, c := range checks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.ID, c.Method(), c.Claim)
	}
	return table.Flush()
}

func explainCheck(w io.Writer, c check.Check) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\n\nholds when\t%s\narea\t%s\nmethod\t%s\n", c.ID, c.Claim, c.Area, c.Method())
	if !slices.Contains(check.IDs(), c.ID) {
		fmt.Fprintf(table, "how\t%s\n", c.How)
		return table.Flush()
	}
	fmt.Fprintf(table, "threats\t%s\n", strings.Trim(fmt.Sprint(c.Threats), "[]"))
	if c.Essential {
		fmt.Fprintln(table, "essential\tno run passes unless this was tested")
	}
	fmt.Fprintf(table, "how\t%s\nfinds\t%s\nfix\t%s\n", c.How, strings.Join(c.Holes, "\n\t"), fix.For(c.ID, "", nil))
	return table.Flush()
}

func encodeChecks(w io.Writer, checks []check.Check) error {
	type entry struct {
		Check     string               `json:"check"`
		Area      record.Area          `json:"area"`
		Claim     string               `json:"claim"`
		Method    record.Method        `json:"method"`
		Threats   []threatmodel.Threat `json:"threats"`
		Essential bool                 `json:"essential"`
		How       string               `json:"how"`
		Holes     []string             `json:"holes"`
	}
	var entries []entry
	for _, c := range checks {
		entries = append(entries, entry{c.ID, c.Area, c.Claim, c.Method(), c.Threats, c.Essential, c.How, c.Holes})
	}
	return printJSON(w, entries)
}
