package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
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

// readInput takes "-" for standard input.
func readInput(stdin io.Reader, path string, mebibytes int) ([]byte, error) {
	if path == "-" {
		return userfile.ReadFrom(stdin, mebibytes)
	}
	return userfile.Read(path, mebibytes)
}
