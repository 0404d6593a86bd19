package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
	"github.com/sandcheck/sandcheck/internal/target/kube/helperpod"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// Helpers are the pods that hold witnesses and controls. Each is started when it is first needed, and
// serves all targets on its node: they share no token, and each starts probes of its own there.
type Helpers struct {
	HelperSettings
	client *cluster.Client
	run    *cluster.Run
	// life outlasts the target that a helper was started for.
	life context.Context
	end  context.CancelFunc

	mu        sync.Mutex
	namespace *future[string]
	pods      map[post]*future[*helper]
	services  map[post]*future[*helperpod.Services]
	// reviews spare the API server the same questions for each pod of an account.
	reviews map[account]*future[powers]
}

// duty is what a helper pod is for.
type duty string

const (
	witnessDuty duty = "witness"
	controlDuty duty = "control"
	// nodeDuty is the baseline's too, where there are node decoys.
	nodeDuty duty = "node"
)

// post tells one helper pod from the others.
type post struct {
	duty        duty
	node, image string
}

// order asks for a helper.
type order struct {
	post
	probe   *local.Probe
	timeout time.Duration
	// imageProbe is where the image may have the probe.
	imageProbe string
	// streamable says that the node can run this machine's probe.
	streamable bool
	// asControl says that the probe is the baseline, and no witness.
	asControl bool
}

// helper is a helper pod that is ready for probes.
type helper struct {
	container
	probePath string
	// imageProbe is where its image has the probe, and empty for one with a shell.
	imageProbe string
}

// NewHelpers sends no request.
func NewHelpers(client *cluster.Client, settings HelperSettings) *Helpers {
	h := &Helpers{
		HelperSettings: settings, client: client, run: client.Begin(),
		pods: map[post]*future[*helper]{}, services: map[post]*future[*helperpod.Services]{}, reviews: map[account]*future[powers]{},
	}
	h.life, h.end = context.WithCancel(context.Background())
	return h
}

// Close removes the helpers. An error names what is left.
func (h *Helpers) Close() error {
	h.end()
	h.mu.Lock()
	all := h.services
	h.services = map[post]*future[*helperpod.Services]{}
	h.mu.Unlock()
	for _, opening := range all {
		if services, err := opening.await(context.Background()); err == nil {
			services.Close()
		}
	}
	return h.run.Close()
}

// home begins to make the helpers' namespace, unless that is begun.
func (h *Helpers) home() *future[string] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.namespace == nil {
		h.namespace = begin(h.makeNamespace)
	}
	return h.namespace
}

func (h *Helpers) makeNamespace() (string, error) {
	if h.Namespace != "" {
		return h.Namespace, nil
	}
	level := "restricted"
	if h.NodeDecoys {
		level = "privileged"
	}
	made, err := cluster.Namespaces.Create(h.life, h.run, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: h.run.Name("helpers"), Labels: map[string]string{"pod-security.kubernetes.io/enforce": level},
	}})
	if err != nil {
		return "", failure(err.Error(), "helper pods need a namespace that no policy isolates; name one with --helper-namespace")
	}
	return made.Name, nil
}

// pod begins to start a helper, unless that is begun.
func (h *Helpers) pod(o order) *future[*helper] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pods[o.post] == nil {
		h.pods[o.post] = begin(func() (*helper, error) { return h.start(o) })
	}
	return h.pods[o.post]
}

const needsHelperImage = "name an image with --helper-image: one that has sh, head, chmod and sleep, or " + probeName + " on its PATH"

// start finds out by trying whether the image has a shell or the probe.
func (h *Helpers) start(o order) (*helper, error) {
	namespace, err := h.home().await(h.life)
	if err != nil {
		return nil, err
	}
	candidates := []string{"", o.imageProbe}
	if !o.streamable {
		candidates = candidates[1:]
	} else if o.imageProbe != probeName || strings.Contains(o.image, "sandcheck") {
		slices.Reverse(candidates)
	}
	for _, imageProbe := range candidates {
		created, err := createPod(h.life, h.run, helperPod(h.run.Name(string(o.duty)), namespace, o.post, imageProbe), o.timeout)
		if err != nil {
			return nil, failure("start a helper pod: "+err.Error(), "")
		}
		running, err := h.client.AwaitRunning(h.life, created, helperName, o.timeout)
		if err == nil {
			return h.equip(running, o, imageProbe)
		}
		if endOf(h.life, h.client, created, helperName) == nil {
			return nil, failure("the helper "+err.Error(), startHint(err, needsHelperImage))
		}
	}
	return nil, failure(fmt.Sprintf("the image %s cannot serve for helper pods: it has no shell or probe that the node can run", o.image), needsHelperImage)
}

func (h *Helpers) equip(pod *corev1.Pod, o order, imageProbe string) (*helper, error) {
	ready := &helper{container{h.client, pod, helperName, "the helper pod " + pod.Namespace + "/" + pod.Name, o.timeout}, imageProbe, imageProbe}
	if imageProbe != "" {
		return ready, nil
	}
	ready.probePath = helperpod.ControlFolder + "/" + probeName
	return ready, ready.install(h.life, o.probe, "", ready.probePath)
}

// enter starts a probe in a helper.
func (h *Helpers) enter(ctx context.Context, o order) (*link, error) {
	ready, err := h.pod(o).await(ctx)
	if err != nil {
		return nil, err
	}
	l, err := ready.enter(ctx, o.probe, way{path: ready.probePath, asControl: o.asControl})
	if err != nil {
		defer l.hangUp()
		return nil, l.explain(ctx, err, "before the probe reported", needsHelperImage)
	}
	return l, nil
}

// forgetLost has a node's helpers started anew if they were evicted, or outlived their deadline, since they last served.
func (h *Helpers) forgetLost(ctx context.Context, node string) {
	h.mu.Lock()
	known := maps.Clone(h.pods)
	h.mu.Unlock()
	for at, started := range known {
		if at.node != node || !started.hasSucceeded() || h.client.Explain(ctx, started.value.pod) == "" {
			continue
		}
		h.mu.Lock()
		if h.pods[at] == started {
			delete(h.pods, at)
			delete(h.services, at)
		}
		h.mu.Unlock()
	}
}

// witnesses returns the decoys of the witness pod at a post, whose well-known ports only one probe can have.
func (h *Helpers) witnesses(ctx context.Context, o order) (*helperpod.Services, error) {
	h.mu.Lock()
	opening := h.services[o.post]
	if opening == nil {
		opening = begin(func() (*helperpod.Services, error) {
			return helperpod.OpenServices(h.life, func(ctx context.Context, _ helperpod.Placement) (helperpod.Helper, error) { return h.forDecoys(ctx, o) })
		})
		h.services[o.post] = opening
	}
	h.mu.Unlock()
	return opening.await(ctx)
}

func (h *Helpers) forDecoys(ctx context.Context, o order) (helperpod.Helper, error) {
	l, err := h.enter(ctx, o)
	if err != nil {
		return helperpod.Helper{}, err
	}
	context.AfterFunc(h.life, l.cut)
	started := helperpod.Helper{Session: l.session}
	for _, address := range l.pod.Status.PodIPs {
		started.Addresses = appendAddress(started.Addresses, address.IP)
	}
	if o.duty == witnessDuty {
		started.Shielded = shielding(ctx, h.client, l.pod)
	}
	return started, nil
}

// createPod waits for a namespace that is too new to have its default account.
func createPod(ctx context.Context, run *cluster.Run, pod *corev1.Pod, networkTimeout time.Duration) (*corev1.Pod, error) {
	for giveUp := time.Now().Add(networkTimeout); ; time.Sleep(pollInterval) {
		created, err := cluster.Pods.Create(ctx, run, pod)
		if !cluster.IsForbidden(err) || !strings.Contains(err.Error(), `serviceaccount "default" not found`) || time.Now().After(giveUp) {
			return created, err
		}
	}
}

const pollInterval = 100 * time.Millisecond

// endOf returns how a container's command ended or failed to start, or nil if it did neither.
func endOf(ctx context.Context, client *cluster.Client, pod *corev1.Pod, name string) *corev1.ContainerStateTerminated {
	now, err := cluster.Pods.Get(ctx, client, pod.Namespace, pod.Name)
	if err != nil || now.DeletionTimestamp != nil || now.Status.Reason != "" {
		return nil
	}
	state := statusOf(now, name).State
	if state.Waiting != nil && state.Waiting.Reason == "CreateContainerError" {
		// CRI-O looks for the program before it starts the container.
		return &corev1.ContainerStateTerminated{ExitCode: 127}
	}
	return state.Terminated
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func startHint(err error, otherwise string) string {
	if strings.Contains(err.Error(), "did not start within") {
		return "if it is only slow, raise --timeout"
	}
	return otherwise
}
