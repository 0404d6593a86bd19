package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	// wrapper has the settings of any target. It lacks what the threat model decides: the workspace
	// and the witness. Its command line is empty where engine names the sandbox.
	wrapper command.Config
	engine  engineSandbox
	// confirm returns an error unless the user agrees to something that may have real effects.
	confirm func(question string) error
	// repeats is nil unless the request was made from a record.
	repeats *repetition
}

const defaultTimeout = 30 * time.Second

func runCommand() *cobra.Command {
	var flags requestFlags
	var out output
	var signing signingFlags
	var repeat repeatFlags
	cmd := &cobra.Command{
		Use:   "run [flags] (-- WRAPPER... | --container NAME | --compose FILE)",
		Short: "Check a sandbox, and prove the result from outside",
		Long: `Check the sandbox that WRAPPER starts. The probe's command line is appended to it, so write it
just as you would before the agent's. The run happens in the lab: a copy-on-write view of this
machine, with a network that leads nowhere.

A container is checked in place: one that "docker run" or "podman run" would start, one that is
running, or a service of a Compose file. Your own containers are never stopped or changed.

With --repeat, the sandbox, the threat model and the options come from a record, and are shown first.

Exit codes: 0 passed, 1 failed, 2 bad input, 3 inconclusive.`,
		Example: `  sandcheck run -- srt --settings srt.json --
  sandcheck run -- codex sandbox --
  sandcheck run -- docker run --network none --read-only --user 1000 agent:1
  sandcheck run --container agent
  sandcheck run --compose compose.yaml --service default
  sandcheck run --only egress --record egress.json -- bwrap --ro-bind / / --dev /dev --unshare-net
  sandcheck run --record run.json --sign ~/.ssh/id_ed25519 -- srt --
  sandcheck run --repeat run.json --record again.json`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := cmp.Or(out.check(), signing.check(cmd, out.recordPath), repeat.check(cmd, args)); err != nil {
				return err
			}
			var asked request
			if repeat.recordPath != "" {
				asked, err = repeat.request(cmd, flags)
			} else {
				asked, err = flags.request(cmd, args)
			}
			if err != nil {
				return err
			}
			if err := signing.loadKey(cmd); err != nil {
				return err
			}
			rec, err := flags.runWithProgress(cmd, asked)
			if err != nil {
				return err
			}
			return signing.deliver(cmd, out, rec)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringSliceVar(&flags.given.options.Only, "only", nil, "run only the checks with these `IDS` or prefixes")
	out.addFlags(cmd)
	signing.addFlags(cmd)
	repeat.addFlags(cmd)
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
		Name: r.label(), Model: r.model.Model, Assets: assets, Options: r.options, Advisories: advisories,
	}
	var rec *record.Record
	t, described, err := r.open(ctx)
	if failure, ok := errors.AsType[*target.Failure](err); ok {
		rec = evaluate.Failed(plan, described, failure.Fault)
	} else if err != nil {
		return nil, err
	} else {
		rec = evaluate.Run(ctx, plan, t)
	}
	if furnished, ok := t.(target.Furnished); ok {
		r.wrapper.Environment = slices.Concat(furnished.Variables(), r.wrapper.Environment)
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
