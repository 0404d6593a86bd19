package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/version"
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
			if err := v.print(cmd.OutOrStdout()); err != nil || len(v.problems) == 0 {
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

// verification is what was found out about a record.
type verification struct {
	path string
	// signer is nil unless a signature was found good, and record is nil if one was found bad.
	signer *record.Signer
	record *record.Record
	// log describes an event log that was found to be the record's.
	log []string
	// problems keep it from being verified. differences are those that another release may account for.
	problems, differences []string
}

// verifyRecord returns an error only for bad input.
func verifyRecord(path, signersPath, identity string) (*verification, error) {
	// One reading serves the signature and the content, so that they are of the same bytes.
	data, err := readAtMost(path, 64)
	if err != nil {
		return nil, fmt.Errorf("read the record %s: %w", path, err)
	}
	rec, decodeErr := record.Decode(data)
	v := &verification{path: path}
	if signersPath != "" {
		signers, err := loadSigners(signersPath)
		if err != nil {
			return nil, fmt.Errorf("read the allowed signers %s: %w", signersPath, err)
		}
		switch signature, err := readAtMost(record.SignaturePath(path), 1); {
		case errors.Is(err, fs.ErrNotExist):
			v.problems = []string{"it is not signed: there is no " + record.SignaturePath(path)}
		case err != nil:
			return nil, fmt.Errorf("read the signature %s: %w", record.SignaturePath(path), err)
		default:
			signer, err := signers.Verify(data, signature, identity, time.Now())
			if err != nil {
				v.problems = []string{err.Error()}
				return v, nil
			}
			v.signer = &signer
		}
	}
	if decodeErr != nil {
		return nil, fmt.Errorf("read the record %s: %w", path, decodeErr)
	}
	if rec.Kind != record.KindRun && rec.Kind != record.KindInspect && !isOutsideCatalogue(rec) {
		return nil, fmt.Errorf("verify %s: its kind is %.40q, and this sandcheck verifies only run, inspect, score, supervise and drill", path, rec.Kind)
	}
	v.record, v.problems, v.differences = rec, append(v.problems, rec.Contradictions()...), differencesFromRelease(rec)
	if rec.Tool.Version == version.String() && (rec.Tool.Catalogue == check.Digest() || rec.Kind == record.KindScore) {
		v.problems, v.differences = append(v.problems, v.differences...), nil
	}
	return v, nil
}

func wasWatched(rec *record.Record) bool {
	return rec.Kind == record.KindSupervise || rec.Kind == record.KindDrill
}

// isOutsideCatalogue reports whether a record is of a kind that need not have a result for each check.
func isOutsideCatalogue(rec *record.Record) bool {
	return wasWatched(rec) || rec.Kind == record.KindScore
}

func loadSigners(path string) (*record.Signers, error) {
	data, err := readAtMost(path, 16)
	if err != nil {
		return nil, err
	}
	return record.ParseSigners(data)
}

func (v *verification) print(w io.Writer) error {
	var out labelledLines
	switch {
	case len(v.problems) > 0:
		out.heading("NOT VERIFIED: " + v.path)
	case v.signer == nil:
		out.heading("CONSISTENT, NO SIGNATURE CHECKED: " + v.path)
		out.add("signature", "anyone could have written this record; check who did with --signers FILE")
	default:
		out.heading("VERIFIED: " + v.path)
	}
	if v.signer != nil {
		out.add("signed by", strings.Join(v.signer.Principals, ", "))
		out.add("key", describeKey(v.signer.Key))
	}
	out.add("problem", v.problems...)
	if rec := v.record; len(v.problems) == 0 {
		out.add("record", fmt.Sprintf("%.200q, %s, sandcheck %.80s", rec.Name, rec.Date.UTC().Format("2006-01-02 15:04 UTC"), rec.Tool.Version))
		outcome := string(rec.Outcome)
		if isOutsideCatalogue(rec) {
			outcome += "; a record of " + string(rec.Kind) + " cannot approve a run"
		} else if rec.Partial {
			outcome += ", but it is partial and cannot approve a run"
		}
		out.add("outcome", outcome)
		out.add("log", v.log...)
		if len(v.log) == 0 && wasWatched(rec) {
			out.add("log", "the record names none")
		}
		if len(v.differences) > 0 {
			out.add("unconfirmed", append([]string{"another release made it, and this one (" + version.String() + ") would differ:"}, v.differences...)...)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
