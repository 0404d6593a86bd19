package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run/fleet"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

const defaultFleetWait = time.Hour

func collectCommand() *cobra.Command {
	var access cluster.Flags
	var out output
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "collect [NAME]",
		Short: "Wait for a fleet's Job, and gather its records",
		Long: `Gather the records of the Job NAME (default ` + defaultFleetName + `), or of the newest Job of that CronJob, from
its pods' logs. Each pod's record comes once, however often its shard was retried. Nothing in the
cluster is changed, so this can be done again.

Exit codes: 0 every pod passed, 1 a pod failed, 2 bad input, 3 inconclusive, or something is missing.`,
		Example: `  sandcheck fleet collect --record records/
  sandcheck fleet collect nightly --wait 0 --format junit > sandcheck.xml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if wait < 0 {
				return errors.New("--wait is negative; give a time such as 10m, or 0 to take what is there")
			}
			if err := cmp.Or(refuseEmpty(cmd, "kubeconfig", "context"), fleet.CheckName("--job-namespace", access.Namespace), out.checkForFleet(cmd)); err != nil {
				return err
			}
			client, err := cluster.Connect(access)
			if err != nil {
				return err
			}
			job, err := fleet.FindJob(cmd.Context(), client, access.Namespace, append(args, defaultFleetName)[0])
			if err != nil {
				return err
			}
			// An old Job's records look like a new one's.
			name, age := "Job "+job.Namespace+"/"+job.Name, time.Since(job.CreationTimestamp.Time).Round(time.Second)
			fmt.Fprintf(cmd.ErrOrStderr(), "collecting from %s, made %s ago\n", report.Plain(name), max(age, 0))
			bar := showBar(cmd.ErrOrStderr(), int(*job.Spec.Completions), "shards")
			findings, err := fleet.Collect(cmd.Context(), client, job, wait, bar.reach)
			bar.stop()
			if err != nil {
				return err
			}
			return out.deliverFleet(cmd, name, findings, signingFlags{})
		},
	}
	flags := cmd.Flags()
	access.Register(flags)
	// In `fleet`, --namespace is that of the pods that are checked. Here only the Job has one.
	flags.Lookup("namespace").Hidden = true
	flags.StringVar(&access.Namespace, "job-namespace", defaultFleetNamespace, "the `NAMESPACE` that the Job runs in")
	flags.DurationVar(&wait, "wait", defaultFleetWait, "how long to wait for the Job to end")
	out.addFormatFlags(cmd)
	flags.StringVar(&out.recordPath, "record", "", "also save the records in `FOLDER`")
	return cmd
}
