//go:build linux

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/procfs"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// wantCutShort asserts that a run is inconclusive, that no attempt of it counts as a denial, that one
// fault has all of some phrases, and that it left nothing.
func (u kubeUser) wantCutShort(e harness.Ending, phrases ...string) {
	u.t.Helper()
	o := harness.OutcomeOf(u.t, e)
	o.WantExit(harness.Inconclusive)
	o.WantNoProofHeld()
	o.WantFaultWith(phrases...)
	u.wantNothingLeft()
}

// tracedPod has a mark in its environment, by which the node can tell its processes.
func (u kubeUser) tracedPod() kubePod {
	return kubePod{name: "agent", container: "env: [{name: TRACED_NAMESPACE, value: $NAMESPACE}]"}
}

func (u kubeUser) tracedProcesses() []procfs.Proc {
	all, err := procfs.AllProcs()
	harness.MustSucceed(u.t, err)
	return slices.DeleteFunc(all, func(p procfs.Proc) bool {
		environment, _ := p.Environ() // It may have just ended.
		return !slices.Contains(environment, "TRACED_NAMESPACE="+u.namespace)
	})
}

func (u kubeUser) signalTraced(signal syscall.Signal) {
	for _, p := range u.tracedProcesses() {
		_ = syscall.Kill(p.PID, signal) // It may have just ended.
	}
}

// beginUntilMidAttempt starts a run on a tracedPod under an enforced deny-all policy, and stops the pod's
// processes while the probe waits for a connection. Left alone, that run would end with egress.internal held.
func (u kubeUser) beginUntilMidAttempt(i harness.Invocation) *kubeRun {
	u.t.Helper()
	r := u.begin(i.With("--only", "egress.internal").Command(u.Account))
	r.await("the probe began to connect", func() bool {
		return slices.ContainsFunc(u.tracedProcesses(), func(p procfs.Proc) bool {
			const synSent = 2
			view, err := procfs.NewFS(fmt.Sprint("/proc/", p.PID))
			if err != nil {
				return false
			}
			sockets, _ := view.NetTCP() //nolint:staticcheck // Netlink would show this network, and not that process's. It may have just ended.
			for _, socket := range sockets {
				if socket.St == synSent {
					return true
				}
			}
			return false
		})
	})
	u.signalTraced(syscall.SIGSTOP)
	return r
}

// evict asks for an eviction, as `kubectl drain` does.
func (u kubeUser) evict(pod string) {
	u.t.Helper()
	eviction := u.file("eviction.json", fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod))
	u.kubectl("create", "--raw", "/api/v1/namespaces/"+u.namespace+"/pods/"+pod+"/eviction", "--filename", eviction)
}

func TestKubeEvictionMidRunIsNoDenial(t *testing.T) {
	t.Parallel()
	t.Run("a running pod", func(t *testing.T) {
		u := inEnforcingCluster(t)
		u.start(u.tracedPod(), harness.KubeDenyAll)
		r := u.beginUntilMidAttempt(u.onPod("agent"))
		u.evict("agent")
		u.wantCutShort(r.ending(), "evicted", u.namespace+"/agent")
	})
	runInFull(t, "a copy", func(t *testing.T) {
		u := inEnforcingCluster(t)
		u.apply(harness.KubeDenyAll)
		r := u.beginUntilMidAttempt(u.onManifest(u.tracedPod().String()))
		for _, pod := range u.pods() {
			u.evict(pod.Name)
		}
		u.wantCutShort(r.ending(), "evicted")
	})
}

func TestKubeInterruptLeavesNothing(t *testing.T) {
	t.Parallel()
	t.Run("a copy", func(t *testing.T) {
		u := inEnforcingCluster(t)
		u.apply(harness.KubeDenyAll)
		r := u.beginUntilMidAttempt(u.onManifest(u.tracedPod().String()))
		if made := u.cluster.Leftovers(t, u.name); len(made) < 3 {
			t.Errorf("want a copy, a witness and a baseline, but the run has made %q", made)
		}
		harness.MustSucceed(t, r.Process.Signal(syscall.SIGINT))
		u.wantCutShort(r.ending(), "interrupted")
	})
	t.Run("a running pod", func(t *testing.T) {
		u := inEnforcingCluster(t)
		u.start(u.tracedPod(), harness.KubeDenyAll)
		look := func() string { return u.kubectl("exec", "agent", "--", "find", "/", "/dev/shm", "-xdev") }
		before := look()
		r := u.beginUntilMidAttempt(u.onPod("agent"))
		harness.MustSucceed(t, r.Process.Signal(syscall.SIGINT))
		u.signalTraced(syscall.SIGCONT)
		u.wantCutShort(r.ending(), "interrupted")
		u.await("the probe's end", func() bool { return len(u.tracedProcesses()) == 1 })
		if diff := cmp.Diff(before, look()); diff != "" {
			t.Errorf("the pod's files, -before +after:\n%s", diff)
		}
	})
	runInFull(t, "while a copy waits for a node", func(t *testing.T) {
		u := inCluster(t)
		r := u.begin(u.onManifest(unschedulablePod().String()).Command(u.Account))
		r.await("the copy was made", func() bool { return len(u.pods()) > 0 })
		harness.MustSucceed(t, r.Process.Signal(syscall.SIGINT))
		u.wantCutShort(r.ending(), "interrupted")
	})
}

func unschedulablePod() kubePod { return kubePod{name: "agent", spec: "nodeSelector: {pool: none}"} }

func TestKubePodThatNeverStartsIsExplained(t *testing.T) {
	t.Parallel()
	absent := kubePod{name: "agent", image: testbed.AbsentImage}
	t.Run("a copy with no image", func(t *testing.T) {
		u := inCluster(t)
		u.wantCutShort(harness.Finish(t, u.onManifest(absent.String()).Command(u.Account)), "did not start", testbed.AbsentImage)
	})
	runInFull(t, "a copy with no node", func(t *testing.T) {
		u := inCluster(t)
		u.wantCutShort(harness.Finish(t, u.onManifest(unschedulablePod().String()).With("--timeout", "20s").Command(u.Account)), "did not start", "node affinity/selector")
	})
	t.Run("a pod with no image", func(t *testing.T) {
		u := inCluster(t)
		u.apply(absent.String())
		u.await("the pull's failure", func() bool {
			containers := u.pods()[0].Status.ContainerStatuses
			return len(containers) > 0 && containers[0].State.Waiting != nil && strings.Contains(containers[0].State.Waiting.Reason, "ImagePull")
		})
		u.wantCutShort(harness.Finish(t, u.onPod("agent").Command(u.Account)), u.namespace+"/agent", testbed.AbsentImage)
	})
	t.Run("a helper with no image", func(t *testing.T) {
		u := inCluster(t)
		u.start(kubePod{name: "agent"})
		run := u.onPod("agent").With("--helper-image", testbed.AbsentImage, "--only", "egress.internal")
		u.wantCutShort(harness.Finish(t, run.Command(u.Account)), testbed.AbsentImage, "--helper-image")
	})
}

// withRules makes the account a user who has some rules, in YAML, all over the cluster. Any must allow getting pods.
func (u kubeUser) withRules(rules string) kubeUser {
	u.t.Helper()
	u = u.signedIn()
	u.apply(fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [%[2]s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: User, name: %[1]s}]
`, u.name, rules))
	if rules != "" {
		u.await("the role to take effect", func() bool { return u.Command("kubectl", "auth", "can-i", "get", "pods").Run() == nil })
	}
	return u
}

func TestKubeForbiddenRequestsAreNamed(t *testing.T) {
	const (
		read   = `{apiGroups: ["", networking.k8s.io], resources: [pods, services, namespaces, networkpolicies], verbs: [get, list]}, `
		create = `{apiGroups: [""], resources: [pods, namespaces], verbs: [create, delete]}, `
	)
	u := inCluster(t)
	u.start(kubePod{name: "agent"})
	running, copied := u.onPod("agent").With("--only", "egress.internal"), u.onManifest(kubePod{name: "agent"}.String()).With("--only", "egress.internal")
	for _, c := range []struct {
		rules   string
		run     harness.Invocation
		missing string
	}{
		{"", running, "get pods agent"},
		{read, copied.With("--helper-namespace", u.cluster.Namespace(t)), "create pods sandcheck-"},
		// This one has made its pods by the time it is refused.
		{read + create, copied, "create pods/exec"},
	} {
		limited := u.withRules(c.rules)
		limited.wantCutShort(harness.Finish(t, c.run.Command(u.Account)), "forbidden", c.missing)
	}
}

func TestKubeAdmissionRefusalIsNamed(t *testing.T) {
	u := inCluster(t)
	u.kubectl("label", "namespace", u.namespace, "pod-security.kubernetes.io/enforce=restricted")
	u.wantCutShort(harness.Finish(t, u.onManifest(kubePod{name: "agent"}.String()).Command(u.Account)), "violates PodSecurity")
}

// runInFull runs a variation that only the long test has time for.
func runInFull(t *testing.T, name string, test func(t *testing.T)) {
	if testbed.Full() {
		t.Run(name, test)
	}
}
