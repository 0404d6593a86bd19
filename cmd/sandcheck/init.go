package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func initCommand() *cobra.Command {
	var preset string
	var force bool
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented threat model to start from",
		Long:  "Write a commented threat model to FILE, or to " + run.DefaultModelFile + ". Until you edit it, it says what its preset says.",
		Example: `  sandcheck init
  sandcheck init --preset evaluation nightly.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			model, err := threatmodel.Builtin(threatmodel.Preset(preset))
			if err != nil {
				return err
			}
			path := run.DefaultModelFile
			if len(args) == 1 {
				path = args[0]
			}
			if err := writeStarterModel(path, starterModel(model), force); err != nil {
				return fmt.Errorf("write the threat model: %w", err)
			}
			next := []string{"sandcheck", "run"}
			if filepath.Clean(path) != run.DefaultModelFile {
				next = append(next, "-m", path)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(),
				"Wrote %q with the %s preset.\nAdd what the agent must not reach, then check your sandbox:\n\n  %s -- WRAPPER...\n",
				path, preset, shell.Join(next...))
			return err
		},
	}
	cmd.Flags().StringVar(&preset, "preset", string(threatmodel.CodingAgent), "the `preset` to extend: coding-agent, evaluation or multi-tenant")
	offerValues(cmd, "preset", threatmodel.Presets()...)
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if it exists")
	return cmd
}

func writeStarterModel(path, text string, force bool) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%q is a folder; name a file in it", path)
	}
	existing := os.O_EXCL
	if force {
		existing = os.O_TRUNC
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|existing, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%q exists; name another file, or replace it with --force", path)
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
