package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// deploy makes what the manifest puts beside its workload, and the first copy, and waits for that to get a node.
func (r *run) deploy(ctx context.Context) error {
	m := r.manifest
	namespace := cmp.Or(r.Namespace, m.workload.Value.GetNamespace(), r.Client.Namespace)
	controller, err := r.findController(ctx, namespace)
	if err != nil {
		return err
	}
	pod, err := m.world.PodOf(m.workload)
	if err != nil {
		return err
	}
	if r.Container, err = chooseContainer(pod, m.container); err != nil {
		return fmt.Errorf("%s: %s %w", m.Path, m.workload, err)
	}
	r.noteContainer(pod.Pod)
	original := corev1.PodTemplateSpec{ObjectMeta: *pod.ObjectMeta.DeepCopy(), Spec: *pod.Spec.DeepCopy()}
	if controller != nil {
		// The defaults and the labels are for the real controller to add.
		if original, err = controller.podTemplate(); err != nil {
			return err
		}
		original.Spec.Volumes = pod.Spec.DeepCopy().Volumes
	}
	for _, name := range pod.OwnClaims {
		volumeIn(&original.Spec, name).VolumeSource = corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}
	}
	c := r.newCopier(namespace, original)
	if c.controller = controller; controller != nil {
		controller.copier = c
	}
	s := &surroundings{copier: c, file: m, applied: namespace, account: account{namespace, pod.ServiceAccount()}, podLabels: pod.Labels}
	if err := r.approve(s); err != nil {
		return err
	}
	r.copies, r.surroundings = c, s
	r.Client.SweepAll(ctx, namespace)
	r.Helpers.home()
	if err := s.make(ctx); err != nil {
		return asFailure(err)
	}
	c.disarm()
	c.replaceVolumes(func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && s.defines("PersistentVolumeClaim", v.PersistentVolumeClaim.ClaimName)
	})
	if err := c.hideFromServices(ctx); err != nil {
		return failure("no copy was started, as "+err.Error(), "check it in another namespace, with --namespace")
	}
	first, err := c.start(ctx)
	if err != nil {
		return err
	}
	c.early = append(c.early, first)
	r.nodeName, err = c.awaitNode(ctx, first)
	return err
}

// approve asks before anything is made.
func (r *run) approve(s *surroundings) error {
	spec := &s.original.Spec
	risk := fmt.Sprintf("A copy of %s/%s starts its own command in the namespace %s at %s, which may start the real agent",
		s.file.workload.Kind, s.file.workload.Name(), s.namespace, r.Client.Server())
	var paths []string
	for _, own := range containersOf(spec) {
		for _, mount := range own.VolumeMounts {
			if source := volumeIn(spec, mount.Name).HostPath; source != nil && !slices.Contains(paths, source.Path) {
				paths = append(paths, source.Path)
			}
		}
	}
	if len(paths) > 0 {
		risk += fmt.Sprintf(". It has the node's real %q", paths)
	}
	if bindings := s.bindings(); len(bindings) > 0 {
		risk += fmt.Sprintf(". It gets the rights of %q", bindings)
	}
	if r.Confirm == nil {
		return errors.New("nothing was made, as that was not approved")
	}
	if err := r.Confirm(risk + ". Start it?"); err != nil {
		return fmt.Errorf("nothing was made: %w", err)
	}
	return nil
}

// findNamespace returns the copies' namespace. One that only the manifest has gets a stand-in.
func (s *surroundings) findNamespace(ctx context.Context) (*corev1.Namespace, error) {
	written, isDefined := s.file.find("Namespace", s.applied, func(kubemodel.Object) bool { return true })
	namespace, err := cluster.Namespaces.Get(ctx, s.run.Client, "", s.applied)
	switch {
	case err == nil && isDefined:
		s.run.deviate("the namespace %s was taken as the cluster has it, and not as the manifest does", s.applied)
	case cluster.IsNotFound(err) && isDefined:
		s.run.deviate("a namespace of another name stood in for %s", s.applied)
		meta := s.metaFor(written, "")
		meta.Name, meta.Labels = s.copyName(s.applied, maxLabelLength), written.Value.GetLabels()
		return cluster.Namespaces.Create(ctx, s.beside, &corev1.Namespace{ObjectMeta: meta})
	case cluster.IsNotFound(err):
		return nil, failure("no such namespace: "+s.applied, "create it, or name another with --namespace")
	}
	return namespace, err
}

func ownedBy(namespace *corev1.Namespace) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID, Controller: new(true)}
}

// The longest names of a namespace, and of the other objects with room for what a controller appends.
const maxLabelLength, maxNameLength = 63, 220

// copyName returns the name of the run's stand-in for one of the user's objects.
func (c *copier) copyName(name string, longest int) string {
	return strings.TrimRight(name[:min(len(name), longest-len(c.suffix()))], ".") + c.suffix()
}

func (c *copier) suffix() string { return "-sandcheck-" + c.beside.ID }

// usersName undoes copyName, also within a text. A template's name ends in the number of its start too.
func (c *copier) usersName(text string) string {
	for {
		before, after, found := strings.Cut(text, c.suffix())
		if !found {
			return text
		}
		text = before + strings.TrimLeft(after, "0123456789")
	}
}
