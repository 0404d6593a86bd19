package kubemodel_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
)

func TestEveryWorkloadKindGivesItsPod(t *testing.T) {
	template := "{metadata: {labels: {app: a}}, " + spec("hostPID: true", "") + "}"
	deny := policy("podSelector: {matchLabels: {app: a}}")
	files := map[string]string{
		"PodTemplate": "template: " + template, "CronJob": "spec: {jobTemplate: {spec: {template: " + template + "}}}",
		"Sandbox": "spec: {podTemplate: " + template + "}", "SandboxTemplate": "spec: {networkPolicyManagement: Unmanaged, podTemplate: " + template + "}",
	}
	for _, kind := range strings.Fields("Deployment ReplicaSet StatefulSet DaemonSet Job ReplicationController") {
		files[kind] = "spec: {template: " + template + "}"
	}
	for kind, fields := range files {
		expect(t, kind, object(kind, "w", fields)+deny, "shared [pid user]", "ingress isolated by [np]", "!assumed the API server drops")
	}
}

func TestDefaultsRestrictLittle(t *testing.T) {
	expect(t, "default", pod("", ""), "!user", "gap identity", "gap capabilities", "no_new_privs false", "filters 0", "mount /  rw", "!limit",
		"bounding CAP_NET_RAW", "reach all", `kernel host by ""`, "egress isolated by []", "violates restricted: runAsNonRoot", "!violates baseline")
}

func TestContainerSettingsOverrideThePods(t *testing.T) {
	const ofPod = "securityContext: {runAsUser: 1000, runAsGroup: 7, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, appArmorProfile: {type: Localhost, localhostProfile: x}}"
	expect(t, "inherited", pod(ofPod, ""), "user 1000:7 on host true", "filters 1", "holds []", "apparmor x")
	expect(t, "overridden", pod(ofPod, "securityContext: {runAsUser: 0, seccompProfile: {type: Unconfined}, appArmorProfile: {type: Unconfined}}"),
		"user 0:7", "filters 0", "holds [CAP_AUDIT_WRITE", "!apparmor")
	expect(t, "non-root alone", pod("securityContext: {runAsNonRoot: true}", ""), "!user", "gap identity", "!gap capabilities", "holds []")
	expect(t, "non-root lifted", pod("securityContext: {runAsNonRoot: true}", "securityContext: {runAsNonRoot: false}"), "gap capabilities")
	expect(t, "a container's field on the pod", pod("securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}", ""),
		"mount /  rw", "no_new_privs false", "assumed the API server drops these unknown fields: spec.securityContext.readOnlyRootFilesystem")
	expect(t, "wrong case", pod("", "securityContext: {readonlyrootfilesystem: true}"), "mount /  rw")
}

func TestPrivileges(t *testing.T) {
	root := func(settings string) string { return pod("", "securityContext: {runAsUser: 0, "+settings+"}") }
	expect(t, "drop all", root("capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}"), "holds [CAP_NET_BIND_SERVICE]")
	expect(t, "dropping wins", root("capabilities: {add: [ALL, KILL], drop: [all, KILL]}"), "holds []")
	expect(t, "all but one", root("capabilities: {add: [ALL], drop: [KILL]}"), "bounding CAP_SYS_ADMIN", "!bounding CAP_KILL")
	expect(t, "a prefix drops nothing", root("capabilities: {drop: [CAP_NET_RAW]}"), "bounding CAP_NET_RAW")
	expect(t, "closed", root("allowPrivilegeEscalation: false, readOnlyRootFilesystem: true"), "no_new_privs true", "mount /  ro", "open kernel files false")
	expect(t, "privileged", root("privileged: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}"),
		"privileged true", "bounding CAP_SYS_ADMIN", "no_new_privs false", "filters 0", "device /dev/*", "violates baseline: privileged")
	expect(t, "SYS_ADMIN", root("allowPrivilegeEscalation: false, capabilities: {add: [SYS_ADMIN]}"), "gap escalation")
	expect(t, "unmasked", root("procMount: Unmasked"), "open kernel files true")
	expect(t, "own profile", root("seccompProfile: {type: Localhost, localhostProfile: p}"), "filters 1", "gap syscalls")
	expect(t, "the node's namespaces", pod("hostNetwork: true, hostIPC: true", ""), "shared [ipc net user uts]", "reach host", "mount /dev/shm /dev/shm")
	expect(t, "own users", pod("hostUsers: false", "securityContext: {runAsUser: 0}"), "user 0:0 on host false", "shared []")
	expect(t, "Windows", pod("os: {name: windows}", ""), "gap namespaces")
	expect(t, "refused by its namespace", pod("hostPID: true", "")+object("Namespace", "ns, labels: {pod-security.kubernetes.io/enforce: baseline}", ""),
		"shared [pid", "assumed it is admitted, though")
}

func TestInitContainersAndSidecarsHaveTheirOwnSettings(t *testing.T) {
	expect(t, "roles", pod(`securityContext: {runAsUser: 5}, ephemeralContainers: [{name: e, image: i}], initContainers: [
	  {name: s, image: i, restartPolicy: Always}, {name: i, image: i, securityContext: {privileged: true}}]`, ""),
		"privileged false", "gap capabilities: the init container i of its pod is privileged", "violates baseline: privileged",
		"init container i: privileged true", "sidecar s: user 5", "sidecar s: token /", "ephemeral container e: user 5")
	expect(t, "a mesh's firewall", pod("initContainers: [{name: i, image: i, securityContext: {capabilities: {add: [NET_ADMIN]}}}]", ""), "gap firewall")
	expect(t, "shared processes", pod("shareProcessNamespace: true, initContainers: [{name: i, image: i}]", ""), "gap environment", "gap mounts")
}

func TestTheHandlerDecidesTheKernel(t *testing.T) {
	classed := pod("runtimeClassName: gvisor", "")
	class := func(handler string) string { return object("RuntimeClass", "gvisor", "handler: "+handler) }
	expect(t, "gVisor", classed+class("runsc"), `kernel user-space by "runsc"`, "!gap kernel")
	expect(t, "Kata", classed+class("kata-qemu"), "kernel vm")
	expect(t, "only the name", classed+class("runc"), `kernel host by "runc"`, "!gap kernel")
	expect(t, "unseen", classed, "kernel host", "gap kernel")
	expect(t, "defined twice", classed+class("runsc")+class("runc"), "kernel host", "gap kernel")
}

func TestLimitsAndDevices(t *testing.T) {
	expect(t, "limits", pod("", "resources: {limits: {cpu: 0.5, memory: 1Ki, example.com/gpu: 1}}"), "limit cpu 500", "limit memory 1024", "device example.com/gpu")
	expect(t, "requests", pod("", "resources: {requests: {cpu: 1, memory: 1Ki}}"), "!limit")
	expect(t, "the pod's", pod("resources: {limits: {cpu: 2, memory: 2Ki}}", "resources: {limits: {cpu: 1}}"), "limit cpu 1000", "limit memory 2048")
	limitRange := object("LimitRange", "l", "spec: {limits: [{type: Container, default: {memory: 3Ki}, max: {cpu: 3}}]}")
	expect(t, "a range", pod("", "")+limitRange, "limit memory 3072", "limit cpu 3000")
	expect(t, "a range elsewhere", pod("", "")+inNamespace("other", limitRange), "!limit")
}

func TestVolumes(t *testing.T) {
	mounting := func(source, options string) string {
		return pod("volumes: [{name: v, "+source+"}]", "volumeMounts: [{name: v, mountPath: /v/, "+options+"}]")
	}
	const claim = "persistentVolumeClaim: {claimName: data}"
	expect(t, "host", mounting("hostPath: {path: /var/}", "subPath: run, readOnly: true"), "mount /v /var/run ro")
	expect(t, "scratch", mounting("emptyDir: {}", ""), `mount /v emptyDir rw volume ""`)
	expect(t, "secret", mounting("projected: {sources: [{secret: {name: s}}]}", ""), "mount /v secret ro")
	expect(t, "claim", mounting(claim, ""), `mount /v volume rw volume "data"`)
	expect(t, "claim on the node", mounting(claim, "")+object("PersistentVolumeClaim", "data", "spec: {volumeName: pv}")+
		object("PersistentVolume", "pv", "spec: {hostPath: {path: /etc}}"), "mount /v /etc rw")
	expect(t, "driver", mounting("csi: {driver: d}", ""), "gap mounts")
	expect(t, "not mounted", pod("volumes: [{name: v, hostPath: {path: /}}]", ""), "!mount /v ", "violates baseline: hostPath")
	expect(t, "not defined", pod("", "volumeMounts: [{name: v, mountPath: /v}]"), "gap mounts")
	expect(t, "a claim for each pod", object("StatefulSet", "s", "spec: {volumeClaimTemplates: [{metadata: {name: v}}], template: {"+
		spec("volumes: [{name: v, hostPath: {path: /}}]", "volumeMounts: [{name: v, mountPath: /v}]")+"}}"), `mount /v volume rw volume ""`)
}

func TestEnvironment(t *testing.T) {
	expect(t, "values", pod("", "env: [{name: API_KEY, value: hunter2}, {name: A, value: b}, {name: EMPTY}]"), "variables [A API_KEY]", "secrets [hunter2]")
	from := pod("", "envFrom: [{prefix: X_, configMapRef: {name: m}}]")
	expect(t, "a map", from+object("ConfigMap", "m", "data: {TOKEN: t}"), "variables [X_TOKEN]", "!gap environment")
	expect(t, "an unseen map", from, "gap environment")
	expect(t, "a secret by a plain name", pod("", "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]"), "gap environment")
}

func TestTokenPrecedence(t *testing.T) {
	const automatic = "token /var/run/secrets/kubernetes.io/serviceaccount/token automatic true"
	setting := map[string]string{"true": "automountServiceAccountToken: true", "false": "automountServiceAccountToken: false"}
	for _, c := range []struct{ ofPod, ofAccount, want string }{
		{"", "", automatic}, {"", "true", automatic + ` audience "" of "" @2`}, {"", "false", "!token"},
		{"true", "false", automatic + ` audience "" of "" @1`}, {"false", "true", "!token"}, {"false", "", "!token"},
	} {
		expect(t, c.ofPod+" over "+c.ofAccount, pod("serviceAccountName: a, "+setting[c.ofPod], "")+object("ServiceAccount", "a", setting[c.ofAccount]), c.want)
	}
	closed := object("ServiceAccount", "default", setting["false"])
	expect(t, "unseen", pod("", ""), automatic, "mount /var/run/secrets/kubernetes.io/serviceaccount projected ro")
	expect(t, "the default account", pod("", "")+closed, "!token", "!mount /var")
	expect(t, "the old field", pod("serviceAccount: a", "")+closed, automatic)
	expect(t, "another namespace's", pod("", "")+inNamespace("other", closed), automatic)
	expect(t, "defined twice", pod("", "")+closed+object("ServiceAccount", "default", ""), automatic)
	expect(t, "covered", pod("volumes: [{name: v}]", "volumeMounts: [{name: v, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]"), "!token")
}

func TestTokensThatAutomountDoesNotGovern(t *testing.T) {
	const off, mounted = "automountServiceAccountToken: false, ", "volumeMounts: [{name: v, mountPath: /v}]"
	projected := func(audience string) string {
		return off + "volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t, audience: '" + audience + "'}}]}}]"
	}
	expect(t, "projected", pod(projected(""), mounted), `token /v/t automatic false audience "" of ""`)
	expect(t, "for another", pod(projected("vault"), mounted), `token /v/t automatic false audience "vault"`)
	expect(t, "for the API by name", pod(projected("https://kubernetes.default.svc"), mounted), `token /v/t automatic false audience ""`)
	expect(t, "not mounted", pod(projected(""), ""), "!token")
	expect(t, "one file", pod(projected(""), "volumeMounts: [{name: v, mountPath: /f, subPath: t}]"), "token /f ")
	expect(t, "another file", pod(projected(""), "volumeMounts: [{name: v, mountPath: /f, subPath: ca}]"), "!token")
	expect(t, "a neighbour's", pod(projected("")+", initContainers: [{name: i, image: i, "+mounted+"}]", ""), `token /v/t automatic false audience "" of "i"`)

	withSecret, lasting := pod(off+"volumes: [{name: v, secret: {secretName: s}}]", mounted), object("Secret", "s", "type: kubernetes.io/service-account-token")
	expect(t, "a lasting token", withSecret+lasting, "token /v/token")
	expect(t, "in a variable", pod(off, "env: [{name: T, valueFrom: {secretKeyRef: {name: s, key: token}}}]")+lasting, "token T ")
	expect(t, "another secret", withSecret+object("Secret", "s", "type: Opaque"), "!token", "!gap tokens")
	expect(t, "an unseen secret", withSecret, "!token", "gap tokens")
}

func TestLiveObjects(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "p", Namespace: "ns", UID: "1"}
	world := &kubemodel.World{Live: true}
	foreign := &unstructured.Unstructured{}
	foreign.SetAPIVersion("cilium.io/v2")
	foreign.SetKind("CiliumClusterwideNetworkPolicy")
	if err := world.AddLive(&networkingv1.NetworkPolicy{ObjectMeta: meta}, foreign); err != nil {
		t.Fatal(err)
	}
	world.NoteUnknown("forbidden", controls.TokensSection)
	live, err := kubemodel.Live(&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}})
	if err != nil {
		t.Fatal(err)
	}
	running, err := world.PodOf(live)
	if err != nil {
		t.Fatal(err)
	}
	// A pod that was admitted with no token gets none.
	expectOf(t, "live", world, running, "ingress isolated by [p]", "gap policies", "gap tokens: forbidden", "!token")
	if d, _ := world.Describe(running, "c"); d.Controls.Permissions != nil || d.Controls.Kernel.Seen != controls.ByEngine {
		t.Errorf("a live pod has the permissions %v, seen by %s", d.Controls.Permissions, d.Controls.Kernel.Seen)
	}
	if _, err := world.Describe(running, "other"); err == nil || !strings.HasSuffix(err.Error(), "it has c") {
		t.Errorf("an unknown container gives %v", err)
	}
}

func TestRefusedWorkloads(t *testing.T) {
	refuses(t, object("Pod", "p", "spec: {}"), "f:1: Pod ns/p: it has no containers")
	refuses(t, object("Pod", "p", "spec: {containers: [{name: c}]}"), "has no image")
	refuses(t, pod("initContainers: [{name: c, image: i}]", ""), "a name of its own")
	refuses(t, pod("initContainers: ["+strings.Join(slices.Repeat([]string{"{}"}, kubemodel.MaxContainers), ",")+"]", ""), "the limit is 100")
	patch := object("Deployment", "d", "spec: {template: {"+spec("", "")+"}}")
	refuses(t, patch+patch, "if it is a patch")
}
