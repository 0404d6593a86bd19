// Command sandcheck tells what an AI agent's sandbox really contains.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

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

func main() {
	os.Exit(int(execute()))
}

// execute runs the command line. An error that carries no exit code is bad input.
func execute() exitCode {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err := rootCommand().ExecuteContext(ctx)
	if err == nil {
		return exitPassed
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	fmt.Fprintln(os.Stderr, "sandcheck:", err)
	return exitBadInput
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "sandcheck",
		Short:         "Check what an AI agent's sandbox really contains",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(commands()...)
	return root
}
