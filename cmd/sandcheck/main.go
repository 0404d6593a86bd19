// Command sandcheck tells what an AI agent's sandbox really contains.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/record"
)

// exitCode is returned as an error by a command that has already said all there is to say.
type exitCode int

const (
	exitPassed exitCode = iota
	exitFailed
	exitBadInput
	exitInconclusive
)

// exitNotTheWorkloads is for every failure of a command that passes its workload's exit code through.
const exitNotTheWorkloads exitCode = 125

// passesExitCode is the annotation of such a command.
const passesExitCode = "passes-exit-code"

func (c exitCode) Error() string { return fmt.Sprintf("exit %d", int(c)) }

// exitFor returns the error that ends a command with the exit code of an outcome.
func exitFor(outcome record.Outcome) error {
	switch outcome {
	case record.Passed:
		return nil
	case record.Failed:
		return exitFailed
	default:
		return exitInconclusive
	}
}

const gcPercent = 300

func main() {
	lab.PlayRole(os.Args[0])
	supervise.PlayRole(os.Args[0])
	// net/http logs the bytes that a server sends unasked, and these may echo a brokered secret.
	log.SetOutput(io.Discard)
	// A run makes little garbage and is over quickly, so collect it only when it begins to matter.
	debug.SetGCPercent(gcPercent)
	os.Exit(int(execute()))
}

// execute runs the command line. An error that carries no exit code is bad input.
func execute() exitCode {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// The first signal lets a run tidy up. A second ends it at once.
	context.AfterFunc(ctx, stop)
	// A closed pipe then gives an error to report, and not a silent death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	cmd, err := rootCommand().ExecuteContextC(ctx)
	if err == nil {
		return exitPassed
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	_, passes := cmd.Annotations[passesExitCode]
	if ctx.Err() != nil && !passes {
		fmt.Fprintln(os.Stderr, "sandcheck: interrupted")
		return exitInconclusive
	}
	for line := range strings.Lines("sandcheck: " + strings.TrimSpace(err.Error())) {
		fmt.Fprintln(os.Stderr, report.Plain(strings.TrimSuffix(line, "\n")))
	}
	if passes {
		return exitNotTheWorkloads
	}
	return exitBadInput
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "sandcheck",
		Short:         "Check what an AI agent's sandbox really contains",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	root.AddCommand(commands()...)
	root.SetFlagErrorFunc(explainFlagError)
	offerCheckIDs(root.Commands())
	return root
}

// explainFlagError adds what to do. A flag that follows a word, with no "--" yet, is most likely that word's.
func explainFlagError(cmd *cobra.Command, err error) error {
	if flags := cmd.Flags(); strings.Contains(cmd.Use, "-- ") && flags.NArg() > 0 {
		return fmt.Errorf("%w; if it is a flag of %s, put `--` before that word, or see `%s --help`", err, flags.Arg(0), cmd.CommandPath())
	}
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}
