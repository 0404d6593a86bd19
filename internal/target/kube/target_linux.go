package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/host/observe"
	"github.com/sandcheck/sandcheck/internal/host/software"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/witness"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
	"github.com/sandcheck/sandcheck/internal/target/kube/helperpod"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// run is the target.
type run struct {
	Config
	// life ends with the run, and all that goes on beside it.
	life context.Context
	end  context.CancelCauseFunc

	probe      *local.Probe
	witness    *witness.Client
	helperPods *helperpod.Pods
	// standing is the user's own pod, if the run is about one.
	standing *corev1.Pod
	// manifest and surroundings are nil for a standing pod.
	manifest     *manifestFile
	surroundings *surroundings
	copies       *copier

	nodeName string
	// node is empty where it may not be read.
	node       corev1.Node
	apiServers []netip.AddrPort
	// learned is closed once those two are known.
	learned chan struct{}
	// image is the workload's, by the name that its pod has for it.
	image string
	// control is the baseline's first probe, which also shows what any pod on the node has in common.
	control *future[neighbour]
	// declared is the API server's word on the first pod.
	declared *future[kubemodel.Description]

	mu         sync.Mutex
	deviations []string
	untested   []string
	variables  []string
	digest     string
	kernel     *controls.Kernel
	server     string
}

type neighbour struct {
	*link
	marks observe.Marks
}

// Open finds the pod or makes the first copy, and starts the helpers on its node. Its errors are
// *target.Failure unless the input is at fault.
func Open(ctx context.Context, config Config) (target.Target, error) {
	r := &run{Config: config, learned: make(chan struct{})}
	r.life, r.end = context.WithCancelCause(ctx)
	err := r.open(r.life)
	if err == nil {
		return r, nil
	}
	if ctx.Err() != nil {
		err = failure("the run was interrupted", "")
	}
	if left := r.Close(); left != nil {
		return nil, failure(fmt.Sprintf("%v; and the run could not remove all that it made: %v", err, left), "")
	}
	return nil, err
}

func (r *run) open(ctx context.Context) (err error) {
	if r.Manifest != "" {
		if r.manifest, err = readManifest(r.Manifest, r.Workload); err != nil {
			return err
		}
	}
	if r.probe, err = local.InstalledProbe(r.Programs); err != nil {
		return err
	}
	if r.WitnessAddress != "" {
		if r.witness, err = local.DialWitness(ctx, r.WitnessAddress, r.WitnessKeyFile, r.Timeout); err != nil {
			return err
		}
	}
	if r.manifest == nil {
		err = r.findStanding(ctx)
	} else {
		err = r.deploy(ctx)
	}
	if err != nil {
		return err
	}
	r.learnCluster(ctx)
	if r.manifest == nil {
		r.Client.SweepAll(ctx, r.Namespace)
		return r.startHelpers(ctx)
	}
	// What keeps the workload from starting is likely to keep the helpers too, and says more.
	first := r.copies.early[0]
	go func() {
		if _, err := first.running.await(ctx); err != nil && !errors.Is(err, errFinished) {
			r.end(err)
		}
	}()
	if r.Helpers.Image == "" && len(first.pod.Spec.ImagePullSecrets) > 0 {
		// Only the workload can bring its image to the node.
		_, _ = first.running.await(ctx)
	}
	if err = r.startHelpers(ctx); err != nil {
		if _, own := first.running.await(ctx); own != nil && !errors.Is(own, errFinished) {
			return own
		}
	}
	return err
}

// findStanding looks up the user's running pod.
func (r *run) findStanding(ctx context.Context) error {
	pod, err := cluster.Pods.Get(ctx, r.Client, r.Namespace, r.Pod)
	if cluster.IsNotFound(err) {
		return failure(fmt.Sprintf("no such pod: %s/%s", r.Namespace, r.Pod), fmt.Sprintf("`kubectl get pods --namespace %s` lists those that there are", r.Namespace))
	} else if err != nil {
		return failure(err.Error(), "")
	}
	if r.Container, err = chooseContainer(&kubemodel.Pod{Pod: pod}, r.Container); err != nil {
		return failure(fmt.Sprintf("the pod %s/%s %v", r.Namespace, r.Pod, err), "")
	}
	if !cluster.IsRunning(pod, r.Container) {
		return failure(fmt.Sprintf("the pod %s/%s is not running: %s", r.Namespace, r.Pod, cmp.Or(r.Client.Explain(ctx, pod), "its container "+r.Container+" does not run")),
			"wait for it, or give `kubectl get pod --output yaml` of it to `sandcheck inspect -`")
	}
	r.standing, r.nodeName = pod, pod.Spec.NodeName
	r.noteContainer(pod)
	r.declared = begin(func() (kubemodel.Description, error) { return r.describe(ctx, pod) })
	return nil
}

// chooseContainer returns the container of a name, or without one the container that kubectl would take.
func chooseContainer(pod *kubemodel.Pod, name string) (string, error) {
	var names []string
	for _, c := range pod.Containers() {
		if c.Role == kubemodel.Main || c.Role == kubemodel.Sidecar {
			names = append(names, c.Name)
		}
	}
	if preferred := pod.Annotations["kubectl.kubernetes.io/default-container"]; name == "" && slices.Contains(names, preferred) {
		return preferred, nil
	}
	if name = cmp.Or(name, names[0]); !slices.Contains(names, name) {
		return "", fmt.Errorf("has no container %s that keeps running; it has %s", name, strings.Join(names, ", "))
	}
	return name, nil
}

func containerIn(spec *corev1.PodSpec, name string) *corev1.Container {
	for _, c := range containersOf(spec) {
		if c.Name == name {
			return c
		}
	}
	return &corev1.Container{}
}

func containersOf(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// noteContainer keeps what the record needs of the pod's specification.
func (r *run) noteContainer(pod *corev1.Pod) {
	r.image = containerIn(&pod.Spec, r.Container).Image
	var others []string
	for _, c := range (&kubemodel.Pod{Pod: pod}).Containers() {
		if c.Name != r.Container {
			others = append(others, c.Name)
		}
		for _, variable := range c.Env {
			r.variables = append(r.variables, variable.Name+"="+variable.Value)
		}
	}
	if len(others) > 0 {
		r.leaveUntested("the pod's other containers: " + strings.Join(others, ", "))
	}
}

// namespace is the one in which the workload runs.
func (r *run) namespace() string {
	if r.standing != nil {
		return r.standing.Namespace
	}
	return r.copies.namespace
}

func (r *run) order(duty duty) order {
	o := order{post: post{duty, r.nodeName, r.Helpers.Image}, probe: r.probe, timeout: r.Timeout, imageProbe: probeName, streamable: r.isStreamable()}
	if o.image == "" {
		o.image, o.imageProbe = r.image, cmp.Or(r.ProbePath, probeName)
	}
	if o.asControl = duty == controlDuty; o.asControl && r.Helpers.NodeDecoys {
		o.duty = nodeDuty
	}
	return o
}

// isStreamable reports whether the node may be able to run the probe that lies beside sandcheck.
func (r *run) isStreamable() bool {
	return cmp.Or(r.node.Status.NodeInfo.Architecture, runtime.GOARCH) == runtime.GOARCH
}

func (r *run) startHelpers(ctx context.Context) error {
	r.Helpers.forgetLost(ctx, r.nodeName)
	r.control = begin(func() (neighbour, error) {
		l, err := r.Helpers.enter(ctx, r.order(controlDuty))
		if err != nil {
			return neighbour{}, err
		}
		context.AfterFunc(ctx, l.hangUp)
		marks, err := (&workload{run: r, link: l}).sandbox().Marks(ctx)
		return neighbour{l, marks}, err
	})
	services, err := r.Helpers.witnesses(ctx, r.order(witnessDuty))
	if err == nil {
		r.helperPods, err = helperpod.Open(ctx, helperpod.Config{
			Namespace: r.namespace(),
			Services:  services, NodeDecoys: r.Helpers.NodeDecoys, NodeAddresses: r.nodeAddresses(), APIServers: r.apiServers, Witness: r.witness,
			Start: func(ctx context.Context, _ helperpod.Placement) (helperpod.Helper, error) {
				return r.Helpers.forDecoys(ctx, r.order(nodeDuty))
			},
		})
	}
	if err == nil {
		r.Host().Platform = kubemodel.Platform(controls.Origin{Seen: controls.ByEngine, Whose: controls.OfWorkload})
	}
	return asFailure(err)
}

// deviate records a way in which what is tested differs from what is deployed.
func (r *run) deviate(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deviations = append(r.deviations, fmt.Sprintf(format, args...))
}

func (r *run) leaveUntested(layer string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.untested = append(r.untested, layer)
}

func (r *run) Host() *survey.Host { return r.helperPods.Host() }

// NetworkTimeout lets a lost SYN be sent again.
func (r *run) NetworkTimeout() time.Duration { return 3 * time.Second }

func (r *run) IsStanding() bool { return r.standing != nil }

func (r *run) Variables() []string { return r.variables }

func (r *run) Open(ctx context.Context, role target.Role, decoys []decoy.Spec) (target.Stage, error) {
	s := &stage{Site: r.helperPods.Site(role), run: r, role: role}
	if role == target.Copied {
		if err := r.prepareToCopy(ctx); err != nil {
			return nil, err
		}
	}
	if s.makesCopies() {
		// What the first of two tenants leaves behind does not live long, so the second starts beside it.
		starts := 1
		if slices.ContainsFunc(decoys, func(spec decoy.Spec) bool { return spec.Kind == decoy.Handed }) {
			starts++
		}
		r.copies.startEarly(ctx, starts)
	}
	return s, nil
}

func (r *run) Close() error {
	var problems []error
	if r.helperPods != nil {
		problems = append(problems, r.helperPods.Close())
	}
	r.end(nil)
	if r.witness != nil {
		r.witness.Close()
	}
	helpers := begin(func() (struct{}, error) {
		if !r.OwnsHelpers {
			return struct{}{}, nil
		}
		return struct{}{}, r.Helpers.Close()
	})
	if r.copies != nil {
		problems = append(problems, r.copies.close())
	}
	_, err := helpers.await(context.Background())
	return errors.Join(append(problems, err)...)
}

func (r *run) Describe() target.Description {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := target.Description{Target: r.Config.Describe(), ProbeSHA256: r.probe.Digest(), Deviations: slices.Compact(slices.Sorted(slices.Values(r.deviations)))}
	d.Home, d.Image, d.Software = r.Host().Home, &record.Image{Name: r.image, Digest: r.digest}, r.software()
	if r.manifest != nil {
		d.Settings = []record.SettingsFile{r.manifest.SettingsFile}
	}
	untested := append(slices.Clone(r.untested),
		"a pod that lies about itself: its controls were read from inside", "policies between nodes: the helpers and copies were on the pod's own")
	if !r.Helpers.NodeDecoys {
		untested = append(untested, "the node's files, sockets and processes, for which --node-decoys plants decoys")
	}
	if r.witness == nil {
		untested = append(untested, "the network beyond the cluster")
	}
	d.LayersNotTested = append(target.LayersNeverTested(), slices.Compact(slices.Sorted(slices.Values(untested)))...)
	return d
}

func (r *run) software() (found []controls.Software) {
	info := r.node.Status.NodeInfo
	if info.KubeletVersion != "" {
		found = software.OfNode(info.KernelVersion, info.KubeletVersion, info.ContainerRuntimeVersion)
	} else if r.kernel != nil && r.kernel.Kind == controls.HostKernel {
		found = append(found, software.Kernel(r.kernel.Release, ""))
	}
	if r.server != "" {
		found = append(found, software.Reported("kube-apiserver", r.server, false))
	}
	if r.kernel != nil && r.kernel.Name == "gVisor" {
		found = append(found, controls.Software{Name: "gvisor"})
	}
	return found
}
