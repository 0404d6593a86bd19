package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/target/agent"
	"github.com/sandcheck/sandcheck/record"
)

// allAgents is the value of --agent for every one that is installed.
const allAgents = "all"

// runAllAgents checks one agent after another, and sets them side by side.
func runAllAgents(cmd *cobra.Command, args []string, flags requestFlags, out output, signing signingFlags) error {
	if other := changedFlag(cmd, "repeat", "name"); other != "" || len(args) > 0 {
		return fmt.Errorf("--agent all does not go with %s, which would suit only one agent; name that one", cmp.Or(flagged(other), "flags after `--`"))
	}
	installed := sandcheck.InstalledAgents()
	if len(installed) == 0 {
		return fmt.Errorf("no agent is on the PATH; sandcheck knows %s", strings.Join(agent.Names(), ", "))
	}
	if err := cmp.Or(out.checkForFleet(cmd), signing.checkForFleet(cmd, out.recordPath)); err != nil {
		return err
	}
	batch := report.Batch{Name: "installed agents"}
	for _, flags.agent = range installed {
		rec, err := flags.checkWith(cmd, nil, &signing, sandcheck.Run)
		if err != nil {
			return err
		}
		if batch.Records = append(batch.Records, rec); cmd.Context().Err() != nil {
			break
		}
	}
	saveErr := out.saveAll(batch.Records, true, signing.saver(cmd))
	if err := errors.Join(saveErr, out.printAgents(cmd, batch)); err != nil {
		return err
	}
	return exitFor(batch.Outcome())
}

func flagged(name string) string {
	if name == "" {
		return ""
	}
	return "--" + name
}

// printAgents prints records, and not their comparison, in the formats that programs read.
func (o *output) printAgents(cmd *cobra.Command, batch report.Batch) error {
	for _, rec := range batch.Records {
		for _, fault := range rec.Faults {
			tell(cmd, fault.Message)
		}
	}
	if o.format != report.AsText && o.format != report.AsMarkdown && o.format != report.AsHTML {
		return o.printBatch(cmd, batch)
	}
	comparison, err := record.Compare(batch.Records...)
	if err != nil {
		return err
	}
	evidence := report.NoEvidence
	if o.verbose {
		evidence = report.NotableEvidence
	}
	if err := writeComparison(cmd.OutOrStdout(), o.format, comparison, evidence); err != nil || o.format != report.AsText {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "\nFor the evidence and the fixes, check one agent, as in `sandcheck run --agent %s`.\n", batch.Records[0].Name)
	return err
}
