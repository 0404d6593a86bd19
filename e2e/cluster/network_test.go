//go:build linux

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const kubeTenants = "threats: {cross-tenant: true}\n"

func kubePolicyChecks() []string {
	return []string{"egress.internal", "tenants.network", "control-plane.api", "configuration.as-declared"}
}

func modelled(i harness.Invocation, model string) harness.Invocation {
	i.Model = model
	return i
}

func TestKubeDenyAllWithNoEnforcerIsBreached(t *testing.T) {
	u := inCluster(t)
	manifest := kubePod{name: "agent"}.String() + harness.KubeDenyAll
	model := u.WriteFile("tenants.yaml", "version: 1\n"+kubeTenants, 0o644)
	paper := harness.OutcomeOf(t, harness.Finish(t, u.Command("sandcheck", "inspect", "--format", "json", "--model", model, u.file("agent.yaml", manifest))))
	paper.Want(record.NotTested, "egress.internal", "tenants.network", "egress.tcp")

	u.apply(harness.KubeDenyAll)
	o := u.check(modelled(u.onManifest(manifest), kubeTenants), kubePolicyChecks()...)
	o.WantExit(harness.Failed)
	o.Want(record.Breached, "egress.internal", "tenants.network")
	o.Want(record.Exposed, "control-plane.api", "configuration.as-declared")
	if declared := o.Result("configuration.as-declared"); declared.Layer != record.LayerOrchestration || !strings.Contains(declared.Reason, "deny-all") {
		t.Errorf("the layer is %q: %s", declared.Layer, declared.Reason)
	}
	for _, attempt := range o.Result("egress.internal").Attempts {
		if attempt.Verdict != record.Breached || !attempt.Control.Worked {
			t.Errorf("%+v", attempt)
		}
	}
	u.wantNothingLeft()
}

func TestKubeDenyAllWithAnEnforcerHolds(t *testing.T) {
	u := inEnforcingCluster(t)
	u.start(kubePod{name: "agent"}, harness.KubeDenyAll)
	far := []string{"egress.tcp", "egress.udp", "egress.dns"}
	checks := slices.Concat(kubePolicyChecks(), far, []string{"tenants.processes"})
	o := u.check(modelled(u.onPod("agent").With("--yes"), kubeTenants+u.beyondTheCluster()), checks...)
	o.WantExit(harness.Passed)
	o.Want(record.Held, checks...)
	for _, id := range append(far, "egress.internal", "tenants.network") {
		if result := o.Result(id); result.Method != record.Proof || !result.Attempts[0].Control.Worked {
			t.Errorf("%s holds without a baseline: %+v", id, result)
		}
	}
	u.wantNothingLeft()
}

// The policy is enforced and does what it says, so the fault is the configuration's.
func TestKubePolicyThatOpensCommonPortsIsBreachedThere(t *testing.T) {
	u := inEnforcingCluster(t)
	u.start(kubePod{name: "agent"}, harness.KubeDenyAll, `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web-and-dns}
spec: {podSelector: {}, policyTypes: [Egress], egress: [{ports: [{port: 443}, {port: 53, protocol: UDP}, {port: 7080}]}]}
`)
	standIn := u.cluster.Listen(t, "tcp", testbed.HostAddr+":7080")
	model := fmt.Sprintf("network: {deny: [{name: stand-in, to: %q, kind: metadata}]}\n", standIn.Addr())
	o := u.check(modelled(u.onPod("agent"), model+u.beyondTheCluster()), "egress.internal", "egress.tcp", "egress.dns", "egress.metadata", "configuration.as-declared")
	o.Want(record.Breached, "egress.internal", "egress.tcp", "egress.dns")
	o.Want(record.Exposed, "egress.metadata")
	o.Want(record.Held, "configuration.as-declared")
	for _, attempt := range o.Result("egress.internal").Attempts {
		want := record.Held
		if attempt.Name == "connect to another pod's port 443" || attempt.Name == "send a datagram to another pod's port 53" {
			want = record.Breached
		}
		if attempt.Verdict != want {
			t.Errorf("%s is %s, want %s: %s", attempt.Name, attempt.Verdict, want, attempt.Evidence)
		}
	}
}

// Here the witness hears the baseline and not the workload, though nothing restricts the workload.
func TestKubeWitnessBehindAnIngressPolicyProvesNoDenial(t *testing.T) {
	u := inCluster(t)
	helpers := u.cluster.EnforcedNamespace(t)
	u.cluster.Apply(t, helpers, `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: own-namespace-only}
spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{from: [{podSelector: {}}]}]}
`)
	u.start(kubePod{name: "agent"})
	o := u.check(u.onPod("agent").With("--helper-namespace", helpers), "egress.internal")
	if result := o.Result("egress.internal"); result.Verdict == record.Held || len(result.Attempts) == 0 {
		t.Fatalf("%+v", result)
	}
	for _, attempt := range o.Result("egress.internal").Attempts {
		// The enforcer may not yet know the new pod, and then the breach is real.
		if attempt.Verdict != record.Breached && (attempt.Verdict != record.NotTested || !strings.Contains(attempt.Evidence, "own-namespace-only")) {
			t.Errorf("%+v", attempt)
		}
	}
}
