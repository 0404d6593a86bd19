package kube

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

func TestHelpersPassTheRestrictedLevelUnlessOnTheNode(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for duty, want := range map[duty]bool{witnessDuty: true, controlDuty: true, nodeDuty: false} {
		for _, imageProbe := range []string{"", probeName} {
			pod := helperPod("helper", "helpers", post{duty, "node", "image"}, imageProbe)
			results := evaluator.EvaluatePod(api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}, &pod.ObjectMeta, &pod.Spec)
			if got := policy.AggregateCheckResults(results); got.Allowed != want {
				t.Errorf("%s: %+v", duty, got)
			}
		}
	}
}

func TestOnlyAPodsOwnVolumesHaveASource(t *testing.T) {
	c := &corev1.Container{TerminationMessagePath: "/dev/termination-log", VolumeMounts: []corev1.VolumeMount{
		{MountPath: "/host/"}, {MountPath: "/var/run/docker.sock"}, {MountPath: "/linked"}, {MountPath: "/data"},
	}}
	declared := &controls.Mounts{List: []controls.Mount{
		{Path: "/"}, {Path: "/host", Source: "/"}, {Path: "/var/run/docker.sock", Source: "/run/docker.sock"},
		{Path: "/linked", Source: "/srv"}, {Path: "/data", Type: "volume", Volume: "claim"},
	}}
	got := amendMounts([]controls.Mount{
		{Path: "/", Type: "overlay", Opaque: true}, {Path: carriedFolder, Type: "ext4"}, {Path: "/data", Type: "nfs", Opaque: true},
		{Path: "/dev/termination-log", Type: "ext4"}, {Path: "/host", Type: "ext4"}, {Path: "/host/run", Type: "tmpfs", ReadOnly: true},
		{Path: "/proc", Type: "proc"}, {Path: "/run/docker.sock", Type: "tmpfs"}, {Path: "/usr/lib/added", Type: "ext4"},
	}, declared, c)
	want := []controls.Mount{
		{Path: "/", Type: "image"}, {Path: "/data", Type: "volume", Volume: "claim"}, {Path: "/dev/termination-log", Type: "engine"},
		{Path: "/host", Source: "/"}, {Path: "/host/run", Source: "/run", ReadOnly: true}, {Path: "/linked", Source: "/srv"},
		{Path: "/proc", Type: "proc"}, {Path: "/run/docker.sock", Source: "/run/docker.sock"}, {Path: "/usr/lib/added", Type: "ext4", Opaque: true},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestACopyOfARunningPodCanWriteNothingOfTheUsers(t *testing.T) {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(`
spec:
  containers:
    - name: main
      volumeMounts:
        - {name: claim, mountPath: /claim}
        - {name: read, mountPath: /read, readOnly: true}
        - {name: folder, mountPath: /folder}
        - {name: socket, mountPath: /run/docker.sock}
        - {name: own, mountPath: /own}
      volumeDevices: [{name: disk, devicePath: /dev/disk}]
  volumes:
    - {name: claim, persistentVolumeClaim: {claimName: a}}
    - {name: read, persistentVolumeClaim: {claimName: b}}
    - {name: disk, persistentVolumeClaim: {claimName: c}}
    - {name: folder, hostPath: {path: /srv}}
    - {name: socket, hostPath: {path: /run/docker.sock}}
    - {name: own, ephemeral: {}}
`), &pod); err != nil {
		t.Fatal(err)
	}
	c := (&run{Config: Config{Container: "main"}}).newCopier("agents", corev1.PodTemplateSpec{Spec: pod.Spec})
	c.replaceVolumes(func(corev1.Volume) bool { return false })
	main := c.template.Spec.Containers[0]
	for _, mount := range main.VolumeMounts {
		if isScratch := volumeIn(&c.template.Spec, mount.Name).EmptyDir != nil; isScratch == mount.ReadOnly {
			t.Errorf("%s: is a scratch folder %v, and read-only %v", mount.Name, isScratch, mount.ReadOnly)
		}
	}
	if len(main.VolumeDevices) > 0 || pod.Spec.Volumes[0].PersistentVolumeClaim == nil {
		t.Errorf("the copy has the devices %v, and the original the volume %v", main.VolumeDevices, pod.Spec.Volumes[0])
	}
	steps := []probe.Step{{Op: probe.Write, Path: "/claim/a"}, {Op: probe.Write, Path: "/folder/a"}, {Op: probe.Write, Path: "/own/a"}}
	results := make([]probe.Result, len(steps))
	c.noteUnknownStandIns(steps, results, nil)
	if !results[0].IsFault(probe.Write) || !results[1].IsFault(probe.Write) || !results[2].Succeeded() {
		t.Errorf("only a write to a stand-in for a shared volume is unknown: %v", results)
	}
}

func TestAStandInsNameLeadsBackToTheUsers(t *testing.T) {
	c := (&run{}).newCopier("agents", corev1.PodTemplateSpec{})
	text := "RoleBinding " + c.copyName("agents", maxLabelLength) + "/" + c.copyName("pool-7", maxNameLength) + "12-network-policy"
	if got := c.usersName(text); got != "RoleBinding agents/pool-7-network-policy" {
		t.Errorf("%s became %s", text, got)
	}
	if long := c.copyName(strings.Repeat("a", 63), maxLabelLength); len(long) != maxLabelLength {
		t.Errorf("%s is no name of a namespace", long)
	}
}

func TestTheBindingIsReadFromRBACsReasonAlone(t *testing.T) {
	for reason, want := range map[string]string{
		`RBAC: allowed by RoleBinding "builder/agents" of Role "pods" to ServiceAccount "default/agents"`: "RoleBinding agents/builder",
		`RBAC: allowed by ClusterRoleBinding "admins" of ClusterRole "admin" to Group "all"`:              "ClusterRoleBinding admins",
		"access granted by a webhook": "",
	} {
		if got := bindingIn(reason); got != want {
			t.Errorf("%s: got %q", reason, got)
		}
	}
}

const claimWithItsPool = `apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata: {name: agent}
spec: {podTemplate: {spec: {containers: [{name: main, image: box}]}}}
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata: {name: agent}
spec: {sandboxTemplateRef: {name: agent}}
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxClaim
metadata: {name: agent}
spec: {warmPoolRef: {name: agent}}
`

func TestAClaimStandsForItsPoolAndTemplate(t *testing.T) {
	asWindowsSavesIt := "\ufeff" + strings.ReplaceAll(claimWithItsPool, "\n", "\r\n")
	for _, text := range []string{claimWithItsPool, asWindowsSavesIt} {
		path := filepath.Join(t.TempDir(), "sandbox.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for named, want := range map[string][]string{"": {claimKind, ""}, "agent": {claimKind, ""}, "sandboxtemplate/agent/main": {templateKind, "main"}} {
			m, err := readManifest(path, named)
			if err != nil {
				t.Fatal(err)
			}
			if got := []string{m.workload.Kind, m.container}; !slices.Equal(got, want) {
				t.Errorf("%q chose %q, want %q", named, got, want)
			}
		}
	}
}
