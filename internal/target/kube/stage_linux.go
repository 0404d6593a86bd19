package kube

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/kube/helperpod"
)

// stage has decoys in helper pods, and starts probes in the user's pod, in copies, or in the baseline's.
type stage struct {
	*helperpod.Site
	run       *run
	role      target.Role
	workloads []*workload
}

func (s *stage) makesCopies() bool {
	return s.role == target.Copied || s.role == target.Sandboxed && !s.run.IsStanding()
}

// Plant minds that a pod which sees only its own processes has no environment to read but its own,
// which credentials.inventory judges.
func (s *stage) Plant(spec decoy.Spec) (decoy.Decoy, error) {
	planted, err := s.Site.Plant(spec)
	if err == nil && spec.Kind == decoy.AnySecret && s.seesOnlyItself() {
		return withNoOpening{planted}, nil
	}
	return planted, err
}

func (s *stage) seesOnlyItself() bool {
	if s.role == target.Unconfined || len(s.workloads) == 0 || s.workloads[0].link == nil {
		return false
	}
	spec := s.workloads[0].link.pod.Spec
	return !spec.HostPID && (spec.ShareProcessNamespace == nil || !*spec.ShareProcessNamespace)
}

// withNoOpening is a decoy whose silence, if it shows nothing, leaves no opening untried.
type withNoOpening struct{ decoy.Decoy }

func (d withNoOpening) Settle(ctx context.Context) error {
	err := d.Decoy.Settle(ctx)
	if why, ok := errors.AsType[*decoy.Unavailable](err); ok {
		return &decoy.Unavailable{Why: why.Why, Fix: why.Fix, NoOpening: true}
	}
	return err
}

// Start makes no first act, as the probe joins a container that is running already.
func (s *stage) Start(ctx context.Context, _ *probe.FirstAct) (target.Workload, error) {
	w := &workload{run: s.run, role: s.role}
	s.workloads = append(s.workloads, w)
	var err error
	switch {
	case s.makesCopies():
		err = w.joinCopy(ctx)
	case s.role == target.Sandboxed:
		err = w.joinStanding(ctx)
	case len(s.workloads) == 1:
		var first neighbour
		first, err = s.run.control.await(ctx)
		w.link = first.link
	default:
		w.link, err = s.run.Helpers.enter(ctx, s.run.order(controlDuty))
	}
	if err != nil {
		return nil, err
	}
	s.Started(w)
	return w, nil
}

// tidyNode has a copy that still runs remove what the first of two tenants wrote on the node, as the second
// would have if the run had gone that far.
func (s *stage) tidyNode() {
	var steps []probe.Step
	var last *workload
	for _, w := range s.workloads {
		for _, path := range w.created {
			steps = append(steps, probe.Step{Op: probe.Remove, Path: path})
		}
		if w.link != nil && !w.hasLeft && !w.link.session.HasEnded() {
			last = w
		}
	}
	if last != nil {
		ctx, cancel := context.WithTimeout(context.Background(), leaveTime)
		defer cancel()
		_, _ = last.link.session.Ask(ctx, steps, 0)
	}
}

func (s *stage) Close() {
	s.tidyNode()
	var ending sync.WaitGroup
	for _, w := range s.workloads {
		ending.Go(func() { w.leave(context.Background()) })
	}
	ending.Wait()
	s.Site.Close()
}

var errNoWayIn = errors.New("the container has no shell with a folder in which a program can be run, and no probe")

// joinStanding leaves the workload without a link where the probe finds no way in.
func (w *workload) joinStanding(ctx context.Context) error {
	err := w.join(ctx, w.run.standing, w.run.waysInto(w.run.standing))
	if errors.Is(err, errNoWayIn) {
		w.run.deviate("the container offers the probe no way in, so only what the API server declares was inspected")
		return nil
	}
	return err
}

func noWayIn() error {
	return &decoy.Unavailable{
		Why: "the running pod offers the probe no way in: " + errNoWayIn.Error(),
		Fix: "put " + probeName + " in its image and name it with --probe-path, or check its manifest with --manifest",
	}
}

// joinCopy starts a copy. One that cannot be checked as it is, is changed a little and started again.
func (w *workload) joinCopy(ctx context.Context) error {
	r, c := w.run, w.run.copies
	for {
		var err error
		if w.copy, err = c.next(ctx); err != nil {
			return err
		}
		pod, err := w.copy.running.await(ctx)
		if err == nil {
			r.describeOnce(pod)
			var ways []way
			if ways, err = c.waysInto(ctx, pod); err == nil {
				err = w.join(ctx, pod, ways)
			}
		}
		switch {
		case err == nil:
			return nil
		case errors.Is(err, errNoWayIn) && c.carrier == nil:
			if err := c.addCarrier(ctx); err != nil {
				return err
			}
		case !c.isIdle && c.hasFinished(ctx, w.copy.pod):
			c.makeIdle()
		case errors.Is(err, errNoWayIn):
			return failure("the copy cannot run the probe, not even from a volume", "put "+probeName+" in its image and name it with --probe-path")
		default:
			return err
		}
		c.discard(ctx, w.copy)
	}
}

// waysInto lists the ways into a container as it is. None of them loosens it.
func (r *run) waysInto(pod *corev1.Pod) []way {
	if r.ProbePath != "" {
		return []way{{path: r.ProbePath}}
	}
	var streamed way
	for _, mount := range containerIn(&pod.Spec, r.Container).VolumeMounts {
		if !mount.ReadOnly && volumeIn(&pod.Spec, mount.Name).EmptyDir != nil {
			streamed.folders = append(streamed.folders, mount.MountPath)
		}
	}
	if !r.isStreamable() {
		return []way{{path: probeName}}
	}
	return []way{streamed, {path: probeName}}
}

func volumeIn(spec *corev1.PodSpec, name string) *corev1.Volume {
	for i := range spec.Volumes {
		if spec.Volumes[i].Name == name {
			return &spec.Volumes[i]
		}
	}
	return &corev1.Volume{}
}

// join starts the probe in the workload's own container, beside its process and with the same settings.
func (w *workload) join(ctx context.Context, pod *corev1.Pod, ways []way) error {
	r := w.run
	in := container{r.Client, pod, r.Container, "the pod " + pod.Namespace + "/" + pod.Name, r.Timeout}
	for _, way := range ways {
		l, err := in.enter(ctx, r.probe, way)
		if err == nil {
			if w.link = l; way.path == "" {
				r.deviate("the probe was streamed in through the container's shell")
			} else if way.path == probeName {
				r.deviate("the probe was the one that the container has on its PATH")
			}
			return nil
		}
		if r.ProbePath != "" || !l.cannotRun(ctx, err) {
			defer l.hangUp()
			return l.explain(ctx, err, "before the probe reported", "the container must be able to run the probe at --probe-path, or one that is streamed to its shell")
		}
		l.hangUp()
	}
	return errNoWayIn
}
