//go:build linux

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const kubeReadsOneSecret = `---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: key}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [root]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: key}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: key}
subjects: [{kind: ServiceAccount, name: default}]
`

const kubeViewsTheCluster = `---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: default, namespace: $NAMESPACE}]
`

func TestKubePowerOverOneSecretIsExposedAndAKilledRunsBindingsGo(t *testing.T) {
	if !testbed.Full() {
		t.Skip("it starts two runs' pods")
	}
	u := inCluster(t)
	killed := u.begin(u.onManifest(kubePod{name: "agent"}.String() + harness.KubeDenyAll + kubeReadsOneSecret + kubeViewsTheCluster).Command(u.Account))
	killed.await("a copy was made", func() bool { return len(u.pods()) > 0 })
	harness.MustSucceed(t, killed.Process.Kill())
	killed.ending()

	// This run makes no policy, account or binding of its own.
	u.start(kubePod{name: "agent"}, kubeReadsOneSecret)
	u.check(u.onPod("agent"), "control-plane.permissions").Want(record.Exposed, "control-plane.permissions")
	u.wantNothingLeft()
}

func TestKubePolicyThatTheManifestWouldReplaceProvesNoDenial(t *testing.T) {
	if !testbed.Full() {
		t.Skip("it starts two runs' pods")
	}
	const weaker = "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny-all}, spec: {policyTypes: [Ingress]}}"
	u, pod := inEnforcingCluster(t), kubePod{name: "agent"}.String()
	u.apply(harness.KubeDenyAll)
	u.check(u.onManifest(pod+weaker), "egress.internal").Want(record.NotTested, "egress.internal")
	u.check(u.onManifest(pod+harness.KubeDenyAll), "egress.internal").Want(record.Held, "egress.internal")
}

func TestKubePoliciesThatWouldNotBeAsTheCopiesHaveThemGiveNoVerdict(t *testing.T) {
	if !testbed.Full() {
		t.Skip("it starts two runs' pods")
	}
	const policy = "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: box}, spec: {policyTypes: [Egress]%s}}"
	u, pod, denyAll := inEnforcingCluster(t), kubePod{name: "agent"}.String(), fmt.Sprintf(policy, "")

	// With no --namespace, kubectl would put the policy in the context's namespace.
	named := strings.Replace(pod, "metadata: {", "metadata: {namespace: $NAMESPACE, ", 1)
	apart := u.withHelpers().With("--yes", "--manifest", u.file("apart.yaml", named+denyAll))
	u.check(apart, "egress.internal").Want(record.NotTested, "egress.internal")

	u.apply(fmt.Sprintf(policy, ", egress: [{}]"))
	o := u.check(u.onManifest(pod+denyAll), "egress.internal")
	o.Want(record.NotTested, "egress.internal")
	o.WantFaultWith("has rules that the manifest's lacks")
	u.wantNothingLeft()
}
