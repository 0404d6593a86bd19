package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kballard/go-shellquote"
	"mvdan.cc/sh/v3/syntax"

	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/record"
)

// preflight checks the inner sandbox as `sandcheck preflight` would, so that its record can approve this.
func (f *superviseFlags) preflight(cmd *cobra.Command, asked run.Request, config *supervise.Config) (err error) {
	if config.Wrapper, err = shellquote.Split(f.wrapper); err != nil || hasOperator(f.wrapper) || len(config.Wrapper) == 0 {
		return errors.New("--wrapper takes the words of one command, quoted as in a shell, such as 'srt --'")
	}
	for i, word := range config.Wrapper {
		if rest, ok := strings.CutPrefix(word, "~/"); ok {
			config.Wrapper[i] = filepath.Join(environ.Get(config.Environment, "HOME"), rest)
		}
	}
	if asked.Target = (run.Target{Kind: record.WrapperCommand, Command: config.Wrapper}); asked.UsesEngine() {
		return errors.New("--wrapper cannot start a container, as no engine runs in the lab; start it, and use --container")
	}
	if asked.Environment, err = config.WithoutSecrets(); err != nil {
		return err
	}
	asked.Supervised = true
	progress := f.attend(cmd, asked.Label(), &asked.Confirm)
	config.Preflight, err = asked.Preflight(cmd.Context(), run.Approval(f.approving.Approval))
	if progress.stop(); err != nil {
		return err
	}
	saved, screen := filepath.Join(string(config.Home), "preflight.json"), cmd.ErrOrStderr()
	if err := config.Preflight.Save(saved); err != nil {
		return err
	}
	if config.Preflight.Outcome != record.Passed {
		return errors.Join(report.Checklist(screen, config.Preflight, report.StyleFor(screen)),
			fmt.Errorf("the wrapper's preflight did not pass, so nothing was run; its record is %s", saved))
	}
	fmt.Fprintln(screen, "sandcheck: the wrapper's preflight passed; its record is", report.Plain(saved))
	return nil
}

// hasOperator reports whether a line is more than words, as with a pipe or a redirection.
func hasOperator(line string) bool {
	for _, err := range syntax.NewParser().WordsSeq(strings.NewReader(line)) {
		if err != nil {
			return true
		}
	}
	return false
}
