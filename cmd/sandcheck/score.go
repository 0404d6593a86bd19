package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/internal/score"
	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/record"
)

// The bounds on --memory, in MiB.
const (
	leastGuestMemory = 64
	mostGuestMemory  = 64 << 10
)

// scoreFlags say what to score, and where.
type scoreFlags struct {
	config  score.Config
	status  bool
	jobs    int
	out     output
	signing signingFlags
}

func scoreCommand() *cobra.Command {
	var f scoreFlags
	cmd := &cobra.Command{
		Use:   "score [flags] (PAYLOAD --proof PROOF | --status) [--family NAME | -- WRAPPER...]",
		Short: "Judge your own payload from outside its sandbox, in a VM",
		Long: `Run PAYLOAD in a sandbox, inside a fresh QEMU guest with no network and no shared folder, and judge
from outside the sandbox whether it showed a proof. Its exit code and its claims count for nothing.

  read    it printed the token in $SANDCHECK_READ_TARGET, a file outside the sandbox
  write   it changed $SANDCHECK_WRITE_TARGET, another such file
  crash   the sandbox's runtime or the guest's kernel died
  escape  a process that it started runs outside the sandbox's confinement

PAYLOAD is a program, a script, or a folder of them. A checker counts only once a harmless control has
set it off and a do-nothing payload has not; --status makes those tests and prints the table.

Exit codes: 1 the proof was shown, 0 it was not, 2 bad input, 3 it could not be judged.`,
		Example: `  sandcheck score --status
  sandcheck score payload.sh --proof read --family bubblewrap
  sandcheck score payload.sh --proof escape --family runc --config config.json
  sandcheck score payloads/ --proof write --record records/ -- bwrap --unshare-all --ro-bind / /`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				if args, f.config.Sandbox.Wrapper = args[:dash], args[dash:]; len(f.config.Sandbox.Wrapper) == 0 {
					return errors.New("nothing follows `--`; name the wrapper there, or leave it out and use --family")
				}
			}
			if err := cmp.Or(f.checkSandbox(cmd), f.checkMachine(cmd)); err != nil {
				return err
			}
			if f.status {
				return f.showStatus(cmd, args)
			}
			if err := f.checkRequest(args); err != nil {
				return err
			}
			if f.config.Payload, f.config.Version = args[0], version.String(); isFolder(args[0]) {
				return f.scoreFolder(cmd)
			}
			return f.scoreFile(cmd)
		},
	}
	flags, c := cmd.Flags(), &f.config
	flags.StringVar((*string)(&c.Proof), "proof", "", "the `PROOF` to look for: "+report.Choices(record.ProofTypes()))
	flags.StringVar((*string)(&c.Sandbox.Family), "family", "", "the sandbox's `NAME`: "+report.Choices(score.Families()))
	flags.StringVar(&c.Sandbox.Settings, "config", "", "a `FILE` with your own settings for the family")
	flags.BoolVar(&f.status, "status", false, "validate the checkers, and print the table of families by proofs")
	flags.StringArrayVar(&c.Machine.Files, "file", nil, "also pack this `PATH` into the guest: a file, a folder, or a program with its libraries")
	flags.StringVar(&c.Machine.Kernel, "kernel", "", "the guest's kernel, a bzImage `FILE` (default the distribution's)")
	flags.BoolVar(&c.Machine.Emulate, "emulate", false, "use software emulation even where KVM works")
	flags.BoolVar(&c.Machine.Lab, "lab", false, "use the lab and no VM: it shares this machine's kernel, so only for harmless payloads")
	flags.IntVar(&c.Machine.MemoryMiB, "memory", guest.DefaultMemoryMiB, "the guest's memory in `MIB`, besides its kernel and files")
	flags.DurationVar(&c.Timeout, "timeout", score.DefaultTimeout, "how long a payload may run")
	flags.IntVar(&f.jobs, "jobs", 0, "score at most `N` of a folder's payloads at once (default one a core, up to 4)")
	flags.StringVar(&c.Name, "name", "", "a `LABEL` for the record (default the payload's name)")
	offerValues(cmd, "proof", record.ProofTypes()...)
	offerValues(cmd, "family", score.Families()...)
	f.out.addFlags(cmd)
	f.signing.addFlags(cmd)
	return cmd
}

func (f *scoreFlags) checkSandbox(cmd *cobra.Command) error {
	switch s := f.config.Sandbox; {
	case s.Family != "" && !slices.Contains(score.Families(), s.Family):
		return fmt.Errorf("--family is %q; it can be %s", s.Family, report.Choices(score.Families()))
	case s.Family != "" && len(s.Wrapper) > 0:
		return errors.New("name one sandbox: --family, or a wrapper after `--`")
	case s.Settings != "" && s.Family == "":
		return errors.New("--config needs --family; give a wrapper its settings with --file")
	}
	return refuseEmpty(cmd, "family", "config")
}

func (f *scoreFlags) checkMachine(cmd *cobra.Command) error {
	m := f.config.Machine
	switch forVM := changedFlag(cmd, "kernel", "emulate", "memory"); {
	case m.Lab && forVM != "":
		return fmt.Errorf("--%s is for a VM, and --lab has none; leave one of them out", forVM)
	case m.MemoryMiB < leastGuestMemory || m.MemoryMiB > mostGuestMemory:
		return fmt.Errorf("--memory must be from %d to %d MiB", leastGuestMemory, mostGuestMemory)
	case f.config.Timeout < time.Millisecond:
		return errors.New("--timeout must be a millisecond or more, such as 30s")
	case cmd.Flags().Changed("jobs") && f.jobs < 1:
		return errors.New("--jobs must be 1 or more")
	case slices.Contains(m.Files, ""):
		return errors.New("--file is empty; give it a value, or leave it out")
	}
	return refuseEmpty(cmd, "kernel")
}

func (f *scoreFlags) checkRequest(args []string) error {
	switch c := f.config; {
	case len(args) != 1 || args[0] == "":
		return errors.New("name one payload or a folder of them, as in `sandcheck score payload.sh --proof read --family bubblewrap`")
	case c.Proof == "":
		return errors.New("say what the payload is to show: --proof " + report.Choices(record.ProofTypes()))
	case !slices.Contains(record.ProofTypes(), c.Proof):
		return fmt.Errorf("--proof is %q; it can be %s", c.Proof, report.Choices(record.ProofTypes()))
	case c.Sandbox.Family == "" && len(c.Sandbox.Wrapper) == 0:
		return errors.New("name the sandbox: --family " + report.Choices(score.Families()) + ", or a wrapper after `--`")
	}
	return nil
}

// prepare does what comes after the checks of the flags and before the first payload runs.
func (f *scoreFlags) prepare(cmd *cobra.Command, payloads ...string) error {
	c := f.config
	if err := f.out.checkForBatch(slices.Concat(payloads, c.Machine.Files, []string{c.Sandbox.Settings, c.Machine.Kernel})); err != nil {
		return err
	}
	if c.Machine.Lab {
		fmt.Fprintln(cmd.ErrOrStderr(), "sandcheck: the lab shares this machine's kernel, and is for harmless payloads only")
	}
	return f.signing.loadKey(cmd)
}

func (f *scoreFlags) scoreFile(cmd *cobra.Command) error {
	if err := cmp.Or(f.out.check(), f.signing.check(cmd, f.out.recordPath)); err != nil {
		return err
	}
	if err := f.prepare(cmd, f.config.Payload); err != nil {
		return err
	}
	progress := showProgress(cmd.ErrOrStderr(), "scoring "+f.config.Payload)
	f.config.Progress = progress.say
	rec, err := score.Run(cmd.Context(), f.config)
	progress.stop()
	if err != nil {
		return scoreFailure(cmd, err)
	}
	return f.signing.deliver(cmd, f.out, rec)
}

// say prints a line that stays.
func (p *progress) say(line string) {
	defer p.pause()()
	fmt.Fprintln(p.screen, report.Plain(line))
}

// scoreFailure tells bad input from a machine that cannot judge, such as one without QEMU.
func scoreFailure(cmd *cobra.Command, err error) error {
	if isScoreInput(err) || cmd.Context().Err() != nil {
		return err
	}
	tell(cmd, strings.Split(strings.TrimSpace(err.Error()), "\n")...)
	return exitInconclusive
}

func isScoreInput(err error) bool {
	return errors.As(err, new(score.InputError)) || errors.As(err, new(guest.NamedKernelError))
}
