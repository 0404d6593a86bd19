package kubemodel

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The limits of a pod, which keep the work on one small.
const (
	MaxContainers = 100
	MaxMounts     = 1000
)

// Pod is the pod that an object is, or that its controller would make.
type Pod struct {
	// Pod has the namespace of Of, or "default". It shares memory with Of: change only a DeepCopy.
	*corev1.Pod
	Of Object
	// Policy is the NetworkPolicy that Agent Sandbox manages for the pod's template, if any.
	Policy *networkingv1.NetworkPolicy
	// OwnClaims names the volumes whose claim the controller makes anew for each pod.
	OwnClaims []string

	// place takes paths that start at "spec" or "metadata" of the pod.
	place Place
	// generatedLabels are keys whose values only the controller knows.
	generatedLabels []string
	managed         *policy
	// admitted says that the API server has already added the token and the default limits.
	admitted    bool
	assumptions []string
	unknown     []string
}

// IsWorkload reports whether an object is a pod, or stands for pods.
func IsWorkload(object Object) bool {
	switch object.Value.(type) {
	case *corev1.Pod, *corev1.PodTemplate, *corev1.ReplicationController, *batchv1.Job, *batchv1.CronJob,
		*appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet,
		*sandbox, *sandboxTemplate, *sandboxWarmPool, *sandboxClaim:
		return true
	}
	return false
}

// MissingError says that a pool or a claim names an object that the World does not have.
type MissingError struct{ Kind, Name string }

func (e MissingError) Error() string {
	return "its pod is defined by the " + e.Kind + " " + e.Name + ", which was not seen"
}

// FragmentError says that a workload lacks what every whole one has, as a patch does.
type FragmentError struct{ error }

// PodOf returns the pod of a workload. It need not be in the World, but what it names must.
func (w *World) PodOf(object Object) (*Pod, error) {
	pod, err := w.podOf(object)
	if err != nil {
		return nil, err
	}
	containers := pod.Containers()
	const advice = "; if it is a patch, inspect the output of `kubectl kustomize`"
	switch {
	case len(pod.Spec.Containers) == 0:
		return nil, FragmentError{object.errorf("spec", "it has no containers"+advice)}
	case w.isPatch(object):
		return nil, FragmentError{object.errorf("spec", "it has no selector, and another file defines it too"+advice)}
	case len(containers) > MaxContainers:
		return nil, object.errorf("spec", "it has %d containers, and the limit is %d", len(containers), MaxContainers)
	}
	for i, c := range containers {
		switch {
		case c.Name == "" || slices.ContainsFunc(containers[:i], func(other Container) bool { return other.Name == c.Name }):
			return nil, object.errorf("spec", "each container needs a name of its own")
		case c.Image == "":
			return nil, FragmentError{object.errorf("spec", "the container %s has no image"+advice, c.Name)}
		case len(c.VolumeMounts) > MaxMounts:
			return nil, object.errorf("spec", "the container %s has %d mounts, and the limit is %d", c.Name, len(c.VolumeMounts), MaxMounts)
		}
	}
	return pod, nil
}

func (w *World) isPatch(object Object) bool {
	var lacksSelector bool
	switch value := object.Value.(type) {
	case *appsv1.Deployment:
		lacksSelector = value.Spec.Selector == nil
	case *appsv1.StatefulSet:
		lacksSelector = value.Spec.Selector == nil
	case *appsv1.DaemonSet:
		lacksSelector = value.Spec.Selector == nil
	}
	return lacksSelector && w.workloads[identity{object.Kind, object.Namespace(), object.Name()}] > 1
}

func (w *World) podOf(object Object) (*Pod, error) {
	const usual = "spec/template/"
	jobLabels := []string{"controller-uid", batchv1.ControllerUidLabel, batchv1.JobCompletionIndexAnnotation}
	switch value := object.Value.(type) {
	case *corev1.Pod:
		pod := fromTemplate(object, object, "", corev1.PodTemplateSpec{})
		copied := *value
		copied.Namespace = object.Namespace()
		pod.Pod, pod.admitted = &copied, value.UID != ""
		return pod, nil
	case *corev1.PodTemplate:
		return fromTemplate(object, object, "template/", value.Template), nil
	case *corev1.ReplicationController:
		return fromTemplate(object, object, usual, *cmp.Or(value.Spec.Template, &corev1.PodTemplateSpec{})), nil
	case *appsv1.ReplicaSet:
		return fromTemplate(object, object, usual, value.Spec.Template), nil
	case *appsv1.Deployment:
		return fromTemplate(object, object, usual, value.Spec.Template, appsv1.DefaultDeploymentUniqueLabelKey), nil
	case *appsv1.DaemonSet:
		return fromTemplate(object, object, usual, value.Spec.Template, appsv1.ControllerRevisionHashLabelKey), nil
	case *appsv1.StatefulSet:
		pod := fromTemplate(object, object, usual, value.Spec.Template, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel)
		pod.claim(value.Spec.VolumeClaimTemplates, value.Name+"-0")
		return pod, nil
	case *batchv1.Job:
		pod := fromTemplate(object, object, usual, value.Spec.Template, jobLabels...)
		if manual := value.Spec.ManualSelector; manual == nil || !*manual {
			pod.Labels["job-name"], pod.Labels[batchv1.JobNameLabel] = object.Name(), object.Name()
		}
		return pod, nil
	case *batchv1.CronJob:
		return fromTemplate(object, object, "spec/jobTemplate/"+usual, value.Spec.JobTemplate.Spec.Template, append(jobLabels, "job-name", batchv1.JobNameLabel)...), nil
	case *sandbox:
		return podOfSandbox(object, value), nil
	case *sandboxTemplate:
		return podOfTemplate(object, object)
	case *sandboxWarmPool:
		return w.podOfPool(object, value)
	case *sandboxClaim:
		return w.podOfClaim(object, value)
	}
	return nil, object.errorf("kind", "it starts no pod")
}

// fromTemplate makes the pod of an object from a template at a path of the same or another.
func fromTemplate(of, holder Object, path string, template corev1.PodTemplateSpec, generatedLabels ...string) *Pod {
	pod := &Pod{Of: of, place: holder.Place.below(path), unknown: holder.Unknown, Pod: &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: of.Name(), Namespace: of.Namespace(), Labels: map[string]string{}, Annotations: template.Annotations},
		Spec:       template.Spec,
	}}
	maps.Copy(pod.Labels, template.Labels)
	pod.generatedLabels = slices.DeleteFunc(generatedLabels, labels.Set(pod.Labels).Has)
	return pod
}

// claim adds a volume for each template of a claim, in place of any of the same name.
func (p *Pod) claim(templates []corev1.PersistentVolumeClaim, podName string) {
	if len(templates) == 0 {
		return
	}
	added := map[string]bool{}
	volumes := slices.Clone(p.Spec.Volumes)
	own := func(name string) corev1.Volume {
		added[name] = true
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name + "-" + podName}
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}}
	}
	for _, template := range templates {
		p.OwnClaims = append(p.OwnClaims, template.Name)
	}
	for i, volume := range volumes {
		if slices.Contains(p.OwnClaims, volume.Name) {
			volumes[i] = own(volume.Name)
		}
	}
	for _, name := range p.OwnClaims {
		if !added[name] {
			volumes = append(volumes, own(name))
		}
	}
	p.Spec.Volumes = volumes
}

func (p *Pod) matches(selector labels.Selector) match {
	return matchOf(selector, p.Labels, func(key string) bool { return slices.Contains(p.generatedLabels, key) })
}

// matchesReplica tries a selector on another pod of the same definition.
func (p *Pod) matchesReplica(selector labels.Selector) match {
	own := []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation, nameHashLabel, claimLabel}
	return matchOf(selector, p.Labels, func(key string) bool {
		return slices.Contains(p.generatedLabels, key) || slices.Contains(own, key) && labels.Set(p.Labels).Has(key)
	})
}

// ServiceAccount returns the name of the account that the pod runs as.
func (p *Pod) ServiceAccount() string {
	return cmp.Or(p.Spec.ServiceAccountName, p.Spec.DeprecatedServiceAccount, "default")
}

// Role is the part that a container plays in its pod.
type Role string

// The roles.
const (
	Main      Role = "container"
	Init      Role = "init container"
	Sidecar   Role = "sidecar"
	Ephemeral Role = "ephemeral container"
)

// Container is one container of a pod.
type Container struct {
	*corev1.Container
	Role Role
	// path leads to it from the pod, and ends in a slash.
	path string
}

// String returns the role and the name, as in "init container fetch".
func (c Container) String() string { return string(c.Role) + " " + c.Name }

// Containers returns the main containers, then all the others.
func (p *Pod) Containers() []Container {
	var all []Container
	for i := range p.Spec.Containers {
		all = append(all, Container{&p.Spec.Containers[i], Main, "spec/containers/" + strconv.Itoa(i) + "/"})
	}
	for i := range p.Spec.InitContainers {
		c := Container{&p.Spec.InitContainers[i], Init, "spec/initContainers/" + strconv.Itoa(i) + "/"}
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			c.Role = Sidecar
		}
		all = append(all, c)
	}
	for i := range p.Spec.EphemeralContainers {
		common := (*corev1.Container)(&p.Spec.EphemeralContainers[i].EphemeralContainerCommon)
		all = append(all, Container{common, Ephemeral, "spec/ephemeralContainers/" + strconv.Itoa(i) + "/"})
	}
	return all
}
