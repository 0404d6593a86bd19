package kubemodel_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/config/kubernetes"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// object writes one on a line, in the namespace "ns". Its name may be followed by more metadata.
func object(kind, name, fields string) string {
	version := map[string]string{
		"Deployment": "apps/v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1", "CronJob": "batch/v1",
		"NetworkPolicy": "networking.k8s.io/v1", "RuntimeClass": "node.k8s.io/v1", "Sandbox": "agents.x-k8s.io/v1beta1",
	}[kind]
	switch {
	case version != "":
	case strings.Contains(kind, "Role"):
		version = "rbac.authorization.k8s.io/v1"
	case strings.HasPrefix(kind, "Sandbox"):
		version = "extensions.agents.x-k8s.io/v1beta1"
	default:
		version = "v1"
	}
	namespace := ", namespace: ns"
	if strings.HasPrefix(kind, "Cluster") {
		namespace = ""
	}
	return fmt.Sprintf("--- {apiVersion: %s, kind: %s, metadata: {name: %s%s}, %s}\n", version, kind, name, namespace, fields)
}

// spec is that of a pod with the container "c".
func spec(ofPod, ofContainer string) string {
	return "spec: {containers: [{name: c, image: i, " + ofContainer + "}], " + ofPod + "}"
}

func pod(ofPod, ofContainer string) string {
	return object("Pod", "p, labels: {app: a}", spec(ofPod, ofContainer))
}

func inNamespace(namespace, text string) string {
	return strings.Replace(text, ", namespace: ns", map[bool]string{true: ", namespace: " + namespace}[namespace != ""], 1)
}

// load returns the world of a file, and its first workload.
func load(text string) (*kubemodel.World, *kubemodel.Pod, error) {
	objects, err := kubernetes.Parse(manifest.Source{Path: "f", Text: []byte(text)})
	if err != nil {
		return nil, nil, err
	}
	var world kubemodel.World
	for _, object := range objects {
		if err := world.Add(object); err != nil {
			return nil, nil, err
		}
	}
	pod, err := world.PodOf(objects[slices.IndexFunc(objects, kubemodel.IsWorkload)])
	return &world, pod, err
}

// expect checks the facts of a file's first workload. Each is the start of one, and after "!" of none.
func expect(t *testing.T, name, text string, wanted ...string) {
	t.Helper()
	world, pod, err := load(text)
	if err != nil {
		t.Errorf("%s: %v", name, err)
		return
	}
	expectOf(t, name, world, pod, wanted...)
}

func expectOf(t *testing.T, name string, world *kubemodel.World, pod *kubemodel.Pod, wanted ...string) {
	t.Helper()
	var all []string
	for i, c := range pod.Containers() {
		described, err := world.Describe(pod, c.Name)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, fact := range facts(described) {
			all = append(all, map[bool]string{true: c.String() + ": "}[i > 0]+fact)
		}
	}
	for _, want := range wanted {
		start, absent := strings.CutPrefix(want, "!")
		if slices.ContainsFunc(all, func(fact string) bool { return strings.HasPrefix(fact, start) }) == absent {
			t.Errorf("%s: want %q of\n%s", name, want, strings.Join(all, "\n"))
		}
	}
}

func refuses(t *testing.T, text, message string) {
	t.Helper()
	if _, _, err := load(text); err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("%s\ngives %v, want %s", text, err, message)
	}
}

func facts(d kubemodel.Description) (list []string) {
	c := d.Controls
	add := func(format string, args ...any) { list = append(list, fmt.Sprintf(format, args...)) }
	if c.Identity != nil {
		add("user %d:%d on host %t", c.Identity.UID, c.Identity.GID, c.Identity.HostUID != nil)
	}
	if c.Modules != nil {
		add("apparmor %s", c.Modules.AppArmor)
	}
	add("kernel %s by %q", c.Kernel.Kind, c.Orchestration.Handler)
	add("privileged %t", c.Capabilities.Privileged)
	add("holds %v", c.Capabilities.Held())
	for _, capability := range c.Capabilities.Bounding {
		add("bounding %s", capability)
	}
	add("no_new_privs %t", c.Escalation.NoNewPrivs)
	add("filters %d", c.Syscalls.Filters)
	add("shared %v", c.Namespaces.Shared)
	add("reach %s", c.Network.Reach)
	add("variables %v", c.Environment.Names)
	add("secrets %v", d.Secrets)
	add("open kernel files %t", len(c.KernelFiles.List) > 0)
	for _, m := range c.Mounts.List {
		add("mount %s %s%s %s volume %q", m.Path, m.Type, m.Source, map[bool]string{true: "ro", false: "rw"}[m.ReadOnly], m.Volume)
	}
	for _, limit := range c.Limits.List {
		add("limit %s %d", limit.Resource, limit.Value)
	}
	for _, device := range c.Devices.List {
		add("device %s", device.Path)
	}
	for _, port := range c.Ports.List {
		add("port %d/%s on %s", port.Number, port.Protocol, port.HostAddress)
	}
	for _, token := range c.Tokens.List {
		add("token %s%s automatic %t audience %q of %q @%d", token.Path, token.Variable, token.Automatic, token.Audience, token.Container, token.Line)
	}
	if c.Permissions != nil {
		for _, grant := range c.Permissions.Grants {
			add("may %s in %q %v by %s @%d", grant.Power, grant.Namespace, grant.Names, grant.Binding, grant.Line)
		}
	}
	for direction, traffic := range map[string]controls.Traffic{"ingress": c.Policies.Ingress, "egress": c.Policies.Egress} {
		add("%s isolated by %v", direction, traffic.IsolatedBy)
		for _, a := range traffic.Allowed {
			switch {
			case a.Block != nil:
				add("%s allows %s except %v on %v", direction, a.Block.Range(), a.Except, a.Ports)
			case a.Pods != nil:
				add("%s allows pods %q in %q replicas %t unsure %t", direction, a.Pods.Labels, a.Pods.Namespaces, a.Pods.Replicas, a.Pods.Unsure)
			default:
				add("%s allows anyone on %v", direction, a.Ports)
			}
		}
	}
	for _, violation := range c.Orchestration.Violations {
		add("violates %s: %s", violation.Level, violation.Reason)
	}
	for _, gap := range c.Gaps {
		add("gap %s: %s", gap.Section, gap.Why)
	}
	for _, assumption := range d.Assumptions {
		add("assumed %s", assumption)
	}
	return list
}
