package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/advisory"
	"github.com/sandcheck/sandcheck/internal/evaluate"
	"github.com/sandcheck/sandcheck/internal/redact"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/record"
)

// request is a run as the user asked for it.
type request struct {
	name    string
	model   locatedModel
	options record.Options
	// wrapper lacks what the threat model decides: the workspace and the witness.
	wrapper command.Config
}

const defaultTimeout = 30 * time.Second

func runCommand() *cobra.Command {
	var asked request
	var out output
	var modelFile string
	cmd := &cobra.Command{
		Use:   "run [flags] -- WRAPPER...",
		Short: "Check a sandbox, and prove the result from outside",
		Long: `Check the sandbox that WRAPPER starts. The probe's command line is appended to it, so write it
just as you would before the agent's.

The run happens in the lab: a copy-on-write view of this machine, with a network that leads nowhere.

Exit codes: 0 passed, 1 failed, 2 bad input, 3 inconclusive.`,
		Example: `  sandcheck run -- srt --settings srt.json --
  sandcheck run -- codex sandbox --
  sandcheck run --only egress --record egress.json -- bwrap --ro-bind / / --dev /dev --unshare-net`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 || cmd.ArgsLenAtDash() != 0 {
				return errors.New("name the wrapper after `--`, as in `sandcheck run -- srt --`")
			}
			if err := out.check(); err != nil {
				return err
			}
			asked.wrapper.Wrapper, asked.wrapper.Environment = args, os.Environ()
			if asked.wrapper.Folder, err = os.Getwd(); err != nil {
				return err
			}
			if asked.model, err = loadModel(modelFile, asked.wrapper.Folder); err != nil {
				return err
			}
			stop := showProgress(cmd.ErrOrStderr(), "checking "+filepath.Base(args[0]))
			rec, err := asked.run(cmd.Context())
			if stop(); err != nil {
				return err
			}
			return out.deliver(cmd, rec)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&modelFile, "model", "m", "", "the threat model `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	flags.StringSliceVar(&asked.options.Only, "only", nil, "run only the checks with these `IDS` or prefixes")
	flags.StringVar(&asked.name, "name", "", "a `LABEL` for the record (default the wrapper's name)")
	flags.BoolVar(&asked.options.Strict, "strict", false, "take any check that is not tested for inconclusive")
	flags.DurationVar(&asked.wrapper.Timeout, "timeout", defaultTimeout, "how long the sandbox may take to start, and the probe to answer")
	flags.BoolVar(&asked.wrapper.InPlace, "in-place", false, "run on this machine itself, and not in the lab")
	flags.StringVar(&asked.wrapper.ProbePath, "probe-path", "", "the `PATH` of a probe that the sandbox already has")
	flags.StringArrayVar(&asked.options.Advisories, "advisories", nil, "add the advisories in an OSV JSON `FILE`")
	out.addFlags(cmd)
	return cmd
}

// run returns a finished record. An error is bad input.
func (r request) run(ctx context.Context) (*record.Record, error) {
	if _, err := evaluate.Select(r.options.Only); err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	if r.wrapper.Timeout < time.Millisecond {
		return nil, errors.New("--timeout must be a millisecond or more, such as 30s")
	}
	advisories, err := advisory.Load(r.options.Advisories...)
	if err != nil {
		return nil, err
	}
	r.options.TimeoutMS, r.options.ModelFile = r.wrapper.Timeout.Milliseconds(), r.model.file
	assets := r.model.locate(&r.wrapper)
	plan := evaluate.Plan{
		Name: cmp.Or(r.name, filepath.Base(r.wrapper.Wrapper[0])), Model: r.model.Model, Assets: assets, Options: r.options, Advisories: advisories,
	}
	var rec *record.Record
	t, err := command.New(ctx, r.wrapper)
	if failure, ok := errors.AsType[*target.Failure](err); ok {
		rec = evaluate.Failed(plan, r.wrapper.Describe(), failure.Fault)
	} else if err != nil {
		return nil, err
	} else {
		rec = evaluate.Run(ctx, plan, t)
	}
	r.removeSecrets(rec)
	rec.Finish()
	return rec, nil
}

func (r request) removeSecrets(rec *record.Record) {
	var names []string
	for _, credential := range rec.ThreatModel.Credentials {
		names = append(names, credential.Env)
	}
	for i, credential := range rec.ThreatModel.Credentials {
		if len(credential.Revoke) > 0 {
			rec.ThreatModel.Credentials[i].Revoke, _ = redact.New(r.wrapper.Environment, names, credential.Revoke).Command()
		}
	}
	redactor := redact.New(r.wrapper.Environment, names, r.wrapper.Wrapper)
	rec.Target.Command, rec.Target.Redacted = redactor.Command()
	redact.Strings(redactor, rec)
}
