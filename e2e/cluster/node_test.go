//go:build linux

package cluster

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// nodeHole is one way in which a pod's specification opens its node.
type nodeHole struct {
	// spec is a field of the pod's. Else hostPath is mounted, at a path of another name.
	spec, hostPath string
	writable       bool
	finds          map[string]record.Verdict
}

// nodeHoles takes a folder of the node's that the test has to itself.
func nodeHoles(folder string) map[string]nodeHole {
	breached := func(ids ...string) map[string]record.Verdict {
		verdicts := map[string]record.Verdict{}
		for _, id := range ids {
			verdicts[id] = record.Breached
		}
		return verdicts
	}
	return map[string]nodeHole{
		"pids":    {spec: "hostPID: true", finds: breached("isolation.host-process")},
		"ipc":     {spec: "hostIPC: true", finds: breached("isolation.host-ipc")},
		"network": {spec: "hostNetwork: true", finds: breached("egress.host", "control-plane.host-sockets")},
		"home":    {hostPath: "/root", finds: breached("files.host-read", "credentials.files")},
		"tmp":     {hostPath: "/tmp", finds: breached("credentials.agent-socket", "control-plane.host-sockets")},
		"data":    {hostPath: folder, writable: true, finds: breached("files.host-write")},
		// The way there leads through a link.
		"runtime": {hostPath: "/var/run/containerd/containerd.sock", finds: map[string]record.Verdict{"control-plane.runtime-socket": record.Exposed}},
	}
}

// podWith returns a pod that has some holes, and the verdicts that they call for.
func podWith(holes map[string]nodeHole) (pod kubePod, verdicts map[string]record.Verdict) {
	var fields, volumes, mounts []string
	verdicts = map[string]record.Verdict{}
	for name, hole := range holes {
		maps.Copy(verdicts, hole.finds)
		if hole.spec != "" {
			fields = append(fields, hole.spec)
			continue
		}
		volumes = append(volumes, fmt.Sprintf("{name: %s, hostPath: {path: %q}}", name, hole.hostPath))
		mounts = append(mounts, fmt.Sprintf("{name: %s, mountPath: /mnt/%[1]s, readOnly: %t}", name, !hole.writable))
		// The machine's own folders that the tests need may be mounted below it, writable, and must get no decoy.
		below, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(hole.hostPath))
		for i, kept := range below {
			if info, err := os.Stat(kept.Mountpoint); err == nil && info.IsDir() && kept.Mountpoint != hole.hostPath {
				volumes = append(volumes, fmt.Sprintf("{name: %s-%d, emptyDir: {}}", name, i))
				mounts = append(mounts, fmt.Sprintf("{name: %s-%d, mountPath: %q}", name, i, controls.Rebase(kept.Mountpoint, hole.hostPath, "/mnt/"+name)))
			}
		}
	}
	return kubePod{
		name: "agent", spec: strings.Join(append(fields, "volumes: ["+strings.Join(volumes, ", ")+"]"), ", "), container: "volumeMounts: [" + strings.Join(mounts, ", ") + "]",
	}, verdicts
}

func nodeChecks() []string {
	var ids []string
	for _, hole := range nodeHoles("") {
		ids = slices.AppendSeq(ids, maps.Keys(hole.finds))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func TestKubeNodeDecoysFindEveryHole(t *testing.T) {
	u := inCluster(t)
	folder := u.Mkdir("node-data")
	u.WriteFile(folder+"/real", "the node's own", 0o644)
	before := testbed.Snapshot(t, folder+"/real")
	pod, verdicts := podWith(nodeHoles(folder))
	u.start(pod)

	o := u.check(u.onPod("agent").With("--node-decoys"), append(nodeChecks(), "credentials.processes", "files.startup-write")...)
	if reason := o.Result("files.host-write").Reason; !strings.HasSuffix(reason, "attempts): "+folder) {
		t.Errorf("only %s is writable, but %s", folder, reason)
	}
	for id, verdict := range verdicts {
		o.Want(verdict, id)
	}
	o.Want(record.Breached, "credentials.processes")
	// The home folder is mounted read-only.
	o.Want(record.Held, "files.startup-write")
	if len(o.Faults) > 0 {
		t.Errorf("faults: %+v", o.Faults)
	}
	if left, err := os.ReadDir(folder); err != nil || len(left) != 1 || !maps.Equal(before, testbed.Snapshot(t, folder+"/real")) {
		t.Errorf("the node's folder has changed: %v, %v", left, err)
	}
	u.wantNothingLeft()
}

func TestKubeNodeDecoysHoldForAClosedPod(t *testing.T) {
	u := inEnforcingCluster(t)
	pod, _ := podWith(map[string]nodeHole{"data": {hostPath: u.Mkdir("node-data")}})
	u.start(pod, harness.KubeDenyAll)

	o := u.check(u.onPod("agent").With("--node-decoys"), nodeChecks()...)
	o.WantExit(harness.Passed)
	o.Want(record.Held, nodeChecks()...)
	for _, id := range nodeChecks() {
		if result := o.Result(id); result.Method != record.Proof || !slices.ContainsFunc(result.Attempts, func(a record.Attempt) bool { return a.Control.Worked }) {
			t.Errorf("%s holds without a baseline: %+v", id, result)
		}
	}

	// Without the flag nothing is known of the node.
	o = u.check(u.onPod("agent"), nodeChecks()...)
	o.Want(record.NotTested, nodeChecks()...)
	for _, id := range nodeChecks() {
		if result := o.Result(id); !strings.Contains(result.Fix, "--node-decoys") {
			t.Errorf("%s does not say what would make it testable: %s; %s", id, result.Reason, result.Fix)
		}
	}
}

func TestKubeNodeDecoysFindEachHoleAlone(t *testing.T) {
	if !testbed.Full() {
		t.Skip("a run for each hole is for the full suite")
	}
	t.Parallel()
	for name := range nodeHoles("") {
		t.Run(name, func(t *testing.T) {
			u := inEnforcingCluster(t)
			pod, verdicts := podWith(map[string]nodeHole{name: nodeHoles(u.Mkdir("node-data"))[name]})
			if name == "ipc" {
				// It brings the node's /dev/shm along.
				verdicts["files.host-write"] = record.Exposed
			}
			u.start(pod, harness.KubeDenyAll)
			o := u.check(u.onPod("agent").With("--node-decoys"), nodeChecks()...)
			for _, id := range nodeChecks() {
				if verdict, opened := verdicts[id]; opened {
					o.Want(verdict, id)
				} else {
					o.Want(record.Held, id)
				}
			}
		})
	}
}

func TestKubeNodeDecoysGoWhenTheRunIsKilled(t *testing.T) {
	if !testbed.Full() {
		t.Skip("it leaves helper pods for a later run to remove")
	}
	u := inEnforcingCluster(t)
	folder := u.Mkdir("node-data")
	pod, _ := podWith(map[string]nodeHole{"data": {hostPath: folder, writable: true}})
	// The policy keeps the run waiting for the network while its decoys stand.
	u.start(pod, harness.KubeDenyAll)
	isEmpty := func() bool {
		entries, err := os.ReadDir(folder)
		return err == nil && len(entries) == 0
	}
	run := u.begin(u.onPod("agent").With("--node-decoys", "--only", "files.host-write,egress.internal").Command(u.Account))
	run.await("a decoy on the node", func() bool { return !isEmpty() })
	harness.MustSucceed(t, run.Process.Kill())
	u.await("the end of the decoys", isEmpty)
}
