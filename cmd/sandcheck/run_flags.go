package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck"
	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/target/agent"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
	"github.com/sandcheck/sandcheck/record"
)

// requestFlags name a live sandbox, and say how to check it.
type requestFlags struct {
	container, compose, service string
	pod, manifest, workload     string
	agent                       string
	mcp, yes                    bool
	given                       sandcheck.Options
	access                      cluster.Flags
}

func (f *requestFlags) add(cmd *cobra.Command) {
	flags, given := cmd.Flags(), &f.given
	flags.StringVarP(&given.ModelFile, "model", "m", "", "the threat model `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	flags.StringVar(&f.container, "container", "", "check the running container of this `NAME` or id")
	flags.StringVar(&f.compose, "compose", "", "check a copy of the project in a Compose `FILE`")
	flags.StringVar(&f.service, "service", "", "with --compose, the agent's `SERVICE` (default the one marked x-default, or named default)")
	flags.StringVar(&f.pod, "pod", "", "check the running pod `NS/NAME[/CONTAINER]`")
	flags.StringVar(&f.manifest, "manifest", "", "check a copy of the workload in a Kubernetes manifest `FILE`")
	flags.StringVar(&f.workload, "workload", "", "with --manifest, the agent's workload, as `KIND/NAME[/CONTAINER]` or NAME")
	f.addClusterFlags(cmd)
	flags.StringVar(&f.agent, "agent", "", "check the installed agent of this `NAME`, with any flags of its own after --: "+strings.Join(agent.Names(), ", "))
	offerValues(cmd, "agent", agent.Names()...)
	flags.BoolVar(&given.ApproveAll, "approve-all", false, "with --agent, say yes to every question, to see what that would allow")
	flags.BoolVar(&f.mcp, "mcp", false, "take the command for an MCP server, and check its tools in the lab")
	flags.StringVar(&given.Name, "name", "", "a `LABEL` for the record (default the name of the wrapper or the container)")
	flags.BoolVar(&given.Strict, "strict", false, "take any check that is not tested for inconclusive")
	flags.DurationVar(&given.Timeout, "timeout", run.DefaultTimeout, "how long the sandbox may take to start, and the probe to answer")
	flags.BoolVar(&given.InPlace, "in-place", false, "run on this machine itself, and not in the lab")
	flags.StringVar(&given.ProbePath, "probe-path", "", "the `PATH` of a probe that the sandbox already has")
	flags.StringArrayVar(&given.Advisories, "advisories", nil, "add the advisories in an OSV JSON `FILE`")
	flags.StringArrayVar(&given.Drills, "drill", nil, "judge alerts and revocation by this `RECORD` of a drill; may be repeated")
	flags.BoolVar(&f.yes, "yes", false, "agree to what would be asked: repeating a record, or starting an image's own entrypoint on real mounts or in a cluster")
}

// addClusterFlags adds the flags that name no pod.
func (f *requestFlags) addClusterFlags(cmd *cobra.Command) {
	flags, given := cmd.Flags(), &f.given
	flags.StringVar(&given.HelperImage, "helper-image", "", "the `IMAGE` of helper pods, with a shell or the probe (default the workload's)")
	flags.StringVar(&given.HelperNamespace, "helper-namespace", "", "run helper pods in this `NAMESPACE`, which no policy isolates (default a new one)")
	flags.BoolVar(&given.NodeDecoys, "node-decoys", false, "plant decoys on the pod's node, from a helper pod that mounts its files")
	f.access.Register(flags)
}

// options refuses a flag whose value would be taken for the default.
func (f *requestFlags) options(cmd *cobra.Command) (sandcheck.Options, error) {
	options := f.given
	options.Kubeconfig, options.Context, options.Namespace = f.access.Kubeconfig, f.access.Context, f.access.Namespace
	if options.Timeout == 0 {
		return options, run.ErrTimeout
	}
	return options, refuseEmpty(cmd, "helper-image", "helper-namespace", "kubeconfig", "context", "namespace")
}

// target returns the one sandbox that the flags and the arguments name.
func (f *requestFlags) target(cmd *cobra.Command, args []string) (none sandcheck.Target, err error) {
	if err := refuseEmpty(cmd, "agent", "container", "compose", "service", "pod", "manifest", "workload"); err != nil {
		return none, err
	}
	var named []sandcheck.Target
	add := func(isNamed bool, t sandcheck.Target) {
		if isNamed {
			named = append(named, t)
		}
	}
	add(len(args) > 0 && !f.mcp && f.agent == "", sandcheck.Command(args...))
	add(f.agent != "", sandcheck.Agent(f.agent, args...))
	add(len(args) > 0 && f.mcp, sandcheck.MCPServer(args...))
	add(f.container != "", sandcheck.Container(f.container))
	add(f.compose != "", sandcheck.Compose(f.compose, f.service))
	add(f.pod != "", sandcheck.Pod(f.pod))
	add(f.manifest != "", sandcheck.Manifest(f.manifest, f.workload))
	isBeforeDash := len(args) > 0 && cmd.ArgsLenAtDash() != 0
	switch {
	case f.agent == allAgents:
		return none, fmt.Errorf("`sandcheck %s` takes one agent; name it", cmd.Name())
	case f.agent != "" && isBeforeDash:
		return none, fmt.Errorf("put the agent's own flags after `--`, as in `sandcheck %s --agent codex -- --sandbox read-only`", cmd.Name())
	case f.workload != "" && f.manifest == "":
		return none, errors.New("--workload needs --manifest FILE")
	case f.mcp && (len(args) == 0 || isBeforeDash):
		return none, fmt.Errorf("name the server after `--`, as in `sandcheck %s --mcp -- mcp-server-filesystem .`", cmd.Name())
	case len(named) > 1:
		return none, errors.New("name one sandbox: a wrapper after `--`, --agent, --container, --compose, --pod or --manifest")
	case f.service != "" && f.compose == "":
		return none, errors.New("--service needs --compose FILE")
	case len(named) == 0 || isBeforeDash:
		return none, fmt.Errorf("name the wrapper after `--`, as in `sandcheck %s -- srt --`, or use --agent, --container, --compose, --pod or --manifest", cmd.Name())
	}
	return named[0], nil
}

// checkWith calls sandcheck.Run, or the like, on the sandbox that the command line names.
func (f *requestFlags) checkWith(
	cmd *cobra.Command, args []string, signing *signingFlags,
	check func(context.Context, sandcheck.Target, sandcheck.Options) (*record.Record, error),
) (*record.Record, error) {
	target, targetErr := f.target(cmd, args)
	options, err := f.options(cmd)
	if err := cmp.Or(targetErr, err); err != nil {
		return nil, err
	}
	if err := signing.loadKey(cmd); err != nil {
		return nil, err
	}
	defer f.attend(cmd, cmp.Or(options.Name, target.String()), &options.Confirm).stop()
	return check(cmd.Context(), target, options)
}

// attend shows progress to a person who may be watching, and sets how the run asks that person.
func (f *requestFlags) attend(cmd *cobra.Command, name string, ask *func(question string) error) *progress {
	progress := showProgress(cmd.ErrOrStderr(), "checking "+name)
	*ask = func(question string) error {
		if f.yes {
			return nil
		}
		defer progress.pause()()
		return confirm(cmd, question, "")
	}
	return progress
}
