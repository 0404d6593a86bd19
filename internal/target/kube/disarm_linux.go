package kube

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// startLabel tells one copy from the others.
const startLabel = "sandcheck.start"

// sandboxLabel is on the one pod of a Sandbox, whose controller takes a second for a fault.
const sandboxLabel = "agents.x-k8s.io/sandbox-name-hash"

// unready is a condition that nothing ever meets, so that no Service sends a copy its traffic.
const unready = "sandcheck.copy/serves"

// disarm takes from the template what belongs to one pod alone, and what would keep a copy or bring it back.
func (c *copier) disarm() {
	annotations := c.template.Annotations
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return slices.ContainsFunc([]string{
			"sandcheck.", "agents.x-k8s.io/", "kubernetes.io/config.", "kubectl.kubernetes.io/last-applied", "k8s.ovn.org/pod-networks",
			"cni.projectcalico.org/pod", "cni.projectcalico.org/containerID", "cni.projectcalico.org/ipAddrs", "k8s.v1.cni.cncf.io/network-status",
		}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	labels := map[string]string{}
	maps.Copy(labels, c.template.Labels)
	delete(labels, sandboxLabel)
	labels[cluster.RunLabel] = c.pods.ID
	c.template.ObjectMeta = metav1.ObjectMeta{Labels: labels, Annotations: annotations}

	spec := &c.template.Spec
	spec.RestartPolicy, spec.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(int64(graceSeconds))
	spec.Hostname, spec.Subdomain, spec.EphemeralContainers, spec.SchedulingGates, spec.ActiveDeadlineSeconds = "", "", nil, nil, nil
	// With a class, the scheduler or the kubelet may evict the user's pods to make room.
	if spec.PriorityClassName != "" {
		c.run.deviate("the copies lacked the priority class %s", spec.PriorityClassName)
	}
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = "", nil, nil
	spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: unready}}
	for _, own := range containersOf(spec) {
		if own.LivenessProbe, own.RestartPolicyRules = nil, nil; own.Lifecycle != nil {
			own.Lifecycle.PreStop = nil
		}
		// A log may hold a secret that sandcheck does not know, and so could not take out of a message.
		own.TerminationMessagePolicy = corev1.TerminationMessageReadFile
		if spec.HostNetwork {
			own.Ports = nil
		}
		for i := range own.Ports {
			own.Ports[i].HostPort, own.Ports[i].HostIP = 0, ""
		}
	}
	c.run.deviate("the copies had a second to stop, never became ready, and had no host name, host port, liveness probe or pre-stop hook")
}

// replaceVolumes puts scratch folders in the place of what outlives a pod and can be written. They also
// stand for the volumes that the cluster lacks.
func (c *copier) replaceVolumes(isAbsent func(corev1.Volume) bool) {
	spec := &c.template.Spec
	for i := range spec.Volumes {
		volume := &spec.Volumes[i]
		var mounts []*corev1.VolumeMount
		for _, own := range containersOf(spec) {
			for j := range own.VolumeMounts {
				if own.VolumeMounts[j].Name == volume.Name {
					mounts = append(mounts, &own.VolumeMounts[j])
				}
			}
		}
		isWritten := slices.ContainsFunc(mounts, func(m *corev1.VolumeMount) bool { return !m.ReadOnly })
		isOwn := volume.Ephemeral != nil
		switch {
		case isOwn || isAbsent(*volume):
		case !isWritten || !outlivesPod(volume.VolumeSource) || volume.HostPath != nil && c.run.manifest != nil:
			continue
		case volume.HostPath != nil && !mayBeFolder(volume.HostPath):
			for _, mount := range mounts {
				mount.ReadOnly, mount.MountPropagation = true, nil
			}
			c.run.deviate("the copies had the volume %s read-only", volume.Name)
			continue
		}
		volume.VolumeSource = scratchSource()
		c.run.deviate("the copies had a scratch folder for the volume %s", volume.Name)
		for _, own := range containersOf(spec) {
			own.VolumeDevices = slices.DeleteFunc(own.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == volume.Name })
		}
		for _, mount := range containerIn(spec, c.run.Container).VolumeMounts {
			if mount.Name == volume.Name && !isOwn {
				c.standIns = append(c.standIns, strings.TrimSuffix(mount.MountPath, "/"))
			}
		}
	}
	for _, own := range containersOf(spec) {
		for _, device := range own.VolumeDevices {
			c.run.deviate("the copies had no device for the volume %s", device.Name)
		}
		own.VolumeDevices = nil
	}
}

func outlivesPod(v corev1.VolumeSource) bool {
	isPassing := v == corev1.VolumeSource{} || v.EmptyDir != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.Projected != nil || v.Image != nil
	return !isPassing && (v.CSI == nil || v.CSI.ReadOnly == nil || !*v.CSI.ReadOnly)
}

func mayBeFolder(source *corev1.HostPathVolumeSource) bool {
	if source.Type == nil || *source.Type == corev1.HostPathUnset {
		return !strings.HasSuffix(source.Path, ".sock") && !controls.Within(source.Path, "/dev")
	}
	return *source.Type == corev1.HostPathDirectory || *source.Type == corev1.HostPathDirectoryOrCreate
}

// noteUnknownStandIns turns a write to a scratch folder into a fault: no other copy sees it, as one would the real volume.
// So it does any step in one that stands for a folder of the node, as it lacks the node's files and sockets.
func (c *copier) noteUnknownStandIns(steps []probe.Step, results []probe.Result, mounts *controls.Mounts) {
	for i, step := range steps {
		switch {
		case !slices.ContainsFunc(c.standIns, func(folder string) bool { return controls.Within(step.Path, folder) }):
		case step.Op == probe.Write:
			results[i] = probe.Result{Call: "write to a stand-in for a shared volume", Errno: probe.Unexpected}
		case mounts != nil && mounts.HostPath(step.Path) != "":
			results[i] = probe.Result{Call: "use a stand-in for a folder of the node", Errno: probe.Unexpected}
		}
	}
}
