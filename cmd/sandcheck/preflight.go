package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/approval"
	"github.com/sandcheck/sandcheck/record"
)

func preflightCommand() *cobra.Command {
	var flags requestFlags
	var signing signingFlags
	var approving approvalFlags
	out := output{checklist: true}
	cmd := &cobra.Command{
		Use:   "preflight [flags] (-- WRAPPER... | --container NAME | --compose FILE | --pod NS/NAME | --manifest FILE | --mcp -- SERVER...)",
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
			asked, err := flags.request(cmd, args)
			if err != nil {
				return err
			}
			approved, err := approving.load()
			if err != nil {
				return err
			}
			if err := signing.loadKey(cmd); err != nil {
				return err
			}
			rec, err := flags.runWithProgress(cmd, asked.asPreflight(approved))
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
	recordPath, signersPath, maxAge string
}

func (f *approvalFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.recordPath, "approved", "", "fail on a material change since this `RECORD`")
	cmd.Flags().StringVar(&f.signersPath, "signers", "", "the approved record must be signed by a key in this allowed-signers `FILE`")
	cmd.Flags().StringVar(&f.maxAge, "max-age", "", "the approved record must be no older than `AGE`, such as 7d or 12h")
}

// check refuses a flag that would do nothing, and a place for the new record that would lose the approval.
func (f *approvalFlags) check(cmd *cobra.Command, newRecordPath string) error {
	if err := refuseEmpty(cmd, "approved", "signers", "max-age"); err != nil {
		return err
	}
	switch {
	case f.recordPath == "" && f.signersPath != "":
		return errors.New("--signers needs --approved RECORD, whose signature it checks")
	case f.recordPath == "" && f.maxAge != "":
		return errors.New("--max-age needs --approved RECORD, whose age it bounds")
	}
	for _, kept := range []string{f.recordPath, record.SignaturePath(f.recordPath), f.signersPath} {
		if f.recordPath != "" && isSameFile(kept, newRecordPath) {
			return fmt.Errorf("--record would overwrite %s, which the approval rests on; give it another path", kept)
		}
	}
	return nil
}

// load returns nil if no approval is asked for. An error is bad input; a record that can be read
// but cannot approve fails its gate instead.
func (f *approvalFlags) load() (approved *approval.Approval, err error) {
	if f.recordPath == "" {
		return nil, nil
	}
	approved = &approval.Approval{Path: f.recordPath}
	if f.maxAge != "" {
		if approved.MaxAge, err = approval.ParseAge(f.maxAge); err != nil {
			return nil, fmt.Errorf("--max-age: %w", err)
		}
	}
	v, err := verifyRecord(f.recordPath, f.signersPath, "")
	if err != nil {
		return nil, fmt.Errorf("--approved: %w", err)
	}
	approved.Record, approved.Problems = v.record, v.problems
	if v.signer != nil {
		approved.SignedBy = strings.Join(v.signer.Principals, ", ")
	}
	return approved, nil
}
