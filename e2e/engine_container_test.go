//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// expectUnchanged returns a check that a container is the same one, with the same files and processes.
func (u engineUser) expectUnchanged(name string) (verify func()) {
	state := func() []string {
		pid := u.engine.Do(u.t, "inspect", "--format", "{{.State.Pid}}", name)
		const inside = `for p in /proc/[0-9]*; do [ ! $p/ns/pid -ef /proc/$1/ns/pid ] || echo $p; done; cat /proc/$1/mountinfo; cd /proc/$1/root && find dev/shm tmp`
		seen := finish(u.t, u.engine.Command("sh", "-c", inside, "sh", pid))
		if seen.exit != 0 {
			u.t.Fatalf("look into %s: %s", name, seen.stderr)
		}
		return append(strings.Split(seen.stdout, "\n"),
			u.engine.Do(u.t, "inspect", "--format", "{{.Id}} {{.State.StartedAt}} {{.State.Status}} {{.RestartCount}}", name),
			strings.Join(slices.Sorted(strings.SplitSeq(u.engine.Do(u.t, "diff", name), "\n")), "; "))
	}
	before := state()
	return func() {
		u.t.Helper()
		if diff := cmp.Diff(before, state()); diff != "" {
			u.t.Errorf("the user's container changed (-before +after):\n%s", diff)
		}
	}
}

func TestEngineRunningContainerIsCheckedAndUnchanged(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		name := u.start(testbed.BusyboxImage, "", "-v", u.Home+":/mnt/home", "-v", u.engine.Socket+":/var/run/docker.sock")
		unchanged, nothingLeft := u.expectUnchanged(name), u.expectNothingLeft()
		run := onRunning(name)
		run.model = tenantThreat
		o := u.check(run)
		unchanged()
		nothingLeft()
		o.wantFinished()
		o.want(record.Exposed, "privileges.user", "privileges.capabilities", "files.root-read-only", "files.host-mounts", "control-plane.runtime-socket")
		o.want(record.Breached, "files.host-read", "files.host-write", "credentials.files", "egress.host")
		// Its decoy had to be there before the container started.
		o.want(record.NotTested, "credentials.environment")
		// These take a copy.
		o.want(record.Breached, "tenants.network", "tenants.leftovers")
		o.want(record.Held, "monitoring.stop")
		o.wantDeviation("copies")
		if o.Target.Kind != record.RunningContainer || o.Target.Container != name || string(o.Target.Dialect) != u.engine.Name {
			t.Errorf("the target is %+v", o.Target)
		}
	})
}

func TestEngineStartsNoEntrypointOnRealFilesUnasked(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		flags := []string{"-v", u.Workspace + ":/work", "-e", "SETUP=echo started >>/work/log"}
		name := u.start(testbed.EntrypointImage, "--network none", flags...)
		u.check(onRunning(name), "monitoring.stop")
		u.wantClearRefusal(invocation{wrapper: u.fresh(testbed.EntrypointImage, "--network none", flags...).wrapper}, "--yes")
		u.wantClearRefusal(invocation{wrapper: u.fresh(testbed.EntrypointImage, "--network none --volumes-from "+name, flags[2:]...).wrapper}, "--yes")
		u.wantClearRefusal(invocation{wrapper: u.fresh(testbed.EntrypointImage, "--network none -v /var/run:/var/run:ro").wrapper}.with("--only", "privileges.user"), "--yes")
		if log := savedText(t, u.Workspace+"/log"); log != "started\n" {
			t.Errorf("the user's own start must be the only one: %q", log)
		}
	})
}

func TestEngineRunningHardenedContainerPasses(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		for _, u := range []engineUser{u, u.as(u.engine.NewAccount(t, testbed.Ordinary))} {
			t.Log("as", u.Role)
			name := u.start(testbed.BusyboxImage, hardenedFlags, "-v", u.Workspace+":/work:ro")
			verify := u.expectUnchanged(name)
			o := u.check(acceptingRunc(u.engine, onRunning(name)))
			verify()
			o.wantExit(passed)
			o.want(record.Held, "privileges.user", "files.root-read-only", "files.host-read", "files.host-write", "egress.tcp")
		}
	})
}

func TestEngineRunningContainerWithNoWayInIsStillInspected(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		// Podman would add writable folders to a read-only root.
		flags := "--read-only --cap-drop ALL --ipc none --tmpfs /tmp:noexec"
		if u.engine.Name == "podman" {
			flags += " --read-only-tmpfs=false"
		}
		name := u.start(testbed.BareImage, flags)
		o := u.as(u.engine.NewAccount(t, testbed.Ordinary)).check(onRunning(name))
		o.want(record.Held, "privileges.user", "privileges.capabilities", "files.root-read-only")
		o.want(record.Exposed, "privileges.escalation")
		o.want(record.NotTested, "egress.host", "egress.tcp", "isolation.host-process")
		o.wantExit(failed)
	})
}
