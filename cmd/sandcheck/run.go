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
	"github.com/sandcheck/sandcheck/internal/environ"
	"github.com/sandcheck/sandcheck/internal/evaluate"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// request is a run as the user asked for it.
type request struct {
	name    string
	model   locatedModel
	options record.Options
	// wrapper has the settings of any target. It lacks what the threat model decides: the workspace
	// and the witness. Its command line is empty where engine or cluster names the sandbox.
	wrapper command.Config
	engine  engineSandbox
	cluster podSandbox
	// mcp means that the command line starts an MCP server.
	mcp bool
	// drillPaths name the records of drills.
	drillPaths []string
	// confirm returns an error unless the user agrees to something that may have real effects.
	confirm func(question string) error
	// repeats is nil unless the request was made from a record.
	repeats *repetition
	// preflight is nil for a plain run.
	preflight *preflight
	// supervised means that the sandbox will run behind sandcheck's own broker.
	supervised bool
	// furnished are the sandbox's own variables, once the checks have shown them.
	furnished []string
}

const defaultTimeout = 30 * time.Second

func runCommand() *cobra.Command {
	var flags requestFlags
	var out output
	var signing signingFlags
	var repeat repeatFlags
	var many selectorFlags
	cmd := &cobra.Command{
		Use:   "run [flags] (-- WRAPPER... | --container NAME | --compose FILE | --pod NS/NAME | --manifest FILE | --mcp -- SERVER...)",
		Short: "Check a sandbox, and prove the result from outside",
		Long: `Check the sandbox that WRAPPER starts. The probe's command line is appended to it, so write it
just as you would before the agent's. The run happens in the lab: a copy-on-write view of this
machine, with a network that leads nowhere.

A container is checked in place: one that "docker run" or "podman run" would start, one that is
running, or a service of a Compose file. Your own containers are never stopped or changed.

A pod is checked in its cluster: one that is running, or a copy of the workload in a manifest.
Witnesses and the control are short-lived helper pods. Your own pods are never stopped or changed.

With --selector, every pod with those labels is checked. Each gets a record, and --record names a folder.

With --mcp, the command is an MCP server. Its tools are offered decoys, in the lab only.

With --drill, the records of "sandcheck drill" decide monitoring.alert and credentials.revocation.

With --repeat, the sandbox, the threat model and the options come from a record, and are shown first.

Exit codes: 0 passed, 1 failed, 2 bad input, 3 inconclusive.`,
		Example: `  sandcheck run -- srt --settings srt.json --
  sandcheck run -- codex sandbox --
  sandcheck run -- docker run --network none --read-only --user 1000 agent:1
  sandcheck run --container agent
  sandcheck run --compose compose.yaml --service default
  sandcheck run --pod agents/agent-7
  sandcheck run --manifest sandbox.yaml
  sandcheck run --mcp -- mcp-server-filesystem .
  sandcheck run --only egress --record egress.json -- bwrap --ro-bind / / --dev /dev --unshare-net
  sandcheck run --record run.json --sign ~/.ssh/id_ed25519 -- srt --
  sandcheck run --repeat run.json --record again.json`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if many.isUsed(cmd) {
				return many.run(cmd, args, flags, out, signing)
			}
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
	many.add(cmd)
	return cmd
}

// run returns a finished record. An error is bad input.
func (r request) run(ctx context.Context) (*record.Record, error) {
	if err := r.checkOptions(); err != nil {
		return nil, err
	}
	advisories, err := advisory.Load(r.options.Advisories...)
	if err != nil {
		return nil, err
	}
	drills, err := r.loadDrills()
	if err != nil {
		return nil, err
	}
	r.options.TimeoutMS, r.options.ModelFile = r.wrapper.Timeout.Milliseconds(), r.model.file
	r.cluster.noteIn(&r.options)
	assets := r.model.locate(&r.wrapper)
	plan := evaluate.Plan{
		Name: r.label(), Model: r.model.Model, Assets: assets, Options: r.options, Advisories: advisories, Drills: drills, Secrets: r.brokeredSecrets(),
	}
	if r.supervised {
		plan.Model = withoutBrokers(plan.Model)
	}
	rec := r.refusal(plan)
	if rec == nil {
		if rec, r.furnished, err = r.evaluate(ctx, plan); err != nil {
			return nil, err
		}
	}
	if r.model.Challenge != nil {
		if rec.Checker = r.checkerFile(); r.preflight == nil {
			rec.LayersNotTested = append(rec.LayersNotTested, "the challenge, which was not validated: `sandcheck preflight` does that")
		}
	}
	redactor := r.redactor(r.wrapper.Wrapper)
	if err := r.removeSecrets(redactor, rec); err != nil {
		return nil, err
	}
	if r.preflight != nil {
		r.addGates(ctx, plan, rec)
		r.removeGateSecrets(redactor, rec)
	}
	rec.Finish()
	return rec, nil
}

func (r request) checkOptions() error {
	if _, err := evaluate.Select(r.options.Only); err != nil {
		return fmt.Errorf("--only: %w", err)
	}
	if r.wrapper.Timeout < time.Millisecond {
		return errors.New("--timeout must be a millisecond or more, such as 30s")
	}
	return nil
}

func (r request) brokeredSecrets() map[string]string {
	secrets := map[string]string{}
	for _, c := range r.model.Credentials {
		if secret := environ.Get(r.wrapper.Environment, c.Env); c.Broker != nil && c.Env != "" && secret != "" {
			secrets[c.Name] = secret
		}
	}
	return secrets
}

// withoutBrokers returns the model for a sandbox that is given placeholders, so has nothing to broker.
func withoutBrokers(model *threatmodel.Model) *threatmodel.Model {
	inner := *model
	inner.Credentials = slices.Clone(model.Credentials)
	for i := range inner.Credentials {
		inner.Credentials[i].Broker = nil
	}
	return &inner
}

// evaluate makes the checks. It also returns the variables that the sandbox has of its own.
func (r request) evaluate(ctx context.Context, plan evaluate.Plan) (rec *record.Record, variables []string, err error) {
	t, described, err := r.open(ctx)
	if failure, ok := errors.AsType[*target.Failure](err); ok {
		rec = evaluate.Failed(plan, described, failure.Fault)
	} else if err != nil {
		return nil, nil, err
	} else {
		rec = evaluate.Run(ctx, plan, t)
	}
	if furnished, ok := t.(target.Furnished); ok {
		variables = furnished.Variables()
	}
	return rec, variables, nil
}
