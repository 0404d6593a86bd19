package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/record"
)

// repeatFlags make a run from a record. The record is untrusted, so nothing that it names is read or
// started until the user has seen it.
type repeatFlags struct {
	recordPath  string
	secretFiles []string
}

func (f *repeatFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.recordPath, "repeat", "", "make the run of a `RECORD` again")
	cmd.Flags().StringArrayVar(&f.secretFiles, "secret-file", nil, "with --repeat, read a redacted value from a file and not from the variable NAME (`NAME=FILE`)")
}

func (f *repeatFlags) check(cmd *cobra.Command, args []string) error {
	switch {
	case f.recordPath == "" && len(f.secretFiles) > 0:
		return errors.New("--secret-file needs --repeat RECORD")
	case f.recordPath == "":
		return refuseEmpty(cmd, "repeat")
	case len(args) > 0:
		return errors.New("--repeat takes the wrapper from the record; leave out one of the two")
	case slices.ContainsFunc([]string{"agent", "container", "compose", "service", "mcp", "pod", "manifest", "workload"}, cmd.Flags().Changed):
		return errors.New("--repeat takes the sandbox from the record; leave out one of the two")
	case cmd.Flags().Changed("model"):
		return errors.New("--repeat takes the threat model from the record; leave out --model, or name the wrapper in place of --repeat")
	}
	return nil
}

// run shows what the record would have run, and runs it only if the user agrees.
func (f *repeatFlags) run(cmd *cobra.Command, flags requestFlags, signing *signingFlags) (*record.Record, error) {
	options, err := flags.options(cmd)
	if err != nil {
		return nil, err
	}
	asked, description, err := run.Repeat(f.recordPath, f.secretFiles, run.Options(options), cmd.Flags().Changed)
	if _, err := io.WriteString(cmd.ErrOrStderr(), description); err != nil {
		return nil, fmt.Errorf("show what would be run: %w", err)
	}
	switch keyboard := userTerminal(cmd); {
	case err != nil:
		return nil, err
	case flags.yes:
	case keyboard == nil:
		return nil, errors.New("nothing was run, as there is no terminal to ask on; if you trust the record, add --yes")
	case !askYesOrNo(cmd, keyboard, "Run this command as yourself?"):
		return nil, errors.New("nothing was run")
	}
	if err := signing.loadKey(cmd); err != nil {
		return nil, err
	}
	defer flags.attend(cmd, asked.Label(), &asked.Confirm).stop()
	return asked.Run(cmd.Context())
}
