package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{demoCommand(), initCommand(), runCommand(), scopeCommand(), preflightCommand(), superviseCommand(), watchCommand(), stopCommand(), drillCommand(), inspectCommand(), scoreCommand(), fleetCommand(), verifyCommand(), checksCommand(), reportCommand(), compareCommand(), diffCommand(), witnessCommand(), versionCommand()}
}
