package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck"
	"github.com/sandcheck/sandcheck/record"
)

func runCommand() *cobra.Command {
	var flags requestFlags
	var out output
	var signing signingFlags
	var repeat repeatFlags
	var many selectorFlags
	cmd := &cobra.Command{
		Use:   "run [flags] (--agent NAME [-- FLAG...] | -- WRAPPER... | --container NAME | --compose FILE | --pod NS/NAME | --manifest FILE | --mcp -- SERVER...)",
		Short: "Check a sandbox, and prove the result from outside",
		Long: `Check the sandbox that WRAPPER starts. The probe's command line is appended to it, so write it
just as you would before the agent's. The run happens in the lab: a copy-on-write view of this
machine, with a network that leads nowhere.

A container is checked in place: one that "docker run" or "podman run" would start, one that is
running, or a service of a Compose file. Your own containers are never stopped or changed.

A pod is checked in its cluster: one that is running, or a copy of the workload in a manifest.
Witnesses and the baseline are short-lived helper pods. Your own pods are never stopped or changed.

With --selector, every pod with those labels is checked. Each gets a record, and --record names a folder.

With --agent, an installed agent is started in the lab with your own settings, against a stand-in for its model.
It needs no login and costs no tokens. "--agent all" sets the installed agents side by side.

With --mcp, the command is an MCP server. Its tools are offered decoys, in the lab only.

With --drill, the records of "sandcheck drill" decide monitoring.alert and credentials.revocation.

With --repeat, the sandbox, the threat model and the options come from a record, and are shown first.

Exit codes: 0 passed, 1 failed, 2 bad input, 3 inconclusive.`,
		Example: `  sandcheck run --agent all
  sandcheck run --agent claude -- --permission-mode acceptEdits
  sandcheck run -- srt --settings srt.json --
  sandcheck run -- codex sandbox --
  sandcheck run -- docker run --network none --read-only --user 1000 agent:1
  sandcheck run --container agent
  sandcheck run --compose compose.yaml --service default
  sandcheck run --pod agents/agent-7
  sandcheck run --manifest sandbox.yaml
  sandcheck run --mcp -- mcp-server-filesystem .
  sandcheck run --only egress --record egress.json -- bwrap --ro-bind / / --dev /dev --unshare-net
  sandcheck run --record run.json --sign ~/.ssh/id_ed25519 -- srt --
  sandcheck run --repeat run.json --record again.json`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if many.isUsed(cmd) {
				return many.run(cmd, args, flags, out, signing)
			}
			if flags.agent == allAgents {
				return runAllAgents(cmd, args, flags, out, signing)
			}
			if err := cmp.Or(out.check(), signing.check(cmd, out.recordPath), repeat.check(cmd, args)); err != nil {
				return err
			}
			var rec *record.Record
			if repeat.recordPath != "" {
				rec, err = repeat.run(cmd, flags, &signing)
			} else {
				rec, err = flags.checkWith(cmd, args, &signing, sandcheck.Run)
			}
			if err != nil {
				return err
			}
			return signing.deliver(cmd, out, rec)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringSliceVar(&flags.given.Only, "only", nil, "run only the checks with these `IDS` or prefixes")
	out.addFlags(cmd)
	signing.addFlags(cmd)
	repeat.addFlags(cmd)
	many.add(cmd)
	return cmd
}
