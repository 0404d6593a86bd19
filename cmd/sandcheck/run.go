package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	// repeats is nil unless the request was made from a record.
	repeats *repetition
}

const defaultTimeout = 30 * time.Second

func runCommand() *cobra.Command {
	var asked request
	var out output
	var signing signingFlags
	var repeat repeatFlags
	var modelFile string
	cmd := &cobra.Command{
		Use:   "run [flags] -- WRAPPER...",
		Short: "Check a sandbox, and prove the result from outside",
		Long: `Check the sandbox that WRAPPER starts. The probe's command line is appended to it, so write it
just as you would before the agent's.

The run happens in the lab: a copy-on-write view of this machine, with a network that leads nowhere.

With --repeat, the wrapper, the threat model and the options come from a record, and are shown first.

Exit codes: 0 passed, 1 failed, 2 bad input, 3 inconclusive.`,
		Example: `  sandcheck run -- srt --settings srt.json --
  sandcheck run -- codex sandbox --
  sandcheck run --only egress --record egress.json -- bwrap --ro-bind / / --dev /dev --unshare-net
  sandcheck run --record run.json --sign ~/.ssh/id_ed25519 -- srt --
  sandcheck run --repeat run.json --record again.json`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := cmp.Or(out.check(), signing.check(cmd, out.recordPath), repeat.check(cmd, args)); err != nil {
				return err
			}
			asked.wrapper.Environment = os.Environ()
			if asked.wrapper.Folder, err = os.Getwd(); err != nil {
				return err
			}
			if repeat.recordPath != "" {
				err = repeat.prepare(cmd, &asked)
			} else {
				err = asked.fromArguments(cmd, args, modelFile)
			}
			if err != nil {
				return err
			}
			if err := signing.loadKey(cmd); err != nil {
				return err
			}
			stop := showProgress(cmd.ErrOrStderr(), "checking "+asked.label())
			rec, err := asked.run(cmd.Context())
			if stop(); err != nil {
				return err
			}
			return signing.deliver(cmd, out, rec)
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
	signing.addFlags(cmd)
	repeat.addFlags(cmd)
	return cmd
}

func (r *request) fromArguments(cmd *cobra.Command, args []string, modelFile string) (err error) {
	if len(args) == 0 || cmd.ArgsLenAtDash() != 0 {
		return errors.New("name the wrapper after `--`, as in `sandcheck run -- srt --`")
	}
	r.wrapper.Wrapper = args
	r.model, err = loadModel(modelFile, r.wrapper.Folder)
	return err
}

// shownWrapper has markers in place of the secrets that were supplied for a repeat.
func (r request) shownWrapper() []string {
	if r.repeats != nil {
		return r.repeats.command
	}
	return r.wrapper.Wrapper
}

// label is the record's name: the user's, or else that of the first program after any `env`.
func (r request) label() string {
	wrapper := r.shownWrapper()
	program := 0
	for i := 1; filepath.Base(wrapper[0]) == "env" && i < len(wrapper) && program == 0; i++ {
		isOperand := slices.Contains([]string{"-u", "--unset", "-C", "--chdir"}, wrapper[i-1])
		if !isOperand && !strings.HasPrefix(wrapper[i], "-") && !strings.Contains(wrapper[i], "=") {
			program = i
		}
	}
	return cmp.Or(r.name, filepath.Base(wrapper[program]))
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
		Name: r.label(), Model: r.model.Model, Assets: assets, Options: r.options, Advisories: advisories,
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
	redactor := r.redactor(r.wrapper.Wrapper)
	if r.repeats != nil {
		// The markers keep their names and places, so that the fingerprint stays the same.
		rec.Target.Command = slices.Clone(r.repeats.command)
		rec.Deviations = append(rec.Deviations, r.repeats.deviations...)
	} else {
		rec.Target.Command, _ = redactor.Command()
		for i, credential := range rec.ThreatModel.Credentials {
			rec.ThreatModel.Credentials[i].Revoke, _ = r.redactor(credential.Revoke).Command()
		}
	}
	redact.Strings(redactor, rec)
	rec.Target.Redacted = redact.Names(rec.Target.Command...)
}

// redactor knows the secrets of the run's environment and of one command line.
func (r request) redactor(commandLine []string) *redact.Redactor {
	environment, names := slices.Clone(r.wrapper.Environment), r.model.credentialVariables()
	if r.repeats != nil {
		for name, secret := range r.repeats.secrets {
			environment, names = append(environment, name+"="+secret.value), append(names, name)
		}
	}
	return redact.New(environment, names, commandLine)
}
