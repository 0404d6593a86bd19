package kube

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

const forbidden = "forbidden"

// clusterWith answers a request by the last step of its path: with an object in YAML, with forbidden, or else
// with an empty list. It allows an access review only if that has a name.
func clusterWith(t *testing.T, answers map[string]string) *cluster.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch answer := answers[path.Base(r.URL.Path)]; {
		case r.Method == http.MethodPost:
			var review authorizationv1.SubjectAccessReview
			_ = json.NewDecoder(r.Body).Decode(&review)
			review.Status.Allowed = review.Spec.ResourceAttributes.Name != ""
			_ = json.NewEncoder(w).Encode(review)
		case answer == forbidden:
			w.WriteHeader(http.StatusForbidden)
		default:
			object := map[string]any{"apiVersion": "v1", "kind": "ObjectList", "items": []any{}}
			if err := yaml.Unmarshal([]byte("{"+answer+"}"), &object); err != nil {
				t.Error(err)
			}
			_ = json.NewEncoder(w).Encode(object)
		}
	}))
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "config")
	const config = `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`
	if err := os.WriteFile(file, fmt.Appendf(nil, config, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := cluster.Connect(cluster.Flags{Kubeconfig: file})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func decoded[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestAPowerOverANamedObjectIsFound(t *testing.T) {
	found, err := reviewAccount(t.Context(), clusterWith(t, map[string]string{
		"rolebindings":        "items: [{metadata: {name: key, namespace: agents}, roleRef: {kind: Role, name: key}, subjects: [{kind: ServiceAccount, name: agent}]}]",
		"roles":               "items: [{metadata: {name: key, namespace: agents}, rules: [{apiGroups: [''], resources: [secrets], verbs: [get], resourceNames: [root]}]}]",
		"clusterrolebindings": "items: [{metadata: {name: sudo}, roleRef: {kind: ClusterRole, name: sudo}, subjects: [{kind: Group, name: 'system:authenticated'}]}]",
		"clusterroles":        "items: [{metadata: {name: sudo}, rules: [{apiGroups: [''], resources: [groups], verbs: [impersonate], resourceNames: ['system:masters']}]}]",
	}), account{"agents", "agent"})
	want := []controls.Grant{
		{Power: "get secrets", Namespace: "agents", Names: []string{"root"}, Binding: "RoleBinding agents/key"},
		{Power: "impersonate groups", Names: []string{"system:masters"}, Binding: "ClusterRoleBinding sudo"},
	}
	if diff := cmp.Diff(want, found.permissions.Grants); diff != "" || err != nil || len(found.gaps) > 0 {
		t.Errorf("%v, the gaps %v, -want +got:\n%s", err, found.gaps, diff)
	}
}

func TestBindingsOrRolesThatCannotBeListedLeaveAGap(t *testing.T) {
	for _, resource := range []string{"rolebindings", "clusterrolebindings", "roles", "clusterroles"} {
		found, err := reviewAccount(t.Context(), clusterWith(t, map[string]string{resource: forbidden}), account{"agents", "agent"})
		if err != nil || len(found.gaps) != 1 || !strings.Contains(found.gaps[0].Why, "list "+resource) {
			t.Errorf("%s: %v, the gaps %v", resource, err, found.gaps)
		}
	}
}

func TestARoleThatOnlyTheClusterBindsIsNotApplied(t *testing.T) {
	file := filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(file, []byte(claimWithItsPool+"---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: wider}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	m, err := readManifest(file, "")
	if err != nil {
		t.Fatal(err)
	}
	s := &surroundings{copier: (&run{}).newCopier("agents", corev1.PodTemplateSpec{}), file: m, applied: "agents"}
	bound := []role{{"ClusterRole", "", "wider"}, {"Role", "other", "wider"}, {"Role", "agents", "wider"}}
	if got, _ := s.unappliedRole(bound, nil); got != bound[2] {
		t.Errorf("got %v", got)
	}
	if got, found := s.unappliedRole(bound, []role{{"Role", "agents", s.copyName("wider", maxNameLength)}}); found {
		t.Errorf("%v has a stand-in", got)
	}
}

func TestAnotherVendorsPolicyIsFoundInAnyVersion(t *testing.T) {
	found, err := foreignPolicies(t.Context(), clusterWith(t, map[string]string{
		"apis":                   "groups: [{versions: [{groupVersion: crd.antrea.io/v1alpha1}]}]",
		"clusternetworkpolicies": "items: [{metadata: {name: allow}}]",
	}), "agents")
	if err != nil || len(found) != 1 {
		t.Errorf("found %v: %v", found, err)
	}
}

func TestAClaimIsFollowedToTheNode(t *testing.T) {
	claim := func(name string) string {
		return fmt.Sprintf("kind: PersistentVolumeClaim, metadata: {name: %s, namespace: agents}, spec: {volumeName: pv-%[1]s}", name)
	}
	client := clusterWith(t, map[string]string{
		"node": claim("node"), "pv-node": "kind: PersistentVolume, metadata: {name: pv-node}, spec: {hostPath: {path: /srv}}",
		"own": claim("own"), "pv-own": "kind: PersistentVolume, metadata: {name: pv-own, annotations: {pv.kubernetes.io/provisioned-by: a}}, spec: {hostPath: {path: /own}}",
		"hidden": claim("hidden"), "pv-hidden": forbidden,
	})
	pod := decoded[corev1.Pod](t, `
metadata: {name: agent, namespace: agents}
spec:
  containers: [{name: main, image: box, volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}, {name: c, mountPath: /c}]}]
  volumes:
    - {name: a, persistentVolumeClaim: {claimName: node}}
    - {name: b, persistentVolumeClaim: {claimName: own}}
    - {name: c, persistentVolumeClaim: {claimName: hidden}}
`)
	r := &run{Config: Config{Client: client, Container: "main", Helpers: NewHelpers(client, HelperSettings{})}, learned: make(chan struct{})}
	close(r.learned)
	described, err := r.describe(t.Context(), pod)
	if err != nil {
		t.Fatal(err)
	}
	for at, want := range map[string]controls.Mount{"/a": {Source: "/srv"}, "/b": {}, "/c": {Opaque: true}} {
		if got, _ := described.Controls.Mounts.At(at); got.Path != at || got.Source != want.Source || got.Opaque != want.Opaque {
			t.Errorf("%s is %+v", at, got)
		}
	}

	c := r.newCopier("agents", corev1.PodTemplateSpec{Spec: pod.Spec})
	c.replaceVolumes(func(corev1.Volume) bool { return false })
	for _, op := range []probe.Op{probe.Read, probe.Stat, probe.Send, probe.Open} {
		results := []probe.Result{{Errno: "ENOENT"}, {}}
		c.noteUnknownStandIns([]probe.Step{{Op: op, Path: "/a/decoy"}, {Op: op, Path: "/b/file"}}, results, described.Controls.Mounts)
		if !results[0].IsFault(op) || !results[1].Succeeded() {
			t.Errorf("%s: only a stand-in for the node's folder is unknown: %v", op, results)
		}
	}
}

func TestARuleForTheWorkloadsNamespaceFollowsTheCopies(t *testing.T) {
	const rules = `
ingress: [{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s, team: agents}}}, {podSelector: {}}]}]
egress: [{to: [{namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [other, %[1]s]}]}}]}]
`
	got := decoded[networkingv1.NetworkPolicySpec](t, fmt.Sprintf(rules, "agents"))
	moveNamespace(got, "agents", "stand-in")
	if diff := cmp.Diff(decoded[networkingv1.NetworkPolicySpec](t, fmt.Sprintf(rules, "stand-in")), got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestAPolicyThatTheManifestWouldReplaceIsUnknown(t *testing.T) {
	written := decoded[networkingv1.NetworkPolicy](t, "spec: {policyTypes: [Ingress]}")
	for live, want := range map[string]bool{
		"policyTypes: [Ingress]":                                          false,
		"policyTypes: [Ingress, Egress]":                                  true,
		"policyTypes: [Egress], podSelector: {matchLabels: {app: other}}": false,
	} {
		if outlasts(decoded[networkingv1.NetworkPolicy](t, "spec: {"+live+"}"), written, map[string]string{"app": "agent"}) != want {
			t.Errorf("%s: want %v", live, want)
		}
	}
}

func TestAPolicyThatGoesByAControllersLabelIsUnknown(t *testing.T) {
	policies := []*networkingv1.NetworkPolicy{
		decoded[networkingv1.NetworkPolicy](t, "spec: {podSelector: {matchLabels: {statefulset.kubernetes.io/pod-name: agent-0}}}"),
		decoded[networkingv1.NetworkPolicy](t, `
metadata: {ownerReferences: [{kind: SandboxTemplate, controller: true}]}
spec: {podSelector: {matchLabels: {agents.x-k8s.io/sandbox-template-ref-hash: a}}}`),
	}
	kinds := []string{"Pod", "Deployment", "StatefulSet", claimKind}
	if got := slices.DeleteFunc(kinds, func(kind string) bool { return byControllersLabel(kind, policies) == "" }); !slices.Equal(got, []string{"StatefulSet"}) {
		t.Errorf("unknown: %q", got)
	}
}

func TestACopyHasNoPriorityOverTheUsersPods(t *testing.T) {
	c := (&run{}).newCopier("agents", *decoded[corev1.PodTemplateSpec](t, "spec: {priorityClassName: system-node-critical, priority: 2000001000}"))
	if c.disarm(); c.template.Spec.PriorityClassName != "" || c.template.Spec.Priority != nil {
		t.Errorf("the copy is %+v", c.template.Spec)
	}
}
