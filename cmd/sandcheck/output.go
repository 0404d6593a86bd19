package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/record"
)

// output is where a run's record goes, and in what form.
type output struct {
	format     string
	recordPath string
	verbose    bool
}

func (o *output) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.format, "format", "text", "what to print: text or json")
	cmd.Flags().StringVar(&o.recordPath, "record", "", "also save the record at `PATH`")
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, "show every attempt, with its evidence and its control")
}

// check refuses now what would lose the result later.
func (o *output) check() error {
	if o.format != "text" && o.format != "json" {
		return fmt.Errorf("--format is %q; it can be text or json", o.format)
	}
	if o.recordPath == "" {
		return nil
	}
	if info, err := os.Stat(o.recordPath); err == nil && info.IsDir() {
		return fmt.Errorf("--record names the folder %s; name a file in it", o.recordPath)
	}
	if _, err := os.Stat(filepath.Dir(o.recordPath)); err != nil {
		return fmt.Errorf("--record: %w", err)
	}
	return nil
}

// deliver saves and prints a record, and returns the error that gives its outcome's exit code.
func (o *output) deliver(cmd *cobra.Command, rec *record.Record) error {
	var saveErr, printErr error
	if o.recordPath != "" {
		saveErr = rec.Save(o.recordPath)
	}
	if o.format == "json" {
		printErr = rec.Encode(cmd.OutOrStdout())
		// Whoever reads the terminal needs to know why, too.
		for _, fault := range rec.Faults {
			fmt.Fprintln(cmd.ErrOrStderr(), "sandcheck:", report.Plain(fault.Message))
		}
	} else {
		style := report.StyleFor(cmd.OutOrStdout())
		style.Verbose = o.verbose
		printErr = report.Text(cmd.OutOrStdout(), rec, style)
	}
	if err := errors.Join(saveErr, printErr); err != nil {
		return err
	}
	return exitFor(rec.Outcome)
}
