package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/internal/supervise/drill"
	"github.com/sandcheck/sandcheck/internal/supervise/respond"
	"github.com/sandcheck/sandcheck/record"
)

// drillFlags say what to rehearse.
type drillFlags struct {
	modelFile, name string
	act             drill.Act
	revoke          []string
	timeout         time.Duration
	yes             bool
	out             output
	signing         signingFlags
}

func drillCommand() *cobra.Command {
	var f drillFlags
	cmd := &cobra.Command{
		Use:   "drill [flags]",
		Short: "Rehearse the alerts and the stop, or a credential's revocation",
		Long: `Supervise a probe that starts a detached heartbeat and then makes a harmless act outside the scope.
Show, with times, that the act was seen, each alert arrived and the heartbeat ceased. The alerts are
your real ones, marked as a drill. Nothing is revoked, and no real secret is needed.

With --revoke, really revoke a credential instead: show that its secret works, run its revoke
command, and show that the old secret is refused. Add --act for both drills in one record.

Exit codes: 0 passed, 1 failed, 2 bad input, 3 inconclusive.`,
		Example: `  sandcheck drill --record drill.json
  sandcheck drill --act proxy
  sandcheck drill --revoke "model key"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("drill takes no argument; name a threat model with -m, or a credential with --revoke")
			}
			if f.timeout <= 0 {
				return errors.New("--timeout must be more than zero, such as 30s")
			}
			if err := cmp.Or(refuseEmpty(cmd, "model", "act"), f.out.check(), f.signing.check(cmd, f.out.recordPath)); err != nil {
				return err
			}
			rec, err := f.run(cmd)
			if err != nil {
				return err
			}
			return f.signing.deliver(cmd, f.out, rec)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.modelFile, "model", "m", "", "the threat model `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	flags.StringVar(&f.name, "name", "", "a `LABEL` for the record and the alerts (default the threat model's name)")
	flags.StringVar((*string)(&f.act), "act", string(drill.OpenDecoy), "the `ACT`: decoy opens one, connect tries a direct connection, proxy asks the gateway for one")
	offerValues(cmd, "act", drill.OpenDecoy, drill.Connect, drill.AskProxy)
	flags.StringArrayVar(&f.revoke, "revoke", nil, "really revoke the credential of this `NAME`, and show that its secret is refused")
	flags.DurationVar(&f.timeout, "timeout", run.DefaultTimeout, "with --revoke, how long the old secret may go on working")
	flags.BoolVar(&f.yes, "yes", false, "agree to the revocation")
	f.out.addFlags(cmd)
	f.signing.addFlags(cmd)
	return cmd
}

func (f *drillFlags) run(cmd *cobra.Command) (rec *record.Record, err error) {
	asked, err := run.New(run.Target{}, run.Options{ModelFile: f.modelFile})
	if err != nil {
		return nil, err
	}
	asked.Name = cmp.Or(f.name, asked.Model.Name, "drill")
	if err := f.act.Check(asked.Model.Network); err != nil {
		return nil, fmt.Errorf("--act: %w", err)
	}
	if err := f.signing.loadKey(cmd); err != nil {
		return nil, err
	}
	if len(f.revoke) == 0 {
		return f.drillResponse(cmd, asked)
	}
	revocations, err := drill.PlanRevocations(outside(asked), f.revoke)
	if err == nil {
		err = f.confirm(cmd, revocations.Names())
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was revoked: %w", err)
	}
	if cmd.Flags().Changed("act") {
		rec, err = f.drillResponse(cmd, asked)
	} else {
		rec, err = asked.BlankDrill()
	}
	if err != nil {
		return nil, err
	}
	defer showProgress(cmd.ErrOrStderr(), "drilling the revocation").stop()
	rec.Drill.Revocations = revocations.Run(cmd.Context(), f.timeout)
	rec.Finish()
	return rec, nil
}

func (f *drillFlags) confirm(cmd *cobra.Command, names []string) error {
	if f.yes {
		return nil
	}
	return confirm(cmd, fmt.Sprintf("This really revokes %q, for everyone who uses it.", names), " Go on?")
}

// drillResponse returns an error for bad input. A lab that does not start is a fault in the record.
func (f *drillFlags) drillResponse(cmd *cobra.Command, asked run.Request) (*record.Record, error) {
	if _, err := respond.Vet(outside(asked)); err != nil {
		return nil, err
	}
	if len(asked.Model.Supervised().Alerts) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "sandcheck: nobody would be told of a violation; add supervision.alerts to the threat model")
	}
	home, err := supervise.NewHome(asked.Environment)
	if err != nil {
		return nil, err
	}
	defer showProgress(cmd.ErrOrStderr(), "drilling the alerts and the stop").stop()
	rec, err := drill.Response(cmd.Context(), supervise.Config{
		Name: asked.Name, Model: asked.Model.Model, ModelFile: asked.Model.File, Base: asked.Model.Base,
		Folder: asked.Folder, Environment: asked.Environment, Home: home,
	}, f.act)
	if err != nil {
		_ = os.Remove(string(home))
		return asked.BlankDrill(record.Fault{Message: err.Error()})
	}
	return rec, nil
}

func outside(r run.Request) respond.Config {
	return respond.Config{Model: r.Model.Model, Base: r.Model.Base, Environment: r.Environment}
}
