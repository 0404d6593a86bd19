package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/run/fleet"
)

func shardCommand() *cobra.Command {
	var flags shardFlags
	cmd := &cobra.Command{
		Use:   "shard",
		Short: "Check one shard's pods, as a pod of the Job does",
		Long: `Check the pods of the shard that JOB_COMPLETION_INDEX names, and print a log for "sandcheck fleet collect".
The exit code is 0 if every pod has its record, whatever the records say: any other makes Kubernetes retry.`,
		Example: "  JOB_COMPLETION_INDEX=0 sandcheck fleet shard --selector app=agent --namespace agents --shards 4",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runShard(cmd, flags) },
	}
	flags.add(cmd)
	return cmd
}

func runShard(cmd *cobra.Command, flags shardFlags) error {
	ctx := cmd.Context()
	index, err := strconv.Atoi(os.Getenv(fleet.IndexVariable))
	if err != nil || index < 0 || index >= flags.shards {
		return fmt.Errorf("%s is not a number below --shards; this command is for the Job that `sandcheck fleet` writes", fleet.IndexVariable)
	}
	shard := fleet.Shard{Index: index, Count: flags.shards}
	asked, err := flags.pods.request(cmd, nil, flags.requestFlags)
	if err != nil {
		return err
	}
	if asked.Model.Model, err = run.ArrivedModel(fleet.ModelPath); err != nil {
		return fmt.Errorf("read the Job's threat model: %w", err)
	}
	asked.Model.File = ""
	found, err := asked.OpenFleet(ctx, flags.pods.Pods, shard)
	if err != nil {
		return err
	}
	log, err := fleet.BeginLog(cmd.OutOrStdout(), shard, found.Selection)
	if err == nil {
		err = found.Check(ctx, askOnceForAll(cmd, flags.yes, &progress{}), log.Add)
	}
	left := found.Close()
	if err != nil {
		return errors.Join(err, left)
	}
	return log.End(left)
}
