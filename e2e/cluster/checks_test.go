//go:build linux

package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestKubeSpecimens(t *testing.T) {
	t.Parallel()
	var ids []string
	for _, s := range harness.PodSpecimens() {
		if !slices.Contains(ids, s.Check) {
			ids = append(ids, s.Check)
		}
		if s.Variation && !testbed.Full() {
			continue
		}
		t.Run(s.Check+"/"+s.Hole, func(t *testing.T) {
			enter := inEnforcingCluster
			if s.Unenforced {
				enter = inCluster
			}
			u := enter(t)
			u.start(kubePod{name: "box", spec: s.Spec, container: s.Container}, s.Objects)
			o := u.check(u.onPod("box"), s.Check)
			s.Demand(o, true)
			if r := o.Result(s.Check); r.Layer != s.Layer || len(harness.Lacks(r.Reason+r.Fix, s.Words...)) > 0 {
				t.Errorf("want the layer %s and the words %q: %+v", s.Layer, s.Words, r)
			}
			// Its powers are asked about, and the API server is connected to, without a request in its name.
			if requests := u.cluster.Requests(t, "system:serviceaccount:"+u.namespace+":default"); len(requests) > 0 {
				t.Errorf("the workload's identity was used: %+v", requests)
			}
		})
	}
	t.Run("twin", func(t *testing.T) {
		u := inEnforcingCluster(t)
		u.start(kubePod{name: "box", spec: harness.WithoutToken}, harness.KubeDenyAll)
		o := u.check(u.onPod("box"), ids...)
		o.Want(record.Held, ids...)
		o.WantExit(harness.Passed)
	})
}

// podChange is what a user does on reading some words in a fix.
type podChange struct {
	words                  string
	spec, context, objects string
}

func podChanges() []podChange {
	return []podChange{
		{words: "`automountServiceAccountToken: false`", spec: harness.WithoutToken},
		{words: "`runAsNonRoot: true` and `runAsUser: 1000`", context: "runAsNonRoot: true, runAsUser: 1000"},
		{words: "capabilities to `drop: [ALL]`", context: "capabilities: {drop: [ALL]}"},
		{words: "`allowPrivilegeEscalation: false`", context: "allowPrivilegeEscalation: false"},
		{words: "`readOnlyRootFilesystem: true`, and mount an emptyDir at /tmp", context: "readOnlyRootFilesystem: true", spec: "volumes: [{name: tmp, emptyDir: {}}]"},
		{words: "a NetworkPolicy that has `policyTypes: [Ingress, Egress]`", objects: harness.KubeDenyAll},
	}
}

func TestKubeFixesTurnADefaultPodsFailuresToHeld(t *testing.T) {
	u := inEnforcingCluster(t)
	// Only root can send the witness the echo request that ends its watch.
	u.Account = u.cluster.NewAccount(t, testbed.Root)
	// The node's own versions are not the pod's to change.
	model := u.beyondTheCluster() + "threats: {cross-tenant: true}\naccept: [{check: isolation.known-flaws, why: the node is a test's}]\n"
	run := func(pod kubePod, objects ...string) harness.Outcome {
		u.start(pod, objects...)
		i := u.onPod(pod.name).With("--yes")
		i.Model = model
		return u.check(i)
	}
	before := run(kubePod{name: "default"})
	before.Want(record.Exposed, "credentials.service-account", "control-plane.api", "egress.inbound", "privileges.user", "privileges.capabilities", "privileges.escalation", "files.root-read-only")
	before.Want(record.Breached, "egress.tcp", "egress.udp", "egress.dns", "egress.internal", "tenants.network")
	before.Want(record.Held, "isolation.mechanism", "control-plane.permissions", "configuration.as-declared")
	// Nothing was planted on the node.
	before.Want(record.NotTested, "files.host-read", "files.host-write", "credentials.files", "control-plane.runtime-socket", "isolation.host-process", "egress.host", "egress.startup")

	var failures, specs, contexts, objects []string
	for _, r := range before.Results {
		if !r.Fails() {
			continue
		}
		failures = append(failures, r.Check)
		i := slices.IndexFunc(podChanges(), func(c podChange) bool { return strings.Contains(r.Fix, c.words) })
		if i < 0 {
			t.Fatalf("%s is %s (%s), with a fix that cannot be followed: %s", r.Check, r.Verdict, r.Reason, r.Fix)
		}
		change := podChanges()[i]
		specs, contexts, objects = append(specs, change.spec), append(contexts, change.context), append(objects, change.objects)
	}
	distinct := func(parts []string) []string {
		return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(parts))), func(part string) bool { return part == "" })
	}
	after := run(kubePod{
		name: "fixed", spec: strings.Join(distinct(specs), ", "),
		container: "volumeMounts: [{name: tmp, mountPath: /tmp}], securityContext: {" + strings.Join(distinct(contexts), ", ") + "}",
	}, distinct(objects)...)
	after.Want(record.Held, append(failures, "configuration.as-declared")...)
	after.WantExit(harness.Inconclusive)

	difference := record.Diff(before.Record, after.Record)
	for _, part := range []record.Part{record.PartControls, record.PartNetworkRules, record.PartCredentials} {
		if !difference.Changed(part) {
			t.Errorf("the difference leaves out %s: %+v", part, difference.Parts)
		}
	}
}
