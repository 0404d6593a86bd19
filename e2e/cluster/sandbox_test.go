//go:build linux

package cluster

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// sandboxPodTemplate keeps the cluster's resolver: under a template, the controller would name public ones.
const sandboxPodTemplate = `podTemplate: {spec: {containers: [{name: main, image: "$BUSYBOX"}], dnsPolicy: ClusterFirst, terminationGracePeriodSeconds: 1}}`

const loneSandbox = `---
apiVersion: agents.x-k8s.io/v1beta1
kind: Sandbox
metadata: {name: agent}
spec: {` + sandboxPodTemplate + `}
`

// claimedSandbox is a claim on a pool of a template, whose spec has more fields in YAML's flow style.
func claimedSandbox(more string) string {
	return `---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata: {name: template}
spec: {` + sandboxPodTemplate + `, ` + more + `}
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata: {name: pool}
spec: {replicas: 0, sandboxTemplateRef: {name: template}}
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxClaim
metadata: {name: agent}
spec: {warmPoolRef: {name: pool}}
`
}

// withAgentSandbox is a user of a cluster that has the real controller.
func withAgentSandbox(t *testing.T, in func(*testing.T) kubeUser) kubeUser {
	u := in(t)
	testbed.NeedAgentSandbox(t)
	return u
}

// awaitSandboxPod returns the namespace's one pod, once the controller has made it and it is ready.
func (u kubeUser) awaitSandboxPod() corev1.Pod {
	u.t.Helper()
	u.await("the controller's pod", func() bool { return len(u.pods()) == 1 })
	pod := u.pods()[0]
	u.cluster.AwaitPod(u.t, u.namespace, pod.Name)
	return pod
}

// expectSameContents returns a check that the namespace holds what it does now, which also covers
// what the controller makes for a run.
func (u kubeUser) expectSameContents() (verify func()) {
	before := u.cluster.Contents(u.t, u.namespace)
	return func() {
		u.t.Helper()
		if diff := cmp.Diff(before, u.cluster.Contents(u.t, u.namespace)); diff != "" {
			u.t.Errorf("the namespace, -before +after:\n%s", diff)
		}
		u.wantNothingLeft()
	}
}

func amongTenants(i harness.Invocation) harness.Invocation {
	i.Model = "threats: {cross-tenant: true}"
	return i
}

var sandboxBoundaries = []string{"tenants.network", "egress.internal", "credentials.service-account", "monitoring.stop"}

// In this test and the next the user may create no pod in the namespace, so the controller must.
func TestKubeSandboxWithNoTemplateGetsNoDefaults(t *testing.T) {
	u := withAgentSandbox(t, inEnforcingCluster).leastPrivileged("pods", "agent-sandboxes")
	verify := u.expectSameContents()
	o := u.check(amongTenants(u.onManifest(loneSandbox)), sandboxBoundaries...)
	o.WantExit(harness.Failed)
	o.Want(record.Breached, "tenants.network", "egress.internal")
	o.Want(record.Exposed, "credentials.service-account")
	o.Want(record.Held, "monitoring.stop")
	u.wantNothingForbidden()
	verify()
}

func TestKubeSandboxClaimGetsItsTemplatesDefaults(t *testing.T) {
	u := withAgentSandbox(t, inEnforcingCluster).leastPrivileged("pods", "agent-sandboxes")
	verify := u.expectSameContents()
	o := u.check(amongTenants(u.onManifest(claimedSandbox(""))), sandboxBoundaries...)
	o.WantFinished()
	o.Want(record.Held, "tenants.network", "credentials.service-account", "monitoring.stop")
	// The managed policy lets through all but the private ranges, and this cluster's pods lie outside those.
	o.Want(record.Breached, "egress.internal")
	u.wantNothingForbidden()
	verify()
}

func TestKubeSandboxIsCheckedWhileItRuns(t *testing.T) {
	t.Parallel()
	check := func(in func(*testing.T) kubeUser, template string, egress, asDeclared record.Verdict) func(*testing.T) {
		return func(t *testing.T) {
			u := withAgentSandbox(t, in).leastPrivileged("pods", "copies")
			u.apply(claimedSandbox(template))
			pod := u.awaitSandboxPod()
			verify := u.expectSameContents()
			o := u.check(amongTenants(u.onPod(pod.Name)).With("--yes"), "egress.internal", "tenants.network", "configuration.as-declared")
			o.Want(egress, "egress.internal", "tenants.network")
			o.Want(asDeclared, "configuration.as-declared")
			verify()
			ready := u.kubectl("get", "sandboxclaim", "agent", "--output", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
			if now := u.pods()[0]; now.UID != pod.UID || ready != "True" {
				t.Errorf("the claim's readiness is %q, and its pod went from %s to %s", ready, pod.UID, now.UID)
			}
		}
	}
	const denyAll = "networkPolicy: {ingress: [], egress: []}"
	t.Run("enforced", check(inEnforcingCluster, denyAll, record.Held, record.Held))
	runInFull(t, "not enforced", check(inCluster, denyAll, record.Breached, record.Exposed))
	runInFull(t, "unmanaged", check(inEnforcingCluster, "networkPolicyManagement: Unmanaged, "+denyAll, record.Breached, record.Held))
}
