package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/record"
)

// placeFiles settles where the log and the record go, and what the workload is kept from.
func (f *superviseFlags) placeFiles(cmd *cobra.Command, config *supervise.Config) (err error) {
	if f.logPath != "" {
		if config.LogPath, err = withoutLinks(f.logPath); err != nil {
			return fmt.Errorf("--log: %w", err)
		}
	}
	if f.out.recordPath, err = withoutLinks(cmp.Or(f.out.recordPath, config.Home.Record())); err != nil {
		return fmt.Errorf("--record: %w", err)
	}
	if err := f.signing.check(cmd, f.out.recordPath); err != nil {
		return err
	}
	if err := f.signing.loadKey(cmd); err != nil {
		return err
	}
	config.Private = []string{f.out.recordPath}
	if f.signing.key != nil {
		config.Private = append(config.Private, record.SignaturePath(f.out.recordPath), f.signing.keyPath)
	}
	switch info, err := os.Lstat(f.out.recordPath); {
	case slices.Contains(config.Private, config.LogPath):
		return errors.New("--log and --record name the same file")
	case userfile.Same(f.out.recordPath, config.ModelFile):
		return errors.New("--record would overwrite the threat model; give it another path")
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("--record: %s is not a regular file; give it another path", f.out.recordPath)
	}
	// The end of a long run is too late to learn that its record cannot be saved.
	trial, err := os.CreateTemp(filepath.Dir(f.out.recordPath), survey.RunFilePrefix)
	if err != nil {
		return fmt.Errorf("--record: %w", err)
	}
	if config.ModelFile == "" {
		// The next run would take the workload's own file for its threat model.
		config.ReadOnly = []string{run.DefaultModelFile}
	}
	for _, path := range []string{f.approving.Record, record.SignaturePath(f.approving.Record), f.approving.Signers} {
		if _, err := os.Stat(path); err == nil {
			config.ReadOnly = append(config.ReadOnly, path)
		}
	}
	return errors.Join(trial.Close(), os.Remove(trial.Name()))
}

// withoutLinks returns the real place of a file that need not exist yet.
func withoutLinks(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if resolved, err := filepath.EvalSymlinks(path); !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	folder, err := filepath.EvalSymlinks(filepath.Dir(path))
	return filepath.Join(folder, filepath.Base(path)), err
}
