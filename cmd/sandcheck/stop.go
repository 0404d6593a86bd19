package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/supervise"
)

func stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop [RUN]",
		Short: "Stop a supervised run from another terminal",
		Long: `Stop a run of "sandcheck supervise": cut its network and end every process. It returns when they
have ended. RUN is the id that the run printed, or its last part, and is needed only if there are several.

Exit codes: 0 stopped, 2 no such run, or the stop was not confirmed.`,
		Example: "  sandcheck stop",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := supervise.FindHome(os.Environ(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			if err := home.Stop(cmd.Context()); err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "stopped", report.Plain(home.ID()))
			return err
		},
	}
}
