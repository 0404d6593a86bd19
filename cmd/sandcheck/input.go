package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// refuseEmpty keeps a script's unset variable from turning a flag off unnoticed.
func refuseEmpty(cmd *cobra.Command, flags ...string) error {
	for _, name := range flags {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}
