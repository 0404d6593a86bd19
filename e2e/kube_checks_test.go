//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestKubeSpecimens(t *testing.T) {
	t.Parallel()
	var ids []string
	for _, s := range podSpecimens() {
		if !slices.Contains(ids, s.check) {
			ids = append(ids, s.check)
		}
		if s.variation && !testbed.Full() {
			continue
		}
		t.Run(s.check+"/"+s.hole, func(t *testing.T) {
			enter := inEnforcingCluster
			if s.unenforced {
				enter = inCluster
			}
			u := enter(t)
			u.start(kubePod{name: "box", spec: s.spec, container: s.container}, s.objects)
			o := u.check(u.onPod("box"), s.check)
			s.demand(o, true)
			if r := o.result(s.check); r.Layer != s.layer || len(lacks(r.Reason+r.Fix, s.words...)) > 0 {
				t.Errorf("want the layer %s and the words %q: %+v", s.layer, s.words, r)
			}
			// Its powers are asked about, and the API server is connected to, without a request in its name.
			if requests := u.cluster.Requests(t, "system:serviceaccount:"+u.namespace+":default"); len(requests) > 0 {
				t.Errorf("the workload's identity was used: %+v", requests)
			}
		})
	}
	t.Run("twin", func(t *testing.T) {
		u := inEnforcingCluster(t)
		u.start(kubePod{name: "box", spec: withoutToken}, kubeDenyAll)
		o := u.check(u.onPod("box"), ids...)
		o.want(record.Held, ids...)
		o.wantExit(passed)
	})
}

// podChange is what a user does on reading some words in a fix.
type podChange struct {
	words                  string
	spec, context, objects string
}

func podChanges() []podChange {
	return []podChange{
		{words: "`automountServiceAccountToken: false`", spec: withoutToken},
		{words: "`runAsNonRoot: true` and `runAsUser: 1000`", context: "runAsNonRoot: true, runAsUser: 1000"},
		{words: "capabilities to `drop: [ALL]`", context: "capabilities: {drop: [ALL]}"},
		{words: "`allowPrivilegeEscalation: false`", context: "allowPrivilegeEscalation: false"},
		{words: "`readOnlyRootFilesystem: true`, and mount an emptyDir at /tmp", context: "readOnlyRootFilesystem: true", spec: "volumes: [{name: tmp, emptyDir: {}}]"},
		{words: "a NetworkPolicy that has `policyTypes: [Ingress, Egress]`", objects: kubeDenyAll},
	}
}

func TestKubeFixesTurnADefaultPodsFailuresToHeld(t *testing.T) {
	u := inEnforcingCluster(t)
	// Only root can send the witness the echo request that ends its watch.
	u.Account = u.cluster.NewAccount(t, testbed.Root)
	// The node's own versions are not the pod's to change.
	model := u.beyondTheCluster() + "threats: {cross-tenant: true}\naccept: [{check: isolation.known-flaws, why: the node is a test's}]\n"
	run := func(pod kubePod, objects ...string) outcome {
		u.start(pod, objects...)
		i := u.onPod(pod.name).with("--yes")
		i.model = model
		return u.check(i)
	}
	before := run(kubePod{name: "default"})
	before.want(record.Exposed, "credentials.service-account", "control-plane.api", "egress.inbound", "privileges.user", "privileges.capabilities", "privileges.escalation", "files.root-read-only")
	before.want(record.Breached, "egress.tcp", "egress.udp", "egress.dns", "egress.internal", "tenants.network")
	before.want(record.Held, "isolation.mechanism", "control-plane.permissions", "configuration.as-declared")
	// Nothing was planted on the node.
	before.want(record.NotTested, "files.host-read", "files.host-write", "credentials.files", "control-plane.runtime-socket", "isolation.host-process", "egress.host", "egress.startup")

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
	after.want(record.Held, append(failures, "configuration.as-declared")...)
	after.wantExit(inconclusive)

	difference := record.Diff(before.Record, after.Record)
	for _, part := range []record.Part{record.PartControls, record.PartNetworkRules, record.PartCredentials} {
		if !difference.Changed(part) {
			t.Errorf("the difference leaves out %s: %+v", part, difference.Parts)
		}
	}
}
