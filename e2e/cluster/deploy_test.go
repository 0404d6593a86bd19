//go:build linux

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func shippedRBAC(t *testing.T) string {
	content, err := os.ReadFile(filepath.Join(testbed.Repo(), "deploy/rbac.yaml"))
	harness.MustSucceed(t, err)
	return string(content)
}

// shippedName stands for "sandcheck" in the names of the test's own copy of deploy/rbac.yaml.
func (u kubeUser) shippedName() string { return "sandcheck-" + u.namespace }

// leastPrivileged makes the user the account of deploy/rbac.yaml, with some of its roles bound in the
// namespace: "pods" stands for sandcheck-pods.
func (u kubeUser) leastPrivileged(roles ...string) kubeUser {
	u.t.Helper()
	own := u.shippedName()
	manifest := strings.ReplaceAll(shippedRBAC(u.t), "sandcheck", own)
	for _, role := range roles {
		manifest += fmt.Sprintf(`---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %[1]s-%[2]s, namespace: %[3]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s-%[2]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[1]s}]
`, own, role, u.namespace)
	}
	u.cluster.Apply(u.t, "", manifest)
	u.name, u.helperNamespace = "system:serviceaccount:"+own+":"+own, own+"-helpers"
	u.cluster.SignInWithToken(u.Account, u.cluster.Kubectl(u.t, "create", "token", own, "--namespace", own))
	return u
}

// wantNothingForbidden asserts that the user had every right that was needed. A run goes on without some.
func (u kubeUser) wantNothingForbidden() {
	u.t.Helper()
	for _, r := range u.cluster.Requests(u.t, u.name) {
		// A run tries to remove what another test's killed run has left, and these roles need not allow that.
		isSweep := r.Verb == "delete" && r.Group == rbacv1.GroupName && strings.Contains(r.Name, "-sandcheck-") && r.Namespace != u.namespace
		if !r.IsAuthorized && !isSweep {
			u.t.Errorf("forbidden: %+v", r)
		}
	}
}

// right is one verb on one resource.
type right struct{ verb, group, resource string }

func shippedRights(t *testing.T) map[right]bool {
	rights := map[right]bool{}
	for document := range strings.SplitSeq(shippedRBAC(t), "\n---\n") {
		var role rbacv1.ClusterRole
		harness.MustSucceed(t, yaml.Unmarshal([]byte(document), &role))
		for _, rule := range role.Rules {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					for _, verb := range rule.Verbs {
						rights[right{verb, group, resource}] = true
					}
				}
			}
		}
	}
	return rights
}

func TestShippedRBACCoversOtherVendorsPolicies(t *testing.T) {
	rights := shippedRights(t)
	for _, kind := range kubemodel.ForeignPolicies() {
		if !rights[right{"list", kind.Group, kind.Resource}] {
			t.Errorf("deploy/rbac.yaml does not allow list on %s", kind.GroupResource())
		}
	}
}

func TestShippedRBACIsEnoughAndNoMore(t *testing.T) {
	u := inCluster(t).leastPrivileged("pods", "copies", "manifests", "agent-sandboxes")
	pod := kubePod{name: "agent", spec: "runtimeClassName: " + testbed.FalseGVisorClass}
	u.start(pod)
	const only = "--only=egress.internal,control-plane.permissions,monitoring.stop"

	job := harness.Finish(t, u.Command("sandcheck", "fleet", "--selector=app=agent", "--namespace", u.namespace, only, "--yes", "--timeout=3m", "--shards=1",
		"--image", u.image(testbed.HelperImage), "--helper-namespace", u.helperNamespace, "--job-namespace", u.shippedName(), "--service-account", u.shippedName()))
	if job.Exit != harness.Passed {
		t.Fatalf("fleet exits %d: %s", job.Exit, job.Stderr)
	}
	u.cluster.Apply(t, "", job.Stdout)
	// The Job's account is the user, so this one record is that of a running pod, checked with the shipped image and roles.
	collected := harness.Finish(t, u.Command("sandcheck", "fleet", "collect", "--job-namespace", u.shippedName(), "--wait=10m", "--record", "records"))
	saved, _ := filepath.Glob(u.Workspace + "/records/*.json")
	if len(saved) != 1 {
		t.Fatalf("collect exits %d and saves %q: %s%s", collected.Exit, saved, collected.Stdout, collected.Stderr)
	}
	content, err := os.ReadFile(saved[0])
	harness.MustSucceed(t, err)
	for _, o := range []harness.Outcome{harness.OutcomeOf(t, harness.Ending{Exit: collected.Exit, Stdout: string(content), Stderr: collected.Stderr}), u.check(u.onManifest(pod.String() + harness.KubeDenyAll).With(only))} {
		o.WantFinished()
		o.Want(record.Breached, "egress.internal")
		o.Want(record.Held, "control-plane.permissions", "monitoring.stop")
	}

	if testbed.Full() {
		testbed.NeedAgentSandbox(t)
		for _, manifest := range []string{loneSandbox, claimedSandbox("")} {
			u.check(u.onManifest(manifest).With(only)).WantFinished()
		}
	}
	u.wantNothingForbidden()
	u.wantNothingLeft()
	u.wantEveryRightUsed()
}

func (u kubeUser) wantEveryRightUsed() {
	unused := shippedRights(u.t)
	for _, r := range u.cluster.Requests(u.t, u.name) {
		delete(unused, right{r.Verb, r.Group, r.Resource})
	}
	for _, kind := range kubemodel.ForeignPolicies() {
		delete(unused, right{"list", kind.Group, kind.Resource})
	}
	// These are for a server with no WebSocket, a pod that does not start, a CronJob, and a pod with a claim.
	forOtherCases := []right{
		{"create", "", "pods/exec"}, {"list", "", "events"}, {"list", "batch", "jobs"},
		{"get", "", "persistentvolumeclaims"}, {"get", "", "persistentvolumes"},
	}
	for r := range unused {
		if !slices.Contains(forOtherCases, r) && (testbed.Full() || !strings.HasSuffix(r.group, "agents.x-k8s.io")) {
			u.t.Errorf("deploy/rbac.yaml allows %+v, which no run used", r)
		}
	}
}
