package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// copier makes copies of a pod, all on one node. It is for one goroutine.
type copier struct {
	run *run
	// pods owns what runs, and beside what restricts that or serves it, which must outlast it.
	pods, beside *cluster.Run
	namespace    string
	// original is the user's definition, and template is that with the run's changes.
	original, template corev1.PodTemplateSpec
	// owner keeps the user's controllers from adopting a copy.
	owner metav1.OwnerReference
	// controller makes the pods, where that is not the copier itself.
	controller *sandboxController
	// unmade are the manifest's objects that describe the pod, and that the cluster does not show.
	unmade []metav1.Object
	// gaps say why the copies' account may have fewer rights than the user's would.
	gaps []string
	// standIns are the folders of the container at which a scratch volume stands for one that copies would share.
	standIns []string
	// carrier is set once the probe has to come in a volume, and isIdle once the command has been replaced.
	carrier *helper
	isIdle  bool
	// early are the copies that were started before they were needed.
	early []*copied
}

// copied is a pod that the run made.
type copied struct {
	pod     *corev1.Pod
	running *future[*corev1.Pod]
	// delete deletes the pod, or the object for which a controller made it.
	delete  func(context.Context) error
	deleted sync.Once
	err     error
}

func (r *run) newCopier(namespace string, original corev1.PodTemplateSpec) *copier {
	return &copier{run: r, pods: r.Client.Begin(), beside: r.Client.Begin(), namespace: namespace, original: original, template: *original.DeepCopy()}
}

// prepareToCopy asks whether the user's running pod may be copied.
func (r *run) prepareToCopy(ctx context.Context) error {
	const risk = "a copy of the pod starts its own command, which may start the real agent a second time"
	if r.Confirm == nil || r.Confirm("A"+risk[1:]+". Start it?") != nil {
		return &decoy.Unavailable{Why: risk + ", and that was not approved", Fix: "pass --yes"}
	}
	pod := r.standing
	c := r.newCopier(pod.Namespace, corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
	c.owner, r.copies = metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}, c
	// Admission works it out again.
	c.template.Spec.Overhead = nil
	for _, own := range containersOf(&c.template.Spec) {
		own.ImagePullPolicy = corev1.PullIfNotPresent
	}
	r.deviate("the stop and tenants were tried on copies of the pod, on its node")
	c.disarm()
	c.replaceVolumes(func(corev1.Volume) bool { return false })
	if err := cmp.Or(c.confirmPolicies(ctx), c.hideFromServices(ctx)); err != nil {
		return &decoy.Unavailable{Why: "it needs a copy of the pod, and " + err.Error(), Fix: "check its manifest in a namespace of its own"}
	}
	return nil
}

// startEarly sees that some copies are on their way. One that cannot be made fails again when it is needed.
func (c *copier) startEarly(ctx context.Context, count int) {
	for len(c.early) < count {
		started, err := c.start(ctx)
		if err != nil {
			return
		}
		c.early = append(c.early, started)
	}
}

func (c *copier) next(ctx context.Context) (*copied, error) {
	if len(c.early) == 0 {
		return c.start(ctx)
	}
	first := c.early[0]
	c.early = c.early[1:]
	return first, nil
}

var errFinished = errors.New("the copy's command finished before the probe could join it")

func (c *copier) start(ctx context.Context) (started *copied, err error) {
	r, template := c.run, c.template.DeepCopy()
	name := c.pods.Name("copy")
	template.Labels[startLabel] = name
	if r.nodeName != "" {
		template.Spec.NodeName = r.nodeName
	}
	if c.controller != nil {
		started, err = c.controller.start(ctx, name, *template)
	} else {
		started, err = c.startPod(ctx, name, *template)
	}
	if err != nil {
		return nil, failure("start a copy: "+err.Error(), "")
	}
	awaited := []string{r.Container}
	if c.carrier != nil {
		awaited = append(awaited, helperName)
	}
	started.running = begin(func() (pod *corev1.Pod, err error) {
		for _, container := range awaited {
			if pod, err = r.Client.AwaitRunning(r.life, started.pod, container, r.Timeout); err != nil && c.hasFinished(r.life, started.pod) {
				return nil, errFinished
			} else if err != nil {
				return nil, failure("the copy's "+err.Error(), startHint(err, ""))
			}
		}
		return pod, nil
	})
	return started, nil
}

func (c *copier) startPod(ctx context.Context, name string, template corev1.PodTemplateSpec) (*copied, error) {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Namespace, pod.OwnerReferences = name, c.namespace, []metav1.OwnerReference{c.owner}
	pod, err := createPod(ctx, c.pods, pod, c.run.Timeout)
	return &copied{pod: pod, delete: func(ctx context.Context) error { return cluster.Pods.Delete(ctx, c.run.Client, c.namespace, name) }}, err
}

// awaitNode returns the node that a copy is given.
func (c *copier) awaitNode(ctx context.Context, started *copied) (string, error) {
	for pod := started.pod; ; {
		if pod.Spec.NodeName != "" {
			return pod.Spec.NodeName, nil
		}
		var failed error
		select {
		case <-started.running.done:
			failed = started.running.err
		case <-time.After(pollInterval):
		}
		now, err := cluster.Pods.Get(ctx, c.run.Client, pod.Namespace, pod.Name)
		switch {
		case failed != nil && (err != nil || now.Spec.NodeName == ""):
			return "", failed
		case ctx.Err() != nil:
			return "", context.Cause(ctx)
		case err == nil:
			pod = now
		}
	}
}

// hasFinished reports whether a copy's command has done its work and ended, as a job's does.
func (c *copier) hasFinished(ctx context.Context, pod *corev1.Pod) bool {
	end := endOf(ctx, c.run.Client, pod, c.run.Container)
	return end != nil && end.ExitCode == 0
}

func (c *copier) makeIdle() {
	own := containerIn(&c.template.Spec, c.run.Container)
	makeIdle(own, c.run.ProbePath)
	c.isIdle, own.StartupProbe = true, nil
	c.run.deviate("the container's own command ends at once, so the copies only waited in its place")
}

// The probe's place in a copy that has no other way to get it.
const (
	carriedVolume = "sandcheck-probe"
	carriedFolder = "/.sandcheck"
	carriedProbe  = carriedFolder + "/" + probeName
)

// addCarrier adds a container that puts the probe in a volume. The probe still runs in the workload's own.
func (c *copier) addCarrier(ctx context.Context) (err error) {
	o := c.run.order(controlDuty)
	if c.carrier, err = c.run.Helpers.pod(o).await(ctx); err != nil {
		return err
	}
	spec, carrier := &c.template.Spec, helperContainer(o.image, c.carrier.imageProbe)
	own := containerIn(spec, c.run.Container)
	own.VolumeMounts = append(own.VolumeMounts, corev1.VolumeMount{Name: carriedVolume, MountPath: carriedFolder, ReadOnly: true})
	carrier.VolumeMounts = []corev1.VolumeMount{{Name: carriedVolume, MountPath: carriedFolder}}
	spec.Containers, spec.Volumes = append(spec.Containers, carrier), append(spec.Volumes, corev1.Volume{Name: carriedVolume, VolumeSource: scratchSource()})
	c.run.deviate("the probe was mounted read-only at %s in the copies, from a container that the run added", carriedProbe)
	return nil
}

func (c *copier) waysInto(ctx context.Context, pod *corev1.Pod) ([]way, error) {
	r := c.run
	if c.carrier == nil {
		return r.waysInto(pod), nil
	}
	carrier := container{r.Client, pod, helperName, "the pod " + pod.Namespace + "/" + pod.Name, r.Timeout}
	return []way{{path: carriedProbe}}, carrier.install(ctx, r.probe, c.carrier.imageProbe, carriedProbe)
}

// discard gives up a copy, and those that were started early from the same template.
func (c *copier) discard(ctx context.Context, unfit *copied) {
	count := len(c.early) + 1
	for _, each := range append(c.early, unfit) {
		_ = each.askToEnd(ctx)
	}
	c.early = nil
	c.startEarly(ctx, count)
}

func (p *copied) askToEnd(ctx context.Context) error {
	p.deleted.Do(func() { p.err = p.delete(ctx) })
	return p.err
}

// remove waits for the kubelet's word that a copy has ended.
func (c *copier) remove(ctx context.Context, p *copied) error {
	if err := p.askToEnd(ctx); err != nil {
		return err
	}
	timeout := c.run.Timeout + graceSeconds*time.Second
	timed, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := c.run.Client.AwaitGone(timed, p.pod); wait.Interrupted(err) || timed.Err() != nil {
		return fmt.Errorf("it is still there after %v", timeout)
	} else if err != nil {
		return err
	}
	return nil
}

// close removes the policies only when no copy runs any more.
func (c *copier) close() error {
	err := c.pods.Close()
	if err == nil && c.controller != nil {
		err = c.controller.awaitRemoval()
	}
	if err != nil {
		return fmt.Errorf("%w; what was made beside it stays, with the label %s=%s", err, cluster.RunLabel, c.beside.ID)
	}
	if err = c.beside.Close(); err == nil && c.controller != nil {
		err = c.controller.awaitPolicyRemoval()
	}
	return err
}

// restate returns a copy as the cluster has it, with what admission added and without the run's changes.
func (c *copier) restate(live *corev1.Pod) *corev1.Pod {
	pod, original := live.DeepCopy(), &c.original.Spec
	spec := &pod.Spec
	maps.Copy(pod.Labels, c.original.Labels)
	spec.Containers = slices.DeleteFunc(spec.Containers, func(own corev1.Container) bool {
		return own.Name == helperName && containerIn(original, own.Name).Name == ""
	})
	for _, volume := range original.Volumes {
		*volumeIn(spec, volume.Name) = *volume.DeepCopy()
	}
	for _, own := range containersOf(spec) {
		own.VolumeMounts = slices.DeleteFunc(own.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == carriedVolume })
		if written := containerIn(original, own.Name); written.Name != "" {
			own.Ports, own.VolumeDevices = written.Ports, written.VolumeDevices
		}
	}
	renameReferences(spec, func(_, name string) string { return c.usersName(name) })
	return pod
}
