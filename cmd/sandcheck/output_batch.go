package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/record"
)

// checkForBatch is check for a command whose --record may name a folder.
func (o *output) checkForBatch(inputs []string) error {
	if slices.ContainsFunc(inputs, func(input string) bool { return userfile.Same(input, o.recordPath) && !isFolder(input) }) {
		return fmt.Errorf("--record would overwrite %s, which is to be read; name another path", o.recordPath)
	}
	if o.recordPath == "-" {
		return o.check()
	}
	return o.format.Check()
}

// deliverBatch saves and prints the records, and returns the error that gives the worst exit code.
// With mayBeMany, --record names a folder even for a single record.
func (o *output) deliverBatch(cmd *cobra.Command, batch report.Batch, mayBeMany bool) error {
	var saveErr, printErr error
	if len(batch.Records) > 0 {
		saveErr, printErr = o.saveAll(batch.Records, mayBeMany, (*record.Record).Save), o.printBatch(cmd, batch)
	}
	tell(cmd, batch.Errors...)
	if err := errors.Join(saveErr, printErr); err != nil {
		return err
	}
	if len(batch.Errors) > 0 {
		return exitBadInput
	}
	return exitFor(batch.Outcome())
}

func (o *output) printBatch(cmd *cobra.Command, batch report.Batch) error {
	return o.format.WriteBatch(cmd.OutOrStdout(), batch, o.style(cmd))
}

func (o *output) saveAll(records []*record.Record, mayBeMany bool, save func(rec *record.Record, path string) error) error {
	folder := o.recordPath
	if folder == "" {
		return nil
	}
	if len(records) == 1 && !mayBeMany && !isFolder(folder) && !os.IsPathSeparator(folder[len(folder)-1]) {
		return save(records[0], o.recordPath)
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return fmt.Errorf("make a folder for the records, as there can be several: %w", err)
	}
	// Each waits for the disk, and not for a core.
	const atOnce = 16
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, name := range recordFileNames(records) {
		group.Go(func() error {
			path := filepath.Join(folder, name)
			// The user did not choose this name, and the folder may be part of someone else's project.
			if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("save the record to %s: something other than a file is there; remove it", path)
			}
			return save(records[i], path)
		})
	}
	return group.Wait()
}

// recordFileNames are safe on every system, and differ even where case does not count.
func recordFileNames(records []*record.Record) []string {
	const longest = 120
	var names []string
	taken := map[string]bool{}
	for _, rec := range records {
		stem := strings.Join(strings.FieldsFunc(strings.ToLower(rec.Name), func(c rune) bool {
			return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c)
		}), "-")
		// Paths differ at their ends.
		stem = cmp.Or(strings.TrimPrefix(stem[max(0, len(stem)-longest):], "-"), "sandbox")
		name := stem
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s-%d", stem, n)
		}
		// The ending keeps it from being a name of a tool's own, or one of Windows's devices.
		taken[name], names = true, append(names, name+"-record.json")
	}
	return names
}
