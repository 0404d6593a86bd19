package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/record"
)

// output is where a run's record goes, and in what form.
type output struct {
	format     report.Format
	recordPath string
	verbose    bool
	// checklist shortens the text, unless it is verbose.
	checklist bool
}

func (o *output) addFlags(cmd *cobra.Command) {
	o.addFormatFlags(cmd)
	cmd.Flags().StringVar(&o.recordPath, "record", "", "also save the record at `PATH`")
}

func (o *output) addFormatFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(&o.format), "format", string(report.AsText), "the `FORMAT` to print: "+report.Choices(report.Formats()))
	offerValues(cmd, "format", report.Formats()...)
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, "show every attempt, with its evidence and its baseline")
}

// addFormatFlag is for a command that prints no record. The flag is checked before the command runs.
func addFormatFlag(cmd *cobra.Command, format *report.Format, formats ...report.Format) {
	cmd.Flags().StringVar((*string)(format), "format", string(report.AsText), "what to print: "+report.Choices(formats))
	offerValues(cmd, "format", formats...)
	cmd.PreRunE = func(*cobra.Command, []string) error { return format.CheckAmong(formats...) }
}

// check refuses now what would lose the result later.
func (o *output) check() error {
	if err := o.format.Check(); err != nil || o.recordPath == "" {
		return err
	}
	if o.recordPath == "-" {
		return errors.New("--record names a file; to print the record, use --format json")
	}
	if info, err := os.Stat(o.recordPath); err == nil && info.IsDir() {
		return fmt.Errorf("--record names the folder %s; name a file in it", o.recordPath)
	}
	// With the separator, a file in the folder's place is an error too.
	if _, err := os.Stat(filepath.Dir(o.recordPath) + string(filepath.Separator)); err != nil {
		return fmt.Errorf("--record: %w", err)
	}
	return nil
}

// deliver saves and prints a record, and returns the error that gives its outcome's exit code.
func (o *output) deliver(cmd *cobra.Command, rec *record.Record) error {
	var saveErr error
	if o.recordPath != "" {
		saveErr = rec.Save(o.recordPath)
	}
	printErr := o.print(cmd, rec)
	if o.format != report.AsText {
		// Whoever reads the terminal needs to know why, too.
		for _, fault := range rec.Faults {
			tell(cmd, fault.Message)
		}
		for _, gate := range rec.Gates {
			if gate.Outcome != record.Passed {
				tell(cmd, string(gate.Name)+": "+gate.Reason)
			}
		}
	}
	if err := errors.Join(saveErr, printErr); err != nil {
		return err
	}
	return exitFor(rec.Outcome)
}

func (o *output) print(cmd *cobra.Command, rec *record.Record) error {
	if o.checklist && o.format == report.AsText && !o.verbose {
		return report.Checklist(cmd.OutOrStdout(), rec, o.style(cmd))
	}
	return o.format.Write(cmd.OutOrStdout(), rec, o.style(cmd))
}

func (o *output) style(cmd *cobra.Command) report.Style {
	style := report.StyleFor(cmd.OutOrStdout())
	style.Verbose = o.verbose
	return style
}

func printJSON(w io.Writer, document any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

// tell prints untrusted notes for whoever reads the terminal, a line each.
func tell(cmd *cobra.Command, notes ...string) {
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "sandcheck:", report.Plain(note))
	}
}
