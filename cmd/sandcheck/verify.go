package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/record"
)

func verifyCommand() *cobra.Command {
	var signersPath, identity, logPath string
	cmd := &cobra.Command{
		Use:   "verify RECORD",
		Short: "Check who signed a record, and that it is consistent",
		Long: `Check that RECORD.sig is a signature of RECORD by an allowed signer, and that the record's outcome
follows from its results. Without --signers, no signature is checked.

For a record of supervise or drill, also check that its event log is whole and is that run's. The log
is looked for beside RECORD, then where the run wrote it.

Exit codes: 0 verified, whatever the record's outcome; 1 not verified; 2 bad input.`,
		Example: "  sandcheck verify run.json --signers allowed_signers\n  sandcheck verify run.json --signers allowed_signers --identity ci@example.test\n  sandcheck verify supervised.json --log events.jsonl",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "signers", "identity", "log"); err != nil {
				return err
			}
			if identity != "" && signersPath == "" {
				return errors.New("--identity needs --signers FILE")
			}
			v, err := verifyRecord(args[0], signersPath, identity)
			if err != nil {
				return err
			}
			if err := v.checkLog(logPath); err != nil {
				return err
			}
			if err := v.print(cmd.OutOrStdout()); err != nil || len(v.Problems) == 0 {
				return err
			}
			return exitFailed
		},
	}
	cmd.Flags().StringVar(&signersPath, "signers", "", "the allowed-signers `FILE`, as ssh-keygen reads it")
	cmd.Flags().StringVar(&identity, "identity", "", "accept only a signature by this `PRINCIPAL`")
	cmd.Flags().StringVar(&logPath, "log", "", "the event log's `FILE`, if it was moved")
	return cmd
}

// verification is what was found out about a record and its event log.
type verification struct {
	*run.Verification
	path string
	// log describes an event log that was found to be the record's.
	log []string
}

func verifyRecord(path, signersPath, identity string) (*verification, error) {
	v, err := run.Verify(path, signersPath, identity)
	return &verification{Verification: v, path: path}, err
}

func (v *verification) checkLog(given string) error {
	if v.Record == nil {
		return nil
	}
	description, problems, err := supervise.VerifyLog(v.Record, v.path, given)
	v.log, v.Problems = description, append(v.Problems, problems...)
	return err
}

func wasWatched(rec *record.Record) bool {
	return rec.Kind == record.KindSupervise || rec.Kind == record.KindDrill
}

func (v *verification) print(w io.Writer) error {
	var out report.Labelled
	switch {
	case len(v.Problems) > 0:
		out.Heading("NOT VERIFIED: " + v.path)
	case v.Signer == nil:
		out.Heading("CONSISTENT, NO SIGNATURE CHECKED: " + v.path)
		out.Add("signature", "anyone could have written this record; check who did with --signers FILE")
	default:
		out.Heading("VERIFIED: " + v.path)
	}
	if v.Signer != nil {
		out.Add("signed by", strings.Join(v.Signer.Principals, ", "))
		out.Add("key", describeKey(v.Signer.Key))
	}
	out.Add("problem", v.Problems...)
	if rec := v.Record; len(v.Problems) == 0 {
		out.Add("record", fmt.Sprintf("%.200q, %s, sandcheck %.80s", rec.Name, rec.Date.UTC().Format("2006-01-02 15:04 UTC"), rec.Tool.Version))
		outcome := string(rec.Outcome)
		if run.IsOutsideCatalogue(rec) {
			outcome += "; a record of " + string(rec.Kind) + " cannot approve a run"
		} else if rec.Partial {
			outcome += ", but it is partial and cannot approve a run"
		}
		out.Add("outcome", outcome)
		out.Add("log", v.log...)
		if len(v.log) == 0 && wasWatched(rec) {
			out.Add("log", "the record names none")
		}
		if len(v.Differences) > 0 {
			out.Add("unconfirmed", append([]string{"another release made it, and this one (" + version.String() + ") would differ:"}, v.Differences...)...)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
