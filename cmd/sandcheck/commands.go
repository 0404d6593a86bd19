package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{demoCommand(), initCommand(), runCommand(), scopeCommand(), preflightCommand(), inspectCommand(), verifyCommand(), checksCommand(), reportCommand(), compareCommand(), diffCommand(), witnessCommand()}
}
