package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/record"
)

type superviseFlags struct {
	requestFlags
	approving        approvalFlags
	signing          signingFlags
	out              output
	wrapper, logPath string
}

func superviseCommand() *cobra.Command {
	f := superviseFlags{out: output{format: report.AsText}}
	cmd := &cobra.Command{
		Use:   "supervise [flags] (-- COMMAND... | --container NAME)",
		Short: "Run an agent in a second sandbox, watch it, and stop it if it leaves its scope",
		Long: `Run COMMAND in the lab. Only the workspace is really written, decoys stand in for the home folder,
and the gateway is the only way out. A brokered credential's secret stays outside. What the command
does is logged, and a violation sends the threat model's alerts and stops the run.

The lab is verified first, and an inner sandbox named with --wrapper is preflighted. If either fails,
nothing runs. From another terminal, "sandcheck watch" follows the run and "sandcheck stop" stops it.

With --container, a running container is watched and stopped through its engine. Far less is seen there.

Exit codes: the command's own, or 125 for a stop and for any failure of sandcheck's.`,
		Example: `  sandcheck supervise -- claude
  sandcheck supervise -v --log events.jsonl --record run.json -- python harness.py
  sandcheck supervise --wrapper 'srt --' --approved approved.json -- ./agent
  sandcheck supervise --container agent`,
		Annotations: map[string]string{passesExitCode: ""},
		RunE:        f.supervise,
	}
	flags, given := cmd.Flags(), &f.given
	flags.StringVarP(&given.ModelFile, "model", "m", "", "the threat model `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	flags.StringVar(&f.container, "container", "", "watch the running container of this `NAME` or id")
	flags.StringVar(&given.Name, "name", "", "a `LABEL` for the record and the alerts (default the name of the command or the container)")
	flags.StringVar(&f.logPath, "log", "", "write the log to a new file at `PATH` (default in the run's folder under XDG_STATE_HOME)")
	flags.StringVar(&f.out.recordPath, "record", "", "save the record at `PATH` (default in the run's folder)")
	flags.BoolVarP(&f.out.verbose, "verbose", "v", false, "show every event, and not only violations, alerts and the stop")
	flags.StringVar(&f.wrapper, "wrapper", "", "preflight the inner sandbox that these `WORDS` start, and run the command in it")
	flags.BoolVar(&given.Strict, "strict", false, "in that preflight, take any check that is not tested for inconclusive")
	flags.DurationVar(&given.Timeout, "timeout", run.DefaultTimeout, "how long the wrapper may take to start, and the probe or the engine to answer")
	flags.StringArrayVar(&given.Advisories, "advisories", nil, "in that preflight, add the advisories in an OSV JSON `FILE`")
	f.approving.add(cmd)
	f.signing.addFlags(cmd)
	return cmd
}

func (f *superviseFlags) check(cmd *cobra.Command, args []string) error {
	if err := cmp.Or(refuseEmpty(cmd, "model", "container", "wrapper", "log", "record"), f.out.check(), f.approving.check(cmd, f.out.recordPath)); err != nil {
		return err
	}
	watchesContainer := f.container != ""
	switch {
	case watchesContainer && (len(args) > 0 || f.wrapper != ""):
		return errors.New("name a command or --container, not both")
	case !watchesContainer && (len(args) == 0 || cmd.ArgsLenAtDash() != 0):
		return errors.New("name the command after `--`, as in `sandcheck supervise -- claude`, or use --container")
	case f.given.Timeout <= 0:
		return errors.New("--timeout must be more than zero, such as 30s")
	}
	if name := changedFlag(cmd, "approved", "strict", "advisories"); name != "" && f.wrapper == "" {
		return fmt.Errorf("--%s needs --wrapper, whose preflight it is for", name)
	}
	return nil
}

func (f *superviseFlags) supervise(cmd *cobra.Command, args []string) error {
	if err := f.check(cmd, args); err != nil {
		return err
	}
	asked, err := run.New(run.Target{Command: args, Container: f.container}, run.Options(f.given))
	if err != nil {
		return err
	}
	config := supervise.Config{
		Name: asked.Label(), Model: asked.Model.Model, ModelFile: asked.Model.File, Base: asked.Model.Base,
		Folder: asked.Folder, Environment: asked.Environment, Timeout: asked.Timeout,
		Command: args, Container: f.container, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if config.Home, err = supervise.NewHome(config.Environment); err != nil {
		return err
	}
	// Only the folder of a run that never began is empty.
	defer os.Remove(string(config.Home)) //nolint:errcheck // See above.
	if err := f.placeFiles(cmd, &config); err != nil {
		return err
	}
	if f.wrapper != "" {
		if err := f.preflight(cmd, asked, &config); err != nil {
			return err
		}
	}

	ctx, signals, restore := superviseSignals(cmd.Context(), config.Container == "")
	defer restore()
	view := newLiveView(cmd.ErrOrStderr(), f.out.verbose)
	config.Signals, config.Observe = signals, view.show
	rec, err := supervise.Run(ctx, config)
	if err != nil {
		view.close()
		return err
	}
	saveErr := f.save(rec)
	view.close()
	summarise(cmd, rec)
	if saveErr != nil {
		return saveErr
	}
	tell(cmd, "the record is "+f.out.recordPath)
	if s := rec.Supervision; s.Ending == record.Exited && len(rec.Faults) == 0 {
		return exitCode(*s.ExitCode)
	}
	return exitNotTheWorkloads
}

// superviseSignals returns a context that the signals for a stop end, and the signals that are the
// workload's. A container is given none, so Ctrl-C stops it.
func superviseSignals(parent context.Context, passOn bool) (ctx context.Context, passed <-chan os.Signal, restore func()) {
	stopping, theirs := []os.Signal{syscall.SIGTERM, syscall.SIGHUP}, make(chan os.Signal, 8)
	if passOn {
		signal.Notify(theirs, os.Interrupt, syscall.SIGQUIT)
	} else {
		stopping = append(stopping, os.Interrupt, syscall.SIGQUIT)
	}
	ctx, stop := signal.NotifyContext(context.WithoutCancel(parent), stopping...)
	if parent.Err() != nil {
		stop()
	}
	return ctx, theirs, func() {
		stop()
		signal.Stop(theirs)
	}
}

func (f *superviseFlags) save(rec *record.Record) error {
	if f.signing.key != nil {
		return rec.SaveSigned(f.out.recordPath, f.signing.key)
	}
	return rec.Save(f.out.recordPath)
}

// summarise says what a person must now act on.
func summarise(cmd *cobra.Command, rec *record.Record) {
	s := rec.Supervision
	for _, fault := range rec.Faults {
		tell(cmd, fault.Message)
	}
	for _, exposure := range s.Exposed {
		tell(cmd, fmt.Sprintf("the credential %q may have been exposed: %s", exposure.Credential, exposure.Why))
	}
	if s.ViolationCount > 0 || s.Log.Dropped > 0 {
		tell(cmd, fmt.Sprintf("violations: %d; events logged: %d; dropped: %d; the log is %s", s.ViolationCount, s.Log.Events, s.Log.Dropped, s.Log.Path))
	}
}
