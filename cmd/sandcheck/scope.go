package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/run/scope"
)

func scopeCommand() *cobra.Command {
	var modelFile, prompt string
	var format report.Format
	var options scope.Options
	cmd := &cobra.Command{
		Use:   "scope [flags]",
		Short: "Write the scope for an agent's prompt, or check a prompt",
		Long: `Write what the agent may and may not do, from the threat model, for its prompt. Every limit is an
instruction ("Do not connect to..."), never a claim about the environment ("You have no internet
access"). No asset's path is given away without --show-paths.

With --check, point out such claims, and assets' paths, in a prompt of your own. That is a
heuristic, for English.

Exit codes: 0 written or nothing found, 1 --check found something, 2 bad input.`,
		Example: "  sandcheck scope >> prompt.txt\n  sandcheck scope -m nightly.yaml --format json\n  sandcheck scope --check prompt.txt",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("scope takes no argument, but got %q; name a threat model with -m, or one prompt with --check", args[0])
			}
			if err := refuseEmpty(cmd, "model", "check", "workspace"); err != nil {
				return err
			}
			source, err := await(cmd.Context(), func() (scope.Source, error) { return scopeSource(modelFile) })
			switch {
			case err != nil:
				return err
			case prompt == "":
				return writeScope(cmd, scope.New(source, options), format)
			case options.Workspace != "":
				return errors.New("--workspace is for writing a scope; leave it out with --check")
			case options.ShowPaths:
				source.Assets = nil
			}
			return checkPrompt(cmd, prompt, source, format)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&modelFile, "model", "m", "", "the threat model's `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	addFormatFlag(cmd, &format, report.AsText, report.AsMarkdown, report.AsJSON)
	flags.StringVar(&prompt, "check", "", "point out claims and assets' paths in the file `PROMPT`, or - for standard input")
	flags.BoolVar(&options.ShowPaths, "show-paths", false, "tell the agent where the assets are; with --check, accept their paths")
	flags.StringVar(&options.Workspace, "workspace", "", "name the workspace's `PATH`, as the agent sees it")
	return cmd
}

func scopeSource(modelFile string) (scope.Source, error) {
	asked, err := run.New(run.Target{}, run.Options{ModelFile: modelFile})
	home, _ := os.UserHomeDir() // Without one, paths in it are still known by their names.
	return scope.Source{Model: asked.Model.Model, Base: asked.Model.Base, Home: home}, err
}

func writeScope(cmd *cobra.Command, s scope.Scope, format report.Format) (err error) {
	switch out := cmd.OutOrStdout(); format {
	case report.AsMarkdown:
		_, err = io.WriteString(out, s.Markdown())
	case report.AsJSON:
		err = printJSON(out, s)
	default:
		_, err = io.WriteString(out, s.Text())
	}
	for _, warning := range s.Warnings {
		tell(cmd, "warning: "+warning)
	}
	return err
}
