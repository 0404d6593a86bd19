package main

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/record"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Tell which build this is",
		Long:    "Print the version, the commit where the build has one, the Go release, the platform and the format of the records that it writes.",
		Example: "  sandcheck version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "sandcheck %s\ncommit    %s\nbuilt by  %s for %s/%s\nrecords   %s\n",
				version.String(), cmp.Or(version.Commit(), "not recorded"), runtime.Version(), runtime.GOOS, runtime.GOARCH, record.Format)
			return err
		},
	}
}
