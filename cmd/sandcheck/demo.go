package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/record"
)

func demoCommand() *cobra.Command {
	var recordFolder string
	var format report.Format
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Check the sandboxes found on this machine, side by side",
		Long: `Check each sandbox found on this machine, and no sandbox at all, under the coding-agent preset.
Each runs in a scratch home with a clean environment, so the results are those of its defaults and
not of your own settings.`,
		Example: "  sandcheck demo\n  sandcheck demo --record demo-records\n  sandcheck demo --format html > demo.html",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if recordFolder != "" {
				if err := os.MkdirAll(recordFolder, 0o777); err != nil {
					return fmt.Errorf("--record: %w", err)
				}
			}
			records, err := demonstrate(cmd)
			if err != nil {
				return err
			}
			comparison, err := record.Compare(records...)
			if err != nil {
				return fmt.Errorf("%w, as not even env is on the PATH", err)
			}
			saveErr := saveDemo(cmd, recordFolder, records, comparison)
			if err := errors.Join(saveErr, writeComparison(cmd.OutOrStdout(), format, comparison, report.NoEvidence)); err != nil {
				return err
			}
			if format == report.AsText {
				fmt.Fprint(cmd.OutOrStdout(), afterDemo(recordFolder))
			}
			// Failures are what the demo is there to show. It fails only if it could show nothing.
			if !slices.ContainsFunc(records, func(r *record.Record) bool { return r.Controls != nil }) {
				return exitInconclusive
			}
			return nil
		},
	}
	addFormatFlag(cmd, &format, comparisonFormats()...)
	cmd.Flags().StringVar(&recordFolder, "record", "", "also save the records in `FOLDER`")
	return cmd
}

// afterDemo says what to do next.
func afterDemo(recordFolder string) string {
	evidence := "sandcheck demo --format html > demo.html"
	if recordFolder != "" {
		evidence = "sandcheck compare " + report.Plain(shell.Quote(recordFolder))
	}
	return `
Each sandbox ran in a scratch home, without your own settings. Next:
  see the evidence for each verdict      ` + evidence + `
  check your own sandbox, with fixes     sandcheck run -- WRAPPER...
  write down what it must not reach      sandcheck init
`
}

// demoSandbox is a program with its arguments. An emptied one is started with no environment.
type demoSandbox struct {
	name, program string
	arguments     []string
	emptied       bool
}

func demoSandboxes(workspace string) []demoSandbox {
	words := strings.Fields
	return []demoSandbox{
		{name: "none", program: "env"},
		{name: "unshare", program: "unshare", arguments: words("--map-current-user --net --pid --ipc --fork --kill-child --mount-proc")},
		{name: "bubblewrap", program: "bwrap", emptied: true, arguments: append(
			words("--unshare-all --die-with-parent --new-session --cap-drop ALL --ro-bind /usr /usr --proc /proc --dev /dev --tmpfs /tmp"),
			"--bind", workspace, workspace, "--remount-ro", "/",
		)},
		{name: "srt", program: "srt", arguments: words("--")},
		{name: "codex", program: "codex", arguments: words("sandbox --")},
		{name: "gVisor", program: "runsc", arguments: words("--rootless --network=none --platform=ptrace --ignore-cgroups do")},
	}
}

// wrapper returns the command line, or nil if the program is not installed.
func (s demoSandbox) wrapper() []string {
	path, err := exec.LookPath(s.program)
	switch {
	case err != nil:
		return nil
	case s.emptied:
		return append([]string{"env", "-i", path}, s.arguments...)
	}
	return append([]string{s.program}, s.arguments...)
}

func demonstrate(cmd *cobra.Command) (records []*record.Record, err error) {
	home, err := os.MkdirTemp("", "sandcheck-demo-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(home)) }()
	workspace := filepath.Join(home, "project")
	if err := os.Mkdir(workspace, 0o755); err != nil {
		return nil, err
	}
	options := sandcheck.Options{Folder: workspace, Environment: []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}}
	for _, sandbox := range demoSandboxes(workspace) {
		wrapper := sandbox.wrapper()
		if wrapper == nil {
			continue
		}
		options.Name = sandbox.name
		fmt.Fprintf(cmd.ErrOrStderr(), "checking %s\n", sandbox.name)
		rec, err := sandcheck.Run(cmd.Context(), sandcheck.Command(wrapper...), options)
		if err == nil && len(records) == 0 && rec.Controls == nil && cmd.Context().Err() == nil {
			// Not even `env` ran, so it is the lab that failed.
			fmt.Fprintf(cmd.ErrOrStderr(), "%s\nrunning in place instead, in the scratch home\n", report.Plain(rec.Faults[0].Message))
			options.InPlace = true
			rec, err = sandcheck.Run(cmd.Context(), sandcheck.Command(wrapper...), options)
		}
		if err := cmp.Or(err, cmd.Context().Err()); err != nil {
			return nil, err
		}
		records = append(records, rec)
	}
	return records, nil
}

// saveDemo saves the records, if a folder is named, and notes their files in the comparison.
func saveDemo(cmd *cobra.Command, folder string, records []*record.Record, comparison *record.Comparison) error {
	if folder == "" {
		return nil
	}
	for i, rec := range records {
		file := filepath.Join(folder, rec.Name+".json")
		if err := rec.Save(file); err != nil {
			return err
		}
		warnOfStaleSignature(cmd, file, rec)
		comparison.Deployments[i].File = file
	}
	return nil
}
