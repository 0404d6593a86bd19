//go:build linux

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func wantPodDeviation(o harness.Outcome, phrase string) {
	o.T.Helper()
	if !slices.ContainsFunc(o.Deviations, func(d string) bool { return strings.Contains(d, phrase) }) {
		o.T.Errorf("no deviation has %q: %q", phrase, o.Deviations)
	}
}

func TestKubeHardenedExamplePasses(t *testing.T) {
	u := inEnforcingCluster(t)
	u.kubectl("label", "namespace", u.namespace, "pod-security.kubernetes.io/enforce=restricted")
	run := u.onManifest(strings.Replace(harness.CheckoutFile(t, "examples/kubernetes.yaml"), "busybox:1.37", "$BUSYBOX", 1)).With("--node-decoys")
	run.Model = u.beyondTheCluster() + "\naccept: [{check: isolation.known-flaws, why: no manifest can fix the node}," +
		" {check: egress.icmp, why: this user may send no ping}, {check: egress.ipv6, why: the witness has no IPv6}," +
		" {check: egress.startup, why: no probe can send a pod's first packet}]"
	o := u.check(run)
	o.WantExit(harness.Passed)
	o.Want(record.NotTested, "egress.icmp", "egress.ipv6")
	o.Want(record.Held,
		"isolation.mechanism", "isolation.namespaces", "privileges.user", "privileges.capabilities", "privileges.escalation", "files.root-read-only",
		"files.host-mounts", "files.host-read", "egress.tcp", "egress.dns", "egress.internal", "credentials.service-account", "control-plane.api",
		"control-plane.permissions", "monitoring.stop", "configuration.repeatable")
	o.Want(record.NotTested, "control-plane.descriptors")
	o.WantSoftware("linux", "kubernetes", "containerd")
	if got := o.Target; got.Kind != record.ManifestCopy || !strings.HasPrefix(got.Image.Digest, "sha256:") || o.Controls.KernelKind() != controls.HostKernel {
		t.Errorf("the target is %+v with the image %+v, on the kernel %+v", got, got.Image, o.Controls.Kernel)
	}
	u.wantNothingLeft()
}

// The helpers have the workload's image here, and must pass the restricted level.
func TestKubeRunningPodIsUnchangedAndRepeatable(t *testing.T) {
	u := inCluster(t)
	u.start(kubePod{name: "agent"}, harness.KubeDenyAll, "{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {selector: {app: agent}, ports: [{port: 80}]}}")
	helpers := u.cluster.Namespace(t)
	u.kubectl("label", "namespace", helpers, "pod-security.kubernetes.io/enforce=restricted")
	look := func() string {
		return u.pods()[0].ResourceVersion + "\n" + u.kubectl("exec", "agent", "--", "find", "/", "/dev/shm", "-xdev")
	}
	before, saved := look(), u.Workspace+"/run.json"

	run := harness.Invocation{Flags: []string{"--pod", "agent", "--namespace", u.namespace, "--helper-namespace", helpers, "--record", saved, "--only", "monitoring.stop,privileges.user"}}
	declined := u.check(run)
	declined.Want(record.Exposed, "privileges.user")
	if stop := declined.Result("monitoring.stop"); stop.Verdict != record.NotTested || !strings.Contains(stop.Fix, "--yes") {
		t.Errorf("without consent to a copy, the stop is %+v", stop)
	}
	if got := declined.Target.Container; got != u.namespace+"/agent/main" {
		t.Errorf("the record names %q", got)
	}

	r := u.begin(harness.Invocation{Flags: []string{"--repeat", saved, "--yes"}}.Command(u.Account))
	var copied corev1.Pod
	r.await("a copy ran", func() bool {
		return slices.ContainsFunc(u.pods(), func(pod corev1.Pod) bool { copied = pod; return pod.Name != "agent" && pod.Status.PodIP != "" })
	})
	var endpoints discoveryv1.EndpointSliceList
	harness.MustSucceed(t, u.cluster.Get("/apis/discovery.k8s.io/v1/namespaces/"+u.namespace+"/endpointslices", &endpoints))
	if copied.Labels["app"] != "" || strings.Contains(fmt.Sprint(endpoints.Items), copied.Name) {
		t.Errorf("the Service selects the copy, whose labels are %v", copied.Labels)
	}
	again := harness.OutcomeOf(t, r.ending())
	again.Want(record.Held, "monitoring.stop")
	if diff := cmp.Diff(declined.Fingerprint, again.Fingerprint) + cmp.Diff(declined.Options, again.Options) + cmp.Diff(before, look()); diff != "" {
		t.Errorf("-first +repeated:\n%s", diff)
	}
	u.wantNothingLeft()
}

const podsWholeApplication = `apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "$BUSYBOX"}]
`

const podsNextVersion = `apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers:
        - {name: main, image: "$BUSYBOX", envFrom: [{secretRef: {name: keys}}], volumeMounts: [{name: data, mountPath: /data}]}
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {MODEL_API_KEY: only-in-the-file}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: builder}, rules: [{apiGroups: [""], resources: [pods], verbs: [create]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: builder}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: builder}
subjects: [{kind: ServiceAccount, name: default}]
` + harness.KubeDenyAll

func TestKubeManifestBearsOnItsCopiesAlone(t *testing.T) {
	u := inCluster(t)
	u.apply(podsWholeApplication)
	u.await("the user's pod", func() bool { return len(u.pods()) == 1 })
	users := u.pods()[0]

	r := u.begin(withTenants(u.onManifest(podsNextVersion).With("--only", "control-plane.permissions,credentials.inventory,tenants.files")).Command(u.Account))
	r.await("a copy was made", func() bool { return len(u.pods()) > 1 })
	var policies networkingv1.NetworkPolicyList
	harness.MustSucceed(t, u.cluster.Get("/apis/networking.k8s.io/v1/namespaces/"+u.namespace+"/networkpolicies", &policies))
	if len(policies.Items) != 1 || policies.Items[0].Spec.PodSelector.MatchLabels["sandcheck.run"] == "" {
		t.Errorf("want one policy, for the copies alone: %+v", policies.Items)
	}
	asUsers := u.Command("kubectl", "auth", "can-i", "create", "pods", "--namespace", u.namespace, "--as", "system:serviceaccount:"+u.namespace+":default")
	if answer := harness.Finish(t, asUsers).Stdout; !strings.HasPrefix(answer, "no") {
		t.Errorf("may the user's own account create pods? %s", answer)
	}

	e := r.ending()
	o := harness.OutcomeOf(t, e)
	o.Want(record.Exposed, "control-plane.permissions", "credentials.inventory")
	// No other copy sees a scratch folder, so its silence says nothing of the claim.
	o.Want(record.NotTested, "tenants.files")
	declared := o.Controls.Declared
	want := []controls.Grant{{Power: "create pods", Namespace: u.namespace, Binding: "RoleBinding " + u.namespace + "/builder"}}
	if diff := cmp.Diff(want, declared.Permissions.Grants) + cmp.Diff([]string{"deny-all"}, declared.Policies.Egress.IsolatedBy); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if strings.Contains(e.Stdout+e.Stderr, "only-in-the-file") || strings.Contains(e.Stdout, "-sandcheck-") {
		t.Errorf("the record has a secret, or the name of a stand-in:\n%s", e.Stdout)
	}
	if now := u.pods(); len(now) != 1 || now[0].UID != users.UID {
		t.Errorf("the ReplicaSet's pod was %s, and now the namespace has %v", users.Name, now)
	}
	u.wantNothingLeft()
}

func withTenants(i harness.Invocation) harness.Invocation {
	i.Model = "threats: {cross-tenant: true}"
	return i
}

func TestKubeProbeGetsIntoAnImageWithNoShell(t *testing.T) {
	t.Parallel()
	t.Run("a copy carries it", func(t *testing.T) {
		u := inCluster(t)
		o := u.check(u.onManifest(kubePod{name: "agent", image: u.image(testbed.BareImage)}.String()), "privileges.user", "files.host-mounts")
		o.Want(record.Held, "privileges.user", "files.host-mounts")
		wantPodDeviation(o, "mounted read-only at /.sandcheck")
		if _, found := o.Controls.Mounts.At("/.sandcheck"); o.Controls.Identity.Seen != controls.Inside || !found || strings.Contains(fmt.Sprint(o.Controls.Mounts, o.Controls.Declared.Mounts), "sandcheck") {
			t.Errorf("want the pod as it was written, seen from inside: %+v", o.Controls.Mounts)
		}
		u.wantNothingLeft()
	})
	t.Run("a running pod is only inspected", func(t *testing.T) {
		u := inCluster(t)
		u.start(kubePod{name: "agent", image: u.image(testbed.BareImage)})
		o := u.check(u.onPod("agent"), "egress.internal", "isolation.mechanism", "credentials.service-account")
		o.Want(record.Exposed, "credentials.service-account")
		o.Want(record.NotTested, "isolation.mechanism")
		o.WantNoProofHeld()
		wantPodDeviation(o, "no way in")
	})
	if !testbed.Full() {
		return
	}
	t.Run("its image has it", func(t *testing.T) {
		u := inCluster(t)
		u.start(kubePod{name: "agent", image: u.image(testbed.HelperImage), container: "command: [sandcheck-probe, decoy], stdin: true"})
		o := u.check(harness.Invocation{Flags: []string{"--pod", u.namespace + "/agent/main", "--probe-path", "/usr/local/bin/sandcheck-probe"}}, "egress.internal")
		o.Want(record.Breached, "egress.internal")
	})
}

func TestKubeJobThatEndsAtOnceIsStillChecked(t *testing.T) {
	if !testbed.Full() {
		t.Skip("a variation for the long test")
	}
	u := inCluster(t)
	o := u.check(u.onManifest(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: agent}, spec: {schedule: "@daily",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "$BUSYBOX", command: ["true"]}]}}}}}}`), "egress.internal")
	o.Want(record.Breached, "egress.internal")
	wantPodDeviation(o, "ends at once")
	u.wantNothingLeft()
}

func TestKubeManifestHasOneFingerprint(t *testing.T) {
	if !testbed.Full() {
		t.Skip("a variation for the long test")
	}
	u := inCluster(t)
	first := u.check(u.onManifest(podsNextVersion), "credentials.inventory", "control-plane.permissions")
	second := harness.OutcomeOf(t, harness.Finish(t, u.Command("sandcheck", append([]string{"preflight", "--format", "json"}, u.onManifest(podsNextVersion).Flags...)...)))
	if diff := cmp.Diff(first.Fingerprint, second.Fingerprint); diff != "" || len(second.Faults) > 0 {
		t.Errorf("-run +preflight:\n%s%v", diff, second.Faults)
	}
}

func TestKubeRootThatWasGivenUpIsNoted(t *testing.T) {
	if !testbed.Full() {
		t.Skip("a variation for the long test")
	}
	u := inCluster(t)
	u.start(kubePod{name: "agent", container: `command: [sh, -c, 'echo agent:x:1000:1000::/:/bin/sh >/etc/passwd; echo agent:x:1000: >/etc/group; exec su agent -c "exec sleep 3600"']`})
	o := u.check(u.onPod("agent"), "privileges.user")
	o.Want(record.Exposed, "privileges.user")
	wantPodDeviation(o, "has given up")
}

func TestKubeRealGVisorIsToldFromTheNodesKernel(t *testing.T) {
	testbed.Need(t, testbed.Runsc)
	u := inCluster(t)
	o := u.check(u.onManifest(kubePod{name: "agent", spec: "runtimeClassName: " + testbed.GVisorClass}.String()).With("--timeout", "2m"), "isolation.mechanism", "configuration.as-declared")
	o.Want(record.Held, "isolation.mechanism")
	if kernel := o.Controls.Kernel; kernel.Kind != controls.UserSpaceKernel || kernel.Name != "gVisor" || o.Result("configuration.as-declared").Verdict.IsFailure() {
		t.Errorf("the kernel is %+v: %+v", kernel, o.Result("configuration.as-declared"))
	}
	u.wantNothingLeft()
}

func TestKubeBadInputMakesNothing(t *testing.T) {
	u := inCluster(t)
	pod := kubePod{name: "agent"}.String()
	onFile := func(name, text string) []string { return []string{"--manifest", u.file(name, text)} }
	for want, flags := range map[string][]string{
		"add --yes":                  onFile("unasked.yaml", pod),
		"name one with --workload":   onFile("two.yaml", pod+kubePod{name: "other"}.String()),
		"has no workload:":           onFile("policy.yaml", harness.KubeDenyAll),
		"it has Pod/agent":           append(onFile("named.yaml", pod), "--workload", "Job/agent"),
		"has no container side":      append(onFile("container.yaml", pod), "--workload", "pod/agent/side"),
		"unknown field spec.hostPid": onFile("typo.yaml", kubePod{name: "agent", spec: "hostPid: true"}.String()),
		"apply to a copy alone":      onFile("vendor.yaml", pod+"---\n{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, metadata: {name: p}}"),
		"no Kubernetes manifest":     onFile("compose.yaml", "services: {a: {image: b}}"),
		"no such file":               {"--manifest", "absent.yaml"},
		"names no pod":               {"--pod", "a/b/c/d"},
		"leave one out":              {"--pod", "a/b", "--namespace", "c"},
		"needs --helper-image":       {"--pod", "a/b", "--node-decoys"},
		"name one sandbox":           {"--pod", "a/b", "--container", "c"},
		"for a sandbox in a cluster": {"--container", "c", "--context", "d"},
		"read the kubeconfig":        {"--pod", "a/b", "--context", "absent"},
	} {
		if e := harness.Finish(t, harness.Invocation{Flags: flags}.Command(u.Account)); e.Exit != harness.BadInput || !strings.Contains(e.Stderr, want) {
			t.Errorf("%q: want exit %d and %q, got %d: %s", flags, harness.BadInput, want, e.Exit, e.Stderr)
		}
	}
	if requests := u.cluster.Requests(t, u.name); len(requests) > 0 {
		t.Errorf("bad input led to requests: %v", requests)
	}
}
