package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/run/fleet"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// The defaults match deploy/.
const (
	defaultFleetName      = "sandcheck-fleet"
	defaultFleetNamespace = "sandcheck"
	defaultFleetAccount   = "sandcheck"
	defaultFleetHelpers   = "sandcheck-helpers"
	defaultShards         = 4
)

// shardFlags say how each pod is checked. `fleet` takes them, and hands them on to `fleet shard`.
type shardFlags struct {
	requestFlags
	pods   selectorFlags
	shards int
}

func (f *shardFlags) add(cmd *cobra.Command) {
	flags, given := cmd.Flags(), &f.given
	f.pods.add(cmd)
	flags.IntVar(&f.shards, "shards", defaultShards, "share the pods out among `N` pods of the Job")
	flags.StringSliceVar(&given.Only, "only", nil, "run only the checks with these `IDS` or prefixes")
	flags.BoolVar(&given.Strict, "strict", false, "take any check that is not tested for inconclusive")
	flags.DurationVar(&given.Timeout, "timeout", run.DefaultTimeout, "how long a pod may take to start, and the probe to answer")
	flags.StringVar(&given.ProbePath, "probe-path", "", "the `PATH` of a probe that the pods already have")
	flags.BoolVar(&f.yes, "yes", false, "agree to copies of the pods that start their own entrypoints")
	f.addClusterFlags(cmd)
}

// args is the command line of a shard that takes these flags.
func (f *shardFlags) args() []string {
	given := f.given
	args := []string{"fleet", "shard"}
	text := func(name, value string) {
		if value != "" {
			args = append(args, "--"+name+"="+value)
		}
	}
	toggle := func(name string, on bool) {
		if on {
			args = append(args, "--"+name)
		}
	}
	text("selector", f.pods.Selector)
	text("namespace", f.access.Namespace)
	toggle("all-namespaces", f.pods.AllNamespaces)
	text("pod-container", f.pods.Container)
	text("shards", strconv.Itoa(f.shards))
	text("parallel", strconv.Itoa(f.pods.Parallel))
	text("only", strings.Join(given.Only, ","))
	toggle("strict", given.Strict)
	text("timeout", given.Timeout.String())
	text("probe-path", given.ProbePath)
	text("helper-image", given.HelperImage)
	text("helper-namespace", given.HelperNamespace)
	toggle("node-decoys", given.NodeDecoys)
	toggle("yes", f.yes)
	return args
}

func fleetCommand() *cobra.Command {
	var flags shardFlags
	var job fleet.Job
	cmd := &cobra.Command{
		Use:   "fleet --selector LABELS --image IMAGE [flags]",
		Short: "Write a Kubernetes Job that checks many pods, and collect its records",
		Long: `Print an Indexed Job that does the work of "sandcheck run --selector" in shards, inside the cluster.
With --schedule it is a CronJob. The threat model travels in the manifest. Nothing is sent to the cluster.

Kubernetes schedules the shards and retries them. "sandcheck fleet collect" gathers the records, and
its exit code is the result: a Job that is complete has checked its pods, whatever it found.`,
		Example: `  sandcheck fleet --selector app=agent -n agents --image registry.example/sandcheck:1 | kubectl create -f -
  sandcheck fleet collect --record records/
  sandcheck fleet --selector app=agent -A --image registry.example/sandcheck:1 --shards 16 --schedule @daily`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			manifest, err := writeFleet(cmd, flags, job)
			if err != nil {
				return err
			}
			if _, err := cmd.OutOrStdout().Write(manifest); err != nil {
				return fmt.Errorf("write the manifest: %w", err)
			}
			return nil
		},
	}
	flags.add(cmd)
	own := cmd.Flags()
	own.Lookup("helper-image").Usage = "the `IMAGE` of helper pods, with a shell or the probe (default that of --image)"
	own.Lookup("helper-namespace").Usage = "run helper pods in this `NAMESPACE` (default " + defaultFleetHelpers + " for the default account, else a new one)"
	own.StringVarP(&flags.given.ModelFile, "model", "m", "", "the threat model `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	own.StringVar(&job.Image, "image", "", "the `IMAGE` that has sandcheck, as deploy/Containerfile builds it")
	own.StringVar(&job.Name, "name", defaultFleetName, "the Job's `NAME`")
	own.StringVar(&job.Namespace, "job-namespace", defaultFleetNamespace, "the `NAMESPACE` that the Job runs in")
	own.StringVar(&job.ServiceAccount, "service-account", defaultFleetAccount, "the `NAME` of the Job's service account")
	own.StringVar(&job.Schedule, "schedule", "", "write a CronJob with this `SCHEDULE`, such as \"0 3 * * *\"")
	own.StringVar(&job.WitnessSecret, "witness-secret", "", "the `NAME` of the Secret whose entry \"key\" is the key of the threat model's witness")
	cmd.AddCommand(collectCommand(), shardCommand())
	return cmd
}

func writeFleet(cmd *cobra.Command, flags shardFlags, job fleet.Job) ([]byte, error) {
	given := &flags.given
	given.HelperImage = cmp.Or(given.HelperImage, job.Image)
	// That account may not make a namespace.
	if job.Namespace == defaultFleetNamespace && job.ServiceAccount == defaultFleetAccount {
		given.HelperNamespace = cmp.Or(given.HelperNamespace, defaultFleetHelpers)
	}
	asked, err := flags.pods.request(cmd, nil, flags.requestFlags)
	if err := cmp.Or(err, refuseEmpty(cmd, "schedule", "witness-secret")); err != nil {
		return nil, err
	}
	switch hasWitness := asked.Model.Witness != nil; {
	case job.Image == "":
		return nil, errors.New("name the image that has sandcheck with --image; deploy/Containerfile builds it")
	case hasWitness && job.WitnessSecret == "":
		return nil, errors.New("the threat model has a witness, whose key stays out of the manifest; put it in a Secret, as the entry \"key\", and name that with --witness-secret")
	case !hasWitness && job.WitnessSecret != "":
		return nil, errors.New("--witness-secret needs a threat model with a witness")
	}
	// In a shard, the default would be the Job's own namespace.
	if !flags.pods.AllNamespaces && flags.access.Namespace == "" {
		client, err := cluster.Connect(flags.access)
		if err != nil {
			return nil, fmt.Errorf("name the pods' namespace with --namespace, or give --all-namespaces: %w", err)
		}
		flags.access.Namespace = client.Namespace
	}
	if job.Model, err = asked.TravellingModel(); err != nil {
		return nil, err
	}
	job.Shards, job.Args = flags.shards, flags.args()
	return job.YAML()
}
