package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandcheck/sandcheck/internal/cluster"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/kube"
	"github.com/sandcheck/sandcheck/record"
)

// podSandbox names a sandbox in a Kubernetes cluster, and says how to get at it.
type podSandbox struct {
	// pod is NAME or NAMESPACE/NAME[/CONTAINER].
	pod, manifest, workload string
	access                  cluster.Flags
	helpers                 kube.HelperSettings
	// session is set where many pods share one.
	session *clusterSession
}

func (p *podSandbox) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.pod, "pod", "", "check the running pod `NS/NAME[/CONTAINER]`")
	flags.StringVar(&p.manifest, "manifest", "", "check a copy of the workload in a Kubernetes manifest `FILE`")
	flags.StringVar(&p.workload, "workload", "", "with --manifest, the agent's workload, as `KIND/NAME[/CONTAINER]` or NAME")
	p.addClusterFlags(cmd)
}

// addClusterFlags adds the flags that name no pod.
func (p *podSandbox) addClusterFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.helpers.Image, "helper-image", "", "the `IMAGE` of helper pods, with a shell or the probe (default the workload's)")
	flags.StringVar(&p.helpers.Namespace, "helper-namespace", "", "run helper pods in this `NAMESPACE`, which no policy isolates (default a new one)")
	flags.BoolVar(&p.helpers.NodeDecoys, "node-decoys", false, "plant decoys on the pod's node, from a helper pod that mounts its files")
	p.access.Register(flags)
}

func (p podSandbox) isNamed() bool { return p.pod != "" || p.manifest != "" }

// check refuses flags that would do nothing. inCluster says that the run is about a pod, however that is named.
func (p podSandbox) check(cmd *cobra.Command, inCluster bool) error {
	clusterFlags := []string{"helper-image", "helper-namespace", "kubeconfig", "context", "namespace"}
	if err := refuseEmpty(cmd, append(clusterFlags, "pod", "manifest", "workload")...); err != nil {
		return err
	}
	for _, flag := range append(clusterFlags, "node-decoys") {
		if cmd.Flags().Changed(flag) && !inCluster {
			return fmt.Errorf("--%s is for a sandbox in a cluster; name one with --pod or --manifest", flag)
		}
	}
	switch {
	case p.workload != "" && p.manifest == "":
		return errors.New("--workload needs --manifest FILE")
	case p.helpers.NodeDecoys && p.helpers.Image == "":
		return errors.New("--node-decoys needs --helper-image: the helper gets the node's files, so name an image that you trust")
	case p.pod != "":
		return p.checkPodName()
	}
	return nil
}

func (p podSandbox) checkPodName() error {
	parts := strings.Split(p.pod, "/")
	if len(parts) > 3 || slices.ContainsFunc(parts, func(part string) bool { return len(validation.IsDNS1123Subdomain(part)) > 0 }) {
		return fmt.Errorf("--pod %.200q names no pod; write NAMESPACE/NAME or NAMESPACE/NAME/CONTAINER, in lower case", p.pod)
	}
	if given := p.access.Namespace; len(parts) > 1 && given != "" && given != parts[0] {
		return fmt.Errorf("--pod names the namespace %s, and --namespace names %s; leave one out", parts[0], given)
	}
	return nil
}

// noteIn keeps what it takes to repeat the run. The kubeconfig and its context are each user's own.
func (p podSandbox) noteIn(options *record.Options) {
	options.HelperImage, options.HelperNamespace, options.NodeDecoys = p.helpers.Image, p.helpers.Namespace, p.helpers.NodeDecoys
	if p.manifest != "" {
		options.Namespace = p.access.Namespace
	}
}

// fromRecord takes all from the record but what the flags that were given say.
func (p *podSandbox) fromRecord(rec *record.Record, manifest string, given func(flag string) bool) {
	if rec.Target.Kind == record.RunningPod {
		p.pod = rec.Target.Container
	} else {
		p.manifest, p.workload = manifest, rec.Target.Service
		p.access.Namespace = cmp.Or(p.access.Namespace, rec.Options.Namespace)
	}
	p.helpers.Image, p.helpers.Namespace = cmp.Or(p.helpers.Image, rec.Options.HelperImage), cmp.Or(p.helpers.Namespace, rec.Options.HelperNamespace)
	if !given("node-decoys") {
		p.helpers.NodeDecoys = rec.Options.NodeDecoys
	}
}

// describe says what a repeat would do in the cluster.
func (p podSandbox) describe(out *labelledLines) {
	if p.pod != "" {
		out.add("pod", quoteWords(p.pod))
	} else {
		out.add("manifest", quoteWords(p.manifest))
	}
	if p.workload != "" {
		out.add("workload", quoteWords(p.workload))
	}
	where := "IN PLACE: in the cluster of your kubeconfig's current context"
	if p.access.Context != "" {
		where = "IN PLACE: in the cluster of the context " + quoteWords(p.access.Context)
	}
	out.add("place", where)
	if p.helpers.NodeDecoys {
		out.add("note", "the image "+quoteWords(p.helpers.Image)+" runs as root with the NODE'S files, network and processes")
	}
}

func (p podSandbox) optionWords() (words []string) {
	for _, option := range [][2]string{{"--namespace", p.access.Namespace}, {"--helper-image", p.helpers.Image}, {"--helper-namespace", p.helpers.Namespace}} {
		if option[1] != "" {
			words = append(words, option[:]...)
		}
	}
	if p.helpers.NodeDecoys {
		words = append(words, "--node-decoys")
	}
	return words
}

func (p podSandbox) label() string {
	return cmp.Or(p.pod, p.workload, filepath.Base(p.manifest))
}

func (r request) podConfig() kube.Config {
	w := r.wrapper
	config := kube.Config{
		Pod: r.cluster.pod, Namespace: r.cluster.access.Namespace, Manifest: r.cluster.manifest, Workload: r.cluster.workload,
		Folder: w.Folder, ProbePath: w.ProbePath, Timeout: w.Timeout,
		WitnessAddress: w.WitnessAddress, WitnessKeyFile: w.WitnessKeyFile, Confirm: r.confirm,
	}
	if namespace, rest, found := strings.Cut(config.Pod, "/"); found {
		config.Namespace = namespace
		config.Pod, config.Container, _ = strings.Cut(rest, "/")
	}
	return config
}

// clusterSession is a cluster, with the helper pods that the runs in it share.
type clusterSession struct {
	Client  *cluster.Client
	Helpers *kube.Helpers
}

// openCluster reads the kubeconfig, and sends no request. An error is bad input.
func (r request) openCluster(context.Context) (*clusterSession, error) {
	client, err := cluster.Connect(r.cluster.access)
	if err != nil {
		return nil, err
	}
	return &clusterSession{client, kube.NewHelpers(client, r.cluster.helpers)}, nil
}

// Close removes the helper pods. An error names what is left.
func (s *clusterSession) Close() error { return s.Helpers.Close() }

// checkPod makes the run on one container of a running pod, or on its default one for "". It may be
// called concurrently if r.confirm may. An error is bad input.
func (r request) checkPod(ctx context.Context, s *clusterSession, namespace, name, container string) (*record.Record, error) {
	r.cluster.session, r.cluster.pod = s, strings.TrimSuffix(namespace+"/"+name+"/"+container, "/")
	return r.run(ctx)
}

func (r request) openPod(ctx context.Context) (t target.Target, described record.Target, err error) {
	config, session := r.podConfig(), r.cluster.session
	if config.OwnsHelpers = session == nil; config.OwnsHelpers {
		if session, err = r.openCluster(ctx); err != nil {
			return nil, described, err
		}
	}
	if config.Client, config.Helpers = session.Client, session.Helpers; config.Pod != "" {
		config.Namespace = cmp.Or(config.Namespace, session.Client.Namespace)
	}
	t, err = kube.Open(ctx, config)
	return t, config.Describe(), err
}
