package testbed

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// listeningPod answers each connection to port 80 with "hello". More of its spec may follow.
func listeningPod(name, more string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {
  containers: [{name: main, image: %q, command: [nc, -ll, -p, "80", -e, echo, hello]}], %s}}
`, name, BusyboxImage.name(), more)
}

const denyEgress = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}, policyTypes: [Egress]}}`

func TestClusterEnforcesPoliciesOnlyWhereAsked(t *testing.T) {
	t.Parallel()
	c := NeedCluster(t)
	open, enforced, far := c.Namespace(t), c.EnforcedNamespace(t), c.FarHost(t)
	c.Apply(t, open, listeningPod("pod", ""))
	c.Apply(t, enforced, listeningPod("pod", ""))
	neighbour := c.AwaitPod(t, open, "pod")
	c.AwaitPod(t, enforced, "pod")
	script := fmt.Sprintf(`nc -w 3 %s 80 </dev/null & (nc -w 3 %s 443 </dev/null && echo api) & (ping -c 1 -W 3 %s >/dev/null && echo far) & wait`,
		neighbour, APIServiceAddr, far.Addr)
	reached := func(namespace string) string {
		return strings.Join(slices.Sorted(strings.FieldsSeq(c.Kubectl(t, "exec", "-n", namespace, "pod", "--", "sh", "-c", script))), " ")
	}
	equal(t, reached(enforced), "api far hello")
	c.Apply(t, enforced, denyEgress)
	c.Apply(t, open, denyEgress)
	equal(t, reached(open), "api far hello")
	equal(t, reached(enforced), "")
	if c.Command("ip", "route", "get", "203.0.113.1").Run() == nil {
		t.Error("a route leads out")
	}
}

func TestClusterKnowsWhatAUserLeft(t *testing.T) {
	t.Parallel()
	c := NeedCluster(t)
	namespace, a := c.Namespace(t), c.NewAccount(t, Ordinary)
	before, user := c.Contents(t, namespace), c.SignIn(a, Administrators)
	run(t, a, "", "kubectl", "create", "configmap", "-n", namespace, "notes")
	equal(t, strings.Join(c.Leftovers(t, user), " "), "/api/v1/namespaces/"+namespace+"/configmaps/notes")
	if now := c.Contents(t, namespace); len(now) != len(before)+1 || !slices.Contains(now, "configmaps/notes") {
		t.Errorf("the contents went from %q to %q", before, now)
	}
	c.Kubectl(t, "delete", "configmap", "-n", namespace, "notes")
	equal(t, strings.Join(c.Leftovers(t, user), " "), "")

	nobody := c.SignIn(a)
	if a.Command("kubectl", "get", "secrets", "-n", namespace).Run() == nil {
		t.Error("a user in no group lists secrets")
	}
	equal(t, fmt.Sprint(c.Requests(t, nobody)), fmt.Sprint([]Request{{Verb: "list", Resource: "secrets", Namespace: namespace, Status: 403}}))
}

func TestClusterHasATrueAndAFalseGVisor(t *testing.T) {
	t.Parallel()
	Need(t, Runsc)
	c := NeedCluster(t)
	namespace := c.Namespace(t)
	for class, isReal := range map[string]bool{GVisorClass: true, FalseGVisorClass: false} {
		c.Apply(t, namespace, listeningPod(class, "runtimeClassName: "+class))
		c.AwaitPod(t, namespace, class)
		if log := c.Kubectl(t, "exec", "-n", namespace, class, "--", "sh", "-c", "dmesg | head -n 1"); strings.Contains(log, "gVisor") != isReal {
			t.Errorf("the kernel of the class %s says: %s", class, log)
		}
	}
	c.Kubectl(t, "delete", "pods", "-n", namespace, "--all", "--grace-period", "1", "--timeout", timeout.String())
}
