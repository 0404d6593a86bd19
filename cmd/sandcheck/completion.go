package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/check"
)

// offerValues has the shell complete a flag with a fixed set of values.
func offerValues[T ~string](cmd *cobra.Command, flag string, values ...T) {
	offerList(cmd, flag, func() (names []string) {
		for _, value := range values {
			names = append(names, string(value))
		}
		return names
	})
}

// offerList completes the last item of a flag's value, which may be a list with commas.
func offerList(cmd *cobra.Command, flag string, values func() []string) {
	// It fails only for a flag that does not exist, which the test of completion shows.
	_ = cmd.RegisterFlagCompletionFunc(flag, func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		earlier := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, value := range values() {
			if strings.HasPrefix(earlier+value, typed) {
				offers = append(offers, earlier+value)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	})
}

func offerCheckIDs(commands []*cobra.Command) {
	for _, cmd := range commands {
		if cmd.Flags().Lookup("only") != nil {
			offerList(cmd, "only", check.IDs)
		}
	}
}
