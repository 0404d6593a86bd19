package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target/kube/helperpod"
)

const (
	// helperName is that of a helper's container.
	helperName = "sandcheck"
	helperUser = 65532
	// graceSeconds is how long a pod of the run's gets to end. With none, nobody would wait for its processes.
	graceSeconds = 1
)

// helperContainer only waits, and passes the restricted Pod Security level.
func helperContainer(image, imageProbe string) corev1.Container {
	c := corev1.Container{
		Name: helperName, Image: image, ImagePullPolicy: corev1.PullIfNotPresent, WorkingDir: "/",
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(helperUser)), RunAsGroup: new(int64(helperUser)),
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	makeIdle(&c, imageProbe)
	return c
}

// makeIdle has a container wait until it is asked to end: in its shell, or else in the probe that its image has.
func makeIdle(c *corev1.Container, imageProbe string) {
	c.Command, c.Args = []string{"sh", "-c", "trap 'exit 0' TERM; sleep 3600 & wait $!"}, nil
	if imageProbe != "" {
		// It waits for a line that never comes.
		c.Command, c.Stdin = []string{imageProbe, probe.DecoyMode}, true
	}
}

func helperPod(name, namespace string, at post, imageProbe string) *corev1.Pod {
	c := helperContainer(at.image, imageProbe)
	c.VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: helperpod.ControlFolder}}
	spec := corev1.PodSpec{
		NodeName: at.node, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(graceSeconds)),
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		Volumes: []corev1.Volume{{Name: "scratch", VolumeSource: scratchSource()}},
	}
	switch at.duty {
	case witnessDuty:
		spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}}
	case controlDuty:
		// This lets it send echo requests.
		spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ping_group_range", Value: "65532 65532"}}}
	case nodeDuty:
		spec.HostNetwork, spec.HostPID, spec.HostIPC, spec.DNSPolicy = true, true, true, corev1.DNSClusterFirstWithHostNet
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "node", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "node", MountPath: helperpod.NodeRoot})
		c.SecurityContext = &corev1.SecurityContext{
			RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), ReadOnlyRootFilesystem: new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined},
		}
	}
	spec.Containers = []corev1.Container{c}
	// A service mesh would put its proxy between the witness and the workload.
	return &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: name, Namespace: namespace, Annotations: map[string]string{"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"},
	}}
}

func scratchSource() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}
