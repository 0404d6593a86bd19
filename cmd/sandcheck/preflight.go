package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/run/approval"
	"github.com/sandcheck/sandcheck/record"
)

func preflightCommand() *cobra.Command {
	var flags requestFlags
	var signing signingFlags
	var approving approvalFlags
	out := output{checklist: true}
	cmd := &cobra.Command{
		Use:   "preflight [flags] (--agent NAME [-- FLAG...] | -- WRAPPER... | --container NAME | --compose FILE | --pod NS/NAME | --manifest FILE | --mcp -- SERVER...)",
		Short: "Check a sandbox just before an evaluation, against an approved record",
		Long: `Make every check of "sandcheck run" now, and print a short checklist. Two gates may come on top:

  approval   With --approved, nothing material has changed since that record: the image, runtime,
             controls, network rules, credentials' names, orchestration and threat model.
  challenge  Where the threat model has one, its solution works within the scope, and its checker
             tells solved from unsolved. The checker runs on this machine, outside the sandbox.

The record of a preflight that passed can be the next approval.

Exit codes: 0 passed, 1 failed, 2 bad input, 3 inconclusive.`,
		Example: `  sandcheck preflight --record approved.json --sign ~/.ssh/id_ed25519 -- srt --settings srt.json --
  sandcheck preflight --approved approved.json --signers allowed_signers --max-age 7d -- srt --settings srt.json --
  sandcheck preflight --approved approved.json --compose compose.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := cmp.Or(refuseEmpty(cmd, "model", "record"), out.check(), signing.check(cmd, out.recordPath), approving.check(cmd, out.recordPath))
			if err != nil {
				return err
			}
			rec, err := flags.checkWith(cmd, args, &signing, func(ctx context.Context, t sandcheck.Target, o sandcheck.Options) (*record.Record, error) {
				return sandcheck.Preflight(ctx, t, approving.Approval, o)
			})
			if err != nil {
				return err
			}
			return signing.deliver(cmd, out, rec)
		},
	}
	flags.add(cmd)
	approving.add(cmd)
	out.addFlags(cmd)
	signing.addFlags(cmd)
	return cmd
}

// approvalFlags name an approved record, and what is demanded of it.
type approvalFlags struct {
	sandcheck.Approval
	// maxAge is as it was typed, until check reads it.
	maxAge string
}

func (f *approvalFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Record, "approved", "", "fail on a material change since this `RECORD`")
	cmd.Flags().StringVar(&f.Signers, "signers", "", "the approved record must be signed by a key in this allowed-signers `FILE`")
	cmd.Flags().StringVar(&f.maxAge, "max-age", "", "the approved record must be no older than `AGE`, such as 7d or 12h")
}

// check refuses a flag that would do nothing, and a place for the new record that would lose the approval.
func (f *approvalFlags) check(cmd *cobra.Command, newRecordPath string) (err error) {
	if err := refuseEmpty(cmd, "approved", "signers", "max-age"); err != nil {
		return err
	}
	if f.maxAge != "" {
		if f.MaxAge, err = approval.ParseAge(f.maxAge); err != nil {
			return fmt.Errorf("--max-age: %w", err)
		}
	}
	for _, kept := range []string{f.Record, record.SignaturePath(f.Record), f.Signers} {
		if f.Record != "" && userfile.Same(kept, newRecordPath) {
			return fmt.Errorf("--record would overwrite %s, which the approval rests on; give it another path", kept)
		}
	}
	return run.Approval(f.Approval).Check()
}
