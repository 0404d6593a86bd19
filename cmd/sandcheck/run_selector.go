package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/run/fleet"
	"github.com/sandcheck/sandcheck/record"
)

// selectorFlags name many pods.
type selectorFlags struct{ run.Pods }

const defaultParallel, mostParallel = 4, 64

func (s *selectorFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&s.Selector, "selector", "l", "", "check every pod with these `LABELS`, such as app=agent")
	flags.BoolVarP(&s.AllNamespaces, "all-namespaces", "A", false, "with --selector, look in every namespace")
	flags.StringVar(&s.Container, "pod-container", "", "with --selector, check the container of this `NAME` (default each pod's default one)")
	flags.IntVar(&s.Parallel, "parallel", defaultParallel, "with --selector, check `N` pods at once")
}

// isUsed reports whether the command line is about many pods.
func (s selectorFlags) isUsed(cmd *cobra.Command) bool {
	return changedFlag(cmd, "selector", "all-namespaces", "pod-container", "parallel") != ""
}

func changedFlag(cmd *cobra.Command, names ...string) string {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return name
		}
	}
	return ""
}

func (s selectorFlags) check(cmd *cobra.Command, args []string, namespace string) error {
	other := changedFlag(cmd, "agent", "approve-all", "container", "compose", "service", "mcp", "pod", "manifest", "workload", "repeat", "secret-file", "in-place")
	switch {
	case !cmd.Flags().Changed("selector"):
		return errors.New("name the pods with --selector LABELS, such as --selector app=agent")
	case len(args) > 0:
		return fmt.Errorf("--selector names the sandboxes, so leave out %.80q; put labels with spaces in quotes", args[0])
	case other != "":
		return fmt.Errorf("--selector does not go with --%s; leave one out", other)
	case s.AllNamespaces && namespace != "":
		return errors.New("--all-namespaces does not go with --namespace; leave one out")
	case s.Parallel < 1 || s.Parallel > mostParallel:
		return fmt.Errorf("--parallel is %d; it can be from 1 to %d", s.Parallel, mostParallel)
	}
	return cmp.Or(fleet.CheckSelector(s.Selector), refuseEmpty(cmd, "pod-container", "model"),
		fleet.CheckName("--pod-container", cmp.Or(s.Container, "default")), fleet.CheckName("--namespace", cmp.Or(namespace, "default")))
}

// request returns what is asked of each pod.
func (s selectorFlags) request(cmd *cobra.Command, args []string, flags requestFlags) (run.Request, error) {
	options, err := flags.options(cmd)
	if err := cmp.Or(s.check(cmd, args, options.Namespace), err); err != nil {
		return run.Request{}, err
	}
	return run.NewForPods(run.Options(options))
}

// run is `sandcheck run --selector`.
func (s selectorFlags) run(cmd *cobra.Command, args []string, flags requestFlags, out output, signing signingFlags) error {
	ctx := cmd.Context()
	asked, err := s.request(cmd, args, flags)
	if err != nil {
		return err
	}
	if err := cmp.Or(out.checkForFleet(cmd), signing.checkForFleet(cmd, out.recordPath)); err != nil {
		return err
	}
	if err := signing.loadKey(cmd); err != nil {
		return err
	}
	found, err := asked.OpenFleet(ctx, s.Pods, fleet.Whole())
	if err != nil {
		return err
	}
	bar := showBar(cmd.ErrOrStderr(), len(found.Pods), "pods")
	tally := fleet.NewTally(found.Selection)
	interruption := found.Check(ctx, askOnceForAll(cmd, flags.yes, bar), func(pod fleet.Pod, rec *record.Record) error {
		tally.Records[pod] = rec
		bar.reach(len(tally.Records))
		return nil
	})
	left := found.Close()
	bar.stop()

	var findings fleet.Findings
	if interruption != nil {
		findings.Add(tally, "the run was interrupted")
	} else {
		findings.Add(tally, "")
	}
	if left != nil {
		findings.Gaps = append(findings.Gaps, strings.Split(left.Error(), "\n")...)
	}
	where := "all namespaces"
	if !s.AllNamespaces {
		where = "namespace " + found.Namespace
	}
	return out.deliverFleet(cmd, cmp.Or(asked.Name, s.Selector+" in "+where), findings, signing)
}

// askOnceForAll spares the user the same question about each of many pods.
func askOnceForAll(cmd *cobra.Command, yes bool, bar *progress) func(question string) error {
	var once sync.Once
	var answer error
	return func(question string) error {
		switch {
		case yes:
			return nil
		case userTerminal(cmd) == nil:
			// Each record gets its own pod's question.
			return confirm(cmd, question, "")
		}
		once.Do(func() {
			defer bar.pause()()
			answer = confirm(cmd, question, " The answer holds for every pod.")
		})
		return answer
	}
}

// checkForFleet is check for records that go into a folder.
func (s *signingFlags) checkForFleet(cmd *cobra.Command, folder string) error {
	if s.keyPath != "" && folder == "" {
		return errors.New("--sign needs --record FOLDER, as each signature goes beside its record")
	}
	return refuseEmpty(cmd, "sign")
}

// checkForFleet makes the folder for the records now, so that a long run is not lost for want of it.
func (o *output) checkForFleet(cmd *cobra.Command) error {
	if err := cmp.Or(refuseEmpty(cmd, "record"), o.checkForBatch(nil)); err != nil || o.recordPath == "" {
		return err
	}
	if err := os.MkdirAll(o.recordPath, 0o777); err != nil {
		return fmt.Errorf("--record names a folder here, as there are several records: %w", err)
	}
	return nil
}
