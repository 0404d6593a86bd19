package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/advisory"
	"github.com/sandcheck/sandcheck/internal/evaluate"
	"github.com/sandcheck/sandcheck/internal/fleet"
	"github.com/sandcheck/sandcheck/record"
)

// selectorFlags name many pods.
type selectorFlags struct {
	selector, container string
	allNamespaces       bool
	parallel            int
}

const defaultParallel, mostParallel = 4, 64

func (s *selectorFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&s.selector, "selector", "l", "", "check every pod with these `LABELS`, such as app=agent")
	flags.BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "with --selector, look in every namespace")
	flags.StringVar(&s.container, "pod-container", "", "with --selector, check the container of this `NAME` (default each pod's default one)")
	flags.IntVar(&s.parallel, "parallel", defaultParallel, "with --selector, check `N` pods at once")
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

func (s selectorFlags) check(cmd *cobra.Command, args []string, pods podSandbox) error {
	other := changedFlag(cmd, "container", "compose", "service", "mcp", "pod", "manifest", "workload", "repeat", "secret-file", "in-place")
	switch {
	case !cmd.Flags().Changed("selector"):
		return errors.New("name the pods with --selector LABELS, such as --selector app=agent")
	case len(args) > 0:
		return fmt.Errorf("--selector names the sandboxes, so leave out %.80q; put labels with spaces in quotes", args[0])
	case other != "":
		return fmt.Errorf("--selector does not go with --%s; leave one out", other)
	case s.allNamespaces && pods.access.Namespace != "":
		return errors.New("--all-namespaces does not go with --namespace; leave one out")
	case s.parallel < 1 || s.parallel > mostParallel:
		return fmt.Errorf("--parallel is %d; it can be from 1 to %d", s.parallel, mostParallel)
	}
	return cmp.Or(fleet.CheckSelector(s.selector), pods.check(cmd, true), refuseEmpty(cmd, "pod-container", "model"),
		fleet.CheckName("--pod-container", cmp.Or(s.container, "default")), fleet.CheckName("--namespace", cmp.Or(pods.access.Namespace, "default")))
}

// request returns what is asked of each pod, and refuses once what would fail for all of them.
func (s selectorFlags) request(cmd *cobra.Command, args []string, flags requestFlags) (request, error) {
	asked, err := flags.here()
	if err := cmp.Or(s.check(cmd, args, asked.cluster), err); err != nil {
		return asked, err
	}
	if err := asked.checkOptions(); err != nil {
		return asked, err
	}
	if _, err := advisory.Load(asked.options.Advisories...); err != nil {
		return asked, err
	}
	if asked.model, err = loadModel(flags.modelFile, asked.wrapper.Folder); err != nil {
		return asked, err
	}
	_, err = asked.loadDrills()
	return asked, err
}

// namespace is "" for all of them.
func (s selectorFlags) namespace(session *clusterSession) string {
	if s.allNamespaces {
		return ""
	}
	return session.Client.Namespace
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
	session, err := asked.openCluster(ctx)
	if err != nil {
		return err
	}
	selection, err := fleet.Select(ctx, session.Client, s.namespace(session), s.selector, fleet.Whole())
	if err != nil {
		return errors.Join(err, session.Close())
	}
	bar := showBar(cmd.ErrOrStderr(), len(selection.Pods), "pods")
	asked.confirm = askOnceForAll(cmd, flags.yes, bar)
	tally := fleet.NewTally(selection)
	interruption := fleet.Check(ctx, selection.Pods, s.parallel, s.checker(asked, session), func(pod fleet.Pod, rec *record.Record) error {
		tally.Records[pod] = rec
		bar.reach(len(tally.Records))
		return nil
	})
	left := session.Close()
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
	if !s.allNamespaces {
		where = "namespace " + session.Client.Namespace
	}
	return out.deliverFleet(cmd, cmp.Or(asked.name, s.selector+" in "+where), findings, signing)
}

// checker gives every pod a record, named after it. That of a pod which cannot be checked says why.
func (s selectorFlags) checker(asked request, session *clusterSession) func(context.Context, fleet.Pod) *record.Record {
	return func(ctx context.Context, pod fleet.Pod) *record.Record {
		own := asked
		own.name = pod.String()
		rec, err := own.checkPod(ctx, session, pod.Namespace, pod.Name, s.container)
		if err != nil {
			rec = own.unchecked(err)
		}
		// Redaction changes a name that happens to hold a secret's value, and this one is no secret.
		rec.Name = own.name
		return rec
	}
}

// unchecked is the record of a pod that a run of its own would have refused.
func (r request) unchecked(cause error) *record.Record {
	r.options.TimeoutMS, r.options.ModelFile = r.wrapper.Timeout.Milliseconds(), r.model.file
	r.cluster.pod = r.name
	rec := evaluate.Failed(evaluate.Plan{Name: r.name, Model: r.model.Model, Options: r.options}, r.podConfig().Describe(), record.Fault{Message: cause.Error()})
	if err := r.removeSecrets(r.redactor(nil), rec); err != nil {
		rec.Faults = []record.Fault{{Message: err.Error()}}
	}
	rec.Finish()
	return rec
}

// askOnceForAll spares the user the same question about each of many pods.
func askOnceForAll(cmd *cobra.Command, yes bool, bar *progressBar) func(question string) error {
	var once sync.Once
	var agreed bool
	return func(question string) error {
		if yes {
			return nil
		}
		keyboard := userTerminal(cmd)
		if keyboard == nil {
			return fmt.Errorf("%s There is no terminal to ask on; to agree, add --yes", question)
		}
		once.Do(func() {
			defer bar.pause()()
			agreed = askYesOrNo(cmd, keyboard, question+" The answer holds for every pod.")
		})
		if !agreed {
			return errors.New("you did not agree")
		}
		return nil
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
		return fmt.Errorf("--record names a folder here, as there is a record for each pod: %w", err)
	}
	return nil
}
