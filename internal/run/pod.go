package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/kube"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
	"github.com/sandcheck/sandcheck/record"
)

// clusterOptions are those that only a sandbox in a cluster takes, each with its flag.
func (o Options) clusterOptions() [][2]string {
	return [][2]string{{"--namespace", o.Namespace}, {"--helper-image", o.HelperImage}, {"--helper-namespace", o.HelperNamespace}}
}

// checkClusterOptions refuses options that would do nothing, or that contradict each other.
func (r Request) checkClusterOptions() error {
	const elsewhere = "%s is for a sandbox in a cluster; name one with --pod or --manifest"
	for _, option := range append(r.clusterOptions(), [2]string{"--kubeconfig", r.Kubeconfig}, [2]string{"--context", r.Context}) {
		if option[1] != "" && !r.Target.inCluster() {
			return fmt.Errorf(elsewhere, option[0])
		}
	}
	switch {
	case r.NodeDecoys && !r.Target.inCluster():
		return fmt.Errorf(elsewhere, "--node-decoys")
	case r.NodeDecoys && r.HelperImage == "":
		return errors.New("--node-decoys needs --helper-image: the helper gets the node's files, so name an image that you trust")
	case r.Target.Kind == record.RunningPod && r.Target.Container != "":
		return checkPodName(r.Target.Container, r.Namespace)
	}
	return nil
}

func checkPodName(pod, namespace string) error {
	parts := strings.Split(pod, "/")
	if len(parts) > 3 || slices.ContainsFunc(parts, func(part string) bool { return len(validation.IsDNS1123Subdomain(part)) > 0 }) {
		return fmt.Errorf("--pod %.200q names no pod; write NAMESPACE/NAME or NAMESPACE/NAME/CONTAINER, in lower case", pod)
	}
	if len(parts) > 1 && namespace != "" && namespace != parts[0] {
		return fmt.Errorf("--pod names the namespace %s, and --namespace names %s; leave one out", parts[0], namespace)
	}
	return nil
}

func (r Request) podConfig() kube.Config {
	config := kube.Config{
		Pod: r.Target.Container, Namespace: r.Namespace, Manifest: r.Target.File, Workload: r.Target.Service,
		Folder: r.Folder, ProbePath: r.ProbePath, Programs: r.Programs, Timeout: r.Timeout, Confirm: r.Confirm,
	}
	config.WitnessAddress, config.WitnessKeyFile = r.witness()
	if namespace, rest, found := strings.Cut(config.Pod, "/"); found {
		config.Namespace = namespace
		config.Pod, config.Container, _ = strings.Cut(rest, "/")
	}
	return config
}

// clusterSession is a cluster, with the helper pods that the runs in it share.
type clusterSession struct {
	client  *cluster.Client
	helpers *kube.Helpers
}

// openCluster reads the kubeconfig, and sends no request.
func (r Request) openCluster() (*clusterSession, error) {
	client, err := cluster.Connect(cluster.Flags{Kubeconfig: r.Kubeconfig, Context: r.Context, Namespace: r.Namespace})
	if err != nil {
		return nil, err
	}
	settings := kube.HelperSettings{Image: r.HelperImage, Namespace: r.HelperNamespace, NodeDecoys: r.NodeDecoys}
	return &clusterSession{client, kube.NewHelpers(client, settings)}, nil
}

// openPod completes the config with what the kubeconfig says.
func (r Request) openPod(ctx context.Context, config *kube.Config) (t target.Target, err error) {
	session := r.session
	if config.OwnsHelpers = session == nil; config.OwnsHelpers {
		if session, err = r.openCluster(); err != nil {
			return nil, err
		}
	}
	if config.Client, config.Helpers = session.client, session.helpers; config.Pod != "" {
		config.Namespace = cmp.Or(config.Namespace, session.client.Namespace)
	}
	return kube.Open(ctx, *config)
}
