package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/record"
)

func reportCommand() *cobra.Command {
	var out output
	var gate bool
	cmd := &cobra.Command{
		Use:   "report RECORD",
		Short: "Write the report on a saved record, in any format",
		Long: `Write the report on RECORD, a file from --record or --format json. "-" is standard input.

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
			rec, err := awaitRecord(cmd, args[0])
			if err != nil {
				return err
			}
			if err := out.print(cmd, rec); err != nil || !gate {
				return err
			}
			return exitFor(rec.Conclude())
		},
	}
	out.addFormatFlags(cmd)
	cmd.Flags().BoolVar(&gate, "exit-code", false, "exit as the run did: 1 if it failed, 3 if it was inconclusive")
	return cmd
}

// awaitRecord reads a record from a file or, for "-", from standard input. A signal ends the wait for
// a terminal or a pipe that stays silent.
func awaitRecord(cmd *cobra.Command, path string) (*record.Record, error) {
	var rec *record.Record
	done := make(chan error, 1)
	go func() {
		var err error
		if path != "-" {
			rec, err = record.Load(path)
		} else if rec, err = decodeStream(cmd.InOrStdin()); err != nil {
			err = fmt.Errorf("read the record on standard input: %w", err)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return rec, err
	case <-cmd.Context().Done():
		return nil, cmd.Context().Err()
	}
}

func decodeStream(stream io.Reader) (*record.Record, error) {
	const tooLarge = 65 << 20 // for Decode, which names its limit
	data, err := io.ReadAll(io.LimitReader(stream, tooLarge))
	if err != nil {
		return nil, err
	}
	return record.Decode(data)
}
