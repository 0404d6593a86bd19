//go:build linux

package cluster

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/run/fleet"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// fleetChecks has one check that takes helper pods and a witness, and one that tells two kinds of pod apart.
const fleetChecks = "--only=egress.internal,privileges.user"

// fleetModel lets a pod that is not root pass, and shows in the records that it travelled.
const fleetModel = "version: 1\nname: the fleet's own\naccept: [{check: egress.internal, why: nothing enforces policies here}]\n"

// agentFleet is pods with the label role=agent, of which the first runs as root.
type agentFleet struct {
	kubeUser
	names []string
	// jobs is the account of deploy/rbac.yaml, in the Job's namespace.
	jobs kubeUser
}

const fleetShards = 2

// startFleet names the pods so that each shard gets as many.
func startFleet(u kubeUser, size int) agentFleet {
	f := agentFleet{kubeUser: u, jobs: newKubeUser(u.t, u.cluster, u.namespace).leastPrivileged("pods", "copies")}
	f.jobs.namespace = u.shippedName()
	var manifest strings.Builder
	for i := 0; len(f.names) < size; i++ {
		pod := fleet.Pod{Namespace: u.namespace, Name: fmt.Sprintf("agent-%02d", i)}
		if (fleet.Shard{Index: len(f.names) % fleetShards, Count: fleetShards}).Has(pod) {
			manifest.WriteString(fleetPod(pod.Name, "agent", fmt.Sprintf("securityContext: {runAsUser: %d}", min(len(f.names), 1)*1000)))
			f.names = append(f.names, pod.Name)
		}
	}
	if size > 0 {
		u.apply(manifest.String())
	}
	for _, name := range f.names {
		u.cluster.AwaitPod(u.t, u.namespace, name)
	}
	return f
}

func fleetPod(name, role, spec string) string {
	return strings.Replace(kubePod{name: name, spec: spec}.String(), "app: "+name, "role: "+role, 1)
}

// choice is the flags that `run --selector` and `fleet` share.
func (f agentFleet) choice() []string {
	return []string{"--selector=role=agent", "--namespace=" + f.namespace, fleetChecks, "--timeout=3m", "--model=" + f.file("model.yaml", fleetModel)}
}

func (f agentFleet) selectorRun(flags ...string) *kubeRun {
	return f.begin(f.Command("sandcheck", slices.Concat([]string{"run"}, f.withHelpers().Flags, f.choice(), flags)...))
}

func (f agentFleet) submit(flags ...string) {
	f.t.Helper()
	f.submitWith(append(f.choice(), flags...))
}

func (f agentFleet) submitWith(flags []string) {
	f.t.Helper()
	own := []string{"fleet", "--image", f.image(testbed.HelperImage), "--shards", strconv.Itoa(fleetShards),
		"--job-namespace", f.jobs.namespace, "--service-account", f.shippedName(), "--helper-namespace", f.jobs.helperNamespace}
	written := harness.Finish(f.t, f.Command("sandcheck", append(own, flags...)...))
	if written.Exit != harness.Passed {
		f.t.Fatalf("exit %d: %s", written.Exit, written.Stderr)
	}
	f.cluster.Apply(f.t, f.jobs.namespace, written.Stdout)
}

func (f agentFleet) collect(flags ...string) harness.Ending {
	return harness.Finish(f.t, f.jobs.Command("sandcheck", append([]string{"fleet", "collect", "--job-namespace", f.jobs.namespace, "--wait=10m"}, flags...)...))
}

// attempts returns the Job's pods of one shard, the oldest first.
func (f agentFleet) attempts(shard int) []corev1.Pod {
	pods := slices.DeleteFunc(f.jobs.pods(), func(pod corev1.Pod) bool {
		return pod.Annotations["batch.kubernetes.io/job-completion-index"] != strconv.Itoa(shard)
	})
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return pods
}

func (f agentFleet) logFile(pod corev1.Pod) string {
	return f.cluster.Path(fmt.Sprintf("/var/log/pods/%s_%s_%s/sandcheck/0.log", pod.Namespace, pod.Name, pod.UID))
}

// killMidway sends SIGKILL to a shard that has given a record.
func (f agentFleet) killMidway(shard int) {
	f.t.Helper()
	var pod corev1.Pod
	f.jobs.await("the shard's first record", func() bool {
		attempts := f.attempts(shard)
		if len(attempts) == 0 {
			return false
		}
		pod = attempts[0]
		log, _ := os.ReadFile(f.logFile(pod))
		if pod.Status.Phase == corev1.PodFailed {
			f.t.Fatalf("the shard failed: %s", log)
		}
		return bytes.Contains(log, []byte(`{"entry"`))
	})
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range environments {
		if environment, _ := os.ReadFile(path); bytes.Contains(environment, []byte(cluster.HolderVariable+"="+pod.Namespace+"/"+pod.Name+"/")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			harness.MustSucceed(f.t, syscall.Kill(pid, syscall.SIGKILL))
			return
		}
	}
	f.t.Fatal("the shard ended before it could be killed")
}

// wantRecords asserts that exactly these pods have a record, each once, and that the running ones were checked.
func (f agentFleet) wantRecords(e harness.Ending, exit int, names ...string) []*record.Record {
	f.t.Helper()
	records, err := record.DecodeAll([]byte(e.Stdout))
	if err != nil || e.Exit != exit {
		f.t.Fatalf("exit %d, want %d (%v): %s", e.Exit, exit, err, e.Stderr)
	}
	var got []string
	for _, rec := range records {
		name := strings.TrimPrefix(rec.Name, f.namespace+"/")
		got = append(got, name)
		if contradictions := rec.Contradictions(); len(contradictions) > 0 || rec.ThreatModel.Name != "the fleet's own" {
			f.t.Errorf("%s has the threat model %q, and the contradictions %q", name, rec.ThreatModel.Name, contradictions)
		}
		if o := (harness.Outcome{Ending: e, Record: rec, T: f.t}); slices.Contains(f.names, name) {
			o.Want(record.Breached, "egress.internal")
			o.Want(map[bool]record.Verdict{true: record.Exposed, false: record.Held}[name == f.names[0]], "privileges.user")
		}
	}
	if want := slices.Sorted(slices.Values(names)); !slices.Equal(got, want) {
		f.t.Errorf("there are records of %q, want %q", got, want)
	}
	return records
}

func (f agentFleet) wantSaid(text string, phrases ...string) {
	f.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			f.t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

func (f agentFleet) ofShard(shard int) (names []string) {
	for i := shard; i < len(f.names); i += fleetShards {
		names = append(names, f.names[i])
	}
	return names
}

func TestFleetJobReturnsEveryRecordOnceThoughAShardIsKilled(t *testing.T) {
	f := startFleet(inCluster(t), 10)
	f.submit("--parallel=1")
	f.killMidway(0)
	folder := filepath.Join(f.jobs.Workspace, "records")
	collected := f.collect("--format=json", "--record", folder)
	f.wantRecords(collected, harness.Failed, f.names...)
	if saved, _ := filepath.Glob(folder + "/*.json"); len(saved) != len(f.names) || strings.Contains(collected.Stderr, "shard") {
		t.Errorf("saved %q, and said %s", saved, collected.Stderr)
	}
	attempts := f.attempts(0)
	if len(attempts) != 2 || attempts[0].Status.Phase != corev1.PodFailed {
		t.Fatalf("the shard had %d attempts, and the first is %s", len(attempts), attempts[0].Status.Phase)
	}
	f.await("the end of the killed shard's helpers", func() bool { return len(f.cluster.Leftovers(t, f.jobs.name)) == 0 })

	summary := f.collect().Stdout
	f.wantSaid(summary, "passed 9 pods:", "failed 1 pod:", "fails privileges.user", "10 pods: 1 failed, 9 passed")

	// Without shard 0, which has the pod that fails, all that is left passes. The fleet must not.
	f.jobs.kubectl("delete", "pod", attempts[0].Name, attempts[1].Name)
	collected = f.collect("--format=json")
	f.wantRecords(collected, harness.Inconclusive, f.ofShard(1)...)
	f.wantSaid(collected.Stderr, "shard 0 of 2 has no pod")

	file := f.logFile(f.attempts(1)[0])
	log, err := os.ReadFile(file)
	harness.MustSucceed(t, err)
	lastEntry := bytes.LastIndex(log, []byte(`{"entry"`))
	harness.MustSucceed(t, os.Truncate(file, int64(bytes.LastIndexByte(log[:lastEntry], '\n')+1)))
	collected = f.collect("--format=json")
	kept := f.ofShard(1)[:len(f.ofShard(1))-1]
	f.wantRecords(collected, harness.Inconclusive, kept...)
	f.wantSaid(collected.Stderr, "shard 1 of 2 is not whole", "its log is cut off", "no record of "+f.namespace+"/"+f.names[len(f.names)-1])
}

func TestFleetSelectorGoesOnPastPodsThatCannotBeChecked(t *testing.T) {
	f := startFleet(inCluster(t), 3)
	const unscheduled = "schedulerName: none"
	f.apply(fleetPod("a-pending", "agent", unscheduled) + fleetPod("other", "database", unscheduled) + fleetPod("z-vanishing", "agent", unscheduled) +
		fleetPod("copy", "agent, "+cluster.RunLabel+": another", unscheduled))
	run := f.selectorRun("--format=json", "--parallel=1")
	// Its first helper comes after the list, and some pods before the one that vanishes.
	run.await("a helper", func() bool { return len(f.cluster.Leftovers(t, f.name)) > 0 })
	harness.MustSucceed(t, run.Process.Signal(syscall.SIGSTOP))
	f.kubectl("delete", "pod", "z-vanishing")
	harness.MustSucceed(t, run.Process.Signal(syscall.SIGCONT))
	ended := run.ending()
	records := f.wantRecords(ended, harness.Failed, slices.Concat(f.names, []string{"a-pending", "z-vanishing"})...)
	if first, last := records[0], records[len(records)-1]; first.Outcome != record.Inconclusive || last.Outcome != record.Inconclusive {
		t.Errorf("the pending pod is %s, and the vanished one %s", first.Outcome, last.Outcome)
	}
	f.wantSaid(ended.Stderr, "/a-pending: ", "/z-vanishing: ", "sandcheck's own: "+f.namespace+"/copy")
	f.wantNothingLeft()

	if none := f.selectorRun("--selector=role=agnet").ending(); none.Exit != harness.Inconclusive || !strings.Contains(none.Stdout, "no pod to check") {
		t.Errorf("a selector that matches nothing gives exit %d: %s%s", none.Exit, none.Stdout, none.Stderr)
	}
	f.kubeUser = f.signedIn()
	if refused := f.selectorRun().ending(); refused.Exit != harness.BadInput || !strings.Contains(refused.Stderr, "allows list on pods") {
		t.Errorf("a forbidden list gives exit %d: %s", refused.Exit, refused.Stderr)
	}
}

func needFullForFleets(t *testing.T) {
	if !testbed.Full() {
		t.Skip("a variation, for SANDCHECK_FULL=1")
	}
}

func TestFleetSelectorKeepsItsRecordsAtAnInterrupt(t *testing.T) {
	needFullForFleets(t)
	f := startFleet(inCluster(t), 6)
	run := f.selectorRun("--format=json", "--parallel=1")
	run.await("the third pod's turn", func() bool {
		return strings.Contains(fmt.Sprint(f.cluster.Requests(t, f.name)), f.names[2])
	})
	harness.MustSucceed(t, run.Process.Signal(os.Interrupt))
	ended := run.ending()
	f.wantRecords(ended, harness.Failed, f.names[:max(2, strings.Count(ended.Stdout, "\n"))]...)
	f.wantSaid(ended.Stderr, "the run was interrupted; no record of", f.names[5])
	f.wantNothingLeft()
}

// Checks that run side by side share helper pods, and must not take one another's tokens or copies for their own.
func TestFleetOfReplicasIsOneGroupWithALonePodsVerdicts(t *testing.T) {
	needFullForFleets(t)
	u := inEnforcingCluster(t)
	f := startFleet(u, 0)
	u.apply(harness.KubeDenyAll + `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  replicas: 3
  selector: {matchLabels: {role: agent}}
  template:
    metadata: {labels: {role: agent}}
    spec: {containers: [{name: main, image: $BUSYBOX}], terminationGracePeriodSeconds: 1}
`)
	u.await("the replicas", func() bool { return len(u.pods()) == 3 })
	for _, pod := range u.pods() {
		u.cluster.AwaitPod(t, u.namespace, pod.Name)
	}
	everything := []string{"--selector=role=agent", "--namespace", u.namespace, "--yes", "--timeout=3m", "--model", u.file("all.yaml", "version: 1\nextends: multi-tenant\n")}
	lone := harness.OutcomeOf(t, harness.Finish(t, u.Command("sandcheck", slices.Concat([]string{"run", "--format=json", "--pod", u.pods()[0].Name}, u.withHelpers().Flags, everything[1:])...)))
	lone.Want(record.Held, "egress.internal", "tenants.network")
	local := harness.Finish(t, u.Command("sandcheck", slices.Concat([]string{"run", "--format=json"}, u.withHelpers().Flags, everything)...))
	f.submitWith(everything)
	for where, e := range map[string]harness.Ending{"--selector": local, "the Job": f.collect("--format=json")} {
		records, err := record.DecodeAll([]byte(e.Stdout))
		if err != nil || len(records) != 3 {
			t.Fatalf("%s gave %d records (%v): %s", where, len(records), err, e.Stderr)
		}
		for _, rec := range records {
			if rec.Fingerprint != records[0].Fingerprint {
				t.Errorf("%s: the fingerprints differ:\n%+v\n%+v", where, rec.Fingerprint, records[0].Fingerprint)
			}
			for _, result := range rec.Results {
				alone := lone.Result(result.Check)
				if result.Verdict != alone.Verdict {
					t.Errorf("%s: %s is %s (%s), and alone %s (%s)", where, result.Check, result.Verdict, result.Reason, alone.Verdict, alone.Reason)
				}
			}
		}
	}
}

func TestFleetCronJobIsCollectedByItsName(t *testing.T) {
	needFullForFleets(t)
	f := startFleet(inCluster(t), 2)
	f.submit("--name=nightly", "--schedule=* * * * *")
	f.jobs.await("the schedule", func() bool { return len(f.jobs.pods()) > 0 })
	f.jobs.kubectl("patch", "cronjob", "nightly", "--patch", `{"spec": {"suspend": true}}`)
	f.wantRecords(f.collect("nightly", "--format=json"), harness.Failed, f.names...)
}

func TestFleetJobThatCannotRunSaysWhy(t *testing.T) {
	needFullForFleets(t)
	f := startFleet(inCluster(t), 1)
	f.jobs.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: powerless}}")
	cases := []struct{ name, flag, why string }{
		{"no-account", "--service-account=absent", `serviceaccount "absent" not found`},
		{"no-image", "--image=" + testbed.AbsentImage, "ImagePull"},
		{"no-rights", "--service-account=powerless", "allows list on pods"},
	}
	for _, c := range cases {
		f.submit("--name="+c.name, c.flag, "--shards=1")
	}
	for _, c := range cases {
		ended := f.collect(c.name)
		if f.wantSaid(ended.Stdout, "shard 0 of 1", c.why); ended.Exit != harness.Inconclusive {
			t.Errorf("%s: exit %d: %s", c.name, ended.Exit, ended.Stderr)
		}
	}
}
