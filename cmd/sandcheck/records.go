package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandcheck/sandcheck/record"
)

// await lets a signal end the wait for a terminal or a pipe that stays silent.
func await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, cmp.Or(ctx.Err(), err)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// awaitRecord reads one record from a file or, for "-", from standard input.
func awaitRecord(cmd *cobra.Command, path string) (*record.Record, error) {
	return await(cmd.Context(), func() (*record.Record, error) { return readRecords(cmd, path, record.Decode) })
}

func readRecords[T any](cmd *cobra.Command, path string, decode func([]byte) (T, error)) (decoded T, err error) {
	const mebibytes = 64
	data, err := readInput(cmd.InOrStdin(), path, mebibytes)
	if path == "-" {
		path = "on standard input"
	}
	if err == nil {
		decoded, err = decode(data)
	}
	if err != nil {
		return decoded, fmt.Errorf("read the record %s: %w", path, err)
	}
	return decoded, nil
}

// loadSeveral reads files and folders of records on every core, and returns the file of each record
// too. Of several bad files it names the first.
func loadSeveral(cmd *cobra.Command, paths []string) (records []*record.Record, from []string, err error) {
	files, err := recordFiles(paths)
	if err != nil {
		return nil, nil, err
	}
	// One file is soon read, and may be a pipe whose writer asks for a password.
	if len(files) > 1 {
		defer showProgress(cmd.ErrOrStderr(), fmt.Sprintf("reading %d records", len(files))).stop()
	}
	byFile, err := await(cmd.Context(), func() ([][]*record.Record, error) {
		byFile, errs := make([][]*record.Record, len(files)), make([]error, len(files))
		group, failed := errgroup.WithContext(cmd.Context())
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i := 0; i < len(files) && failed.Err() == nil; i++ {
			group.Go(func() error {
				byFile[i], errs[i] = readRecords(cmd, files[i], record.DecodeAll)
				return errs[i]
			})
		}
		_ = group.Wait() // errs has it
		return byFile, cmp.Or(errs...)
	})
	if err != nil {
		return nil, nil, err
	}
	for i, some := range byFile {
		records, from = append(records, some...), append(from, slices.Repeat(files[i:i+1], len(some))...)
	}
	return records, from, nil
}

// recordFiles replaces each folder with its records. Like a shell's *.json, it skips hidden files.
func recordFiles(paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		if !isFolder(path) {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, fmt.Errorf("list the records: %w", err)
		}
		before := len(files)
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && name[0] != '.' && strings.EqualFold(filepath.Ext(name), ".json") {
				files = append(files, filepath.Join(path, name))
			}
		}
		if len(files) == before {
			return nil, fmt.Errorf("the folder %s has no .json file; save records there with --record", path)
		}
	}
	return files, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && path != "-"
}
