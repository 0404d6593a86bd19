package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/environ"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// preflight checks the inner sandbox as `sandcheck preflight` would, so that its record can approve this.
func (f *superviseFlags) preflight(cmd *cobra.Command, asked request, config *supervise.Config) (err error) {
	parser := shellwords.NewParser()
	if config.Wrapper, err = parser.Parse(f.wrapper); err != nil || parser.Position >= 0 || len(config.Wrapper) == 0 {
		return errors.New("--wrapper takes the words of one command, quoted as in a shell, such as 'srt --'")
	}
	for i, word := range config.Wrapper {
		if rest, ok := strings.CutPrefix(word, "~/"); ok {
			config.Wrapper[i] = filepath.Join(environ.Get(config.Environment, "HOME"), rest)
		}
	}
	if asked.wrapper.Wrapper = config.Wrapper; asked.usesEngine() {
		return errors.New("--wrapper cannot start a container, as no engine runs in the lab; start it, and use --container")
	}
	if asked.wrapper.Environment, err = config.WithoutSecrets(); err != nil {
		return err
	}
	approved, err := f.approving.load()
	if err != nil {
		return err
	}
	asked.supervised = true
	if config.Preflight, err = f.runWithProgress(cmd, asked.asPreflight(approved)); err != nil {
		return err
	}
	explainBroker(config.Preflight, config.Model)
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

// explainBroker corrects the reason of a check that was given the threat model without its brokers.
func explainBroker(rec *record.Record, model *threatmodel.Model) {
	i := slices.IndexFunc(rec.Results, func(r record.Result) bool {
		return r.Check == "credentials.broker" && r.Verdict == record.NotApplicable
	})
	if i >= 0 && slices.ContainsFunc(model.Credentials, func(c threatmodel.Credential) bool { return c.Broker != nil }) {
		rec.Results[i].Reason = "the supervisor's gateway is the broker, and the wrapper is given no secret"
	}
}
