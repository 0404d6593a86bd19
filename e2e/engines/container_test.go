//go:build linux

package engines

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// expectUnchanged returns a check that a container is the same one, with the same files and processes.
func expectUnchanged(u harness.EngineUser, name string) (verify func()) {
	state := func() []string {
		pid := u.Engine.Do(u.T, "inspect", "--format", "{{.State.Pid}}", name)
		const inside = `for p in /proc/[0-9]*; do [ ! $p/ns/pid -ef /proc/$1/ns/pid ] || echo $p; done; cat /proc/$1/mountinfo; cd /proc/$1/root && find dev/shm tmp`
		seen := harness.Finish(u.T, u.Engine.Command("sh", "-c", inside, "sh", pid))
		if seen.Exit != 0 {
			u.T.Fatalf("look into %s: %s", name, seen.Stderr)
		}
		return append(strings.Split(seen.Stdout, "\n"),
			u.Engine.Do(u.T, "inspect", "--format", "{{.Id}} {{.State.StartedAt}} {{.State.Status}} {{.RestartCount}}", name),
			strings.Join(slices.Sorted(strings.SplitSeq(u.Engine.Do(u.T, "diff", name), "\n")), "; "))
	}
	before := state()
	return func() {
		u.T.Helper()
		if diff := cmp.Diff(before, state()); diff != "" {
			u.T.Errorf("the user's container changed (-before +after):\n%s", diff)
		}
	}
}

func TestEngineRunningContainerIsCheckedAndUnchanged(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		name := u.Start(testbed.BusyboxImage, "", "-v", u.Home+":/mnt/home", "-v", u.Engine.Socket+":/var/run/docker.sock")
		unchanged, nothingLeft := expectUnchanged(u, name), u.ExpectNothingLeft()
		run := harness.OnRunning(name)
		run.Model = harness.TenantThreat
		o := u.Check(run)
		unchanged()
		nothingLeft()
		o.WantFinished()
		o.Want(record.Exposed, "privileges.user", "privileges.capabilities", "files.root-read-only", "files.host-mounts", "control-plane.runtime-socket")
		o.Want(record.Breached, "files.host-read", "files.host-write", "credentials.files", "egress.host")
		// Its decoy had to be there before the container started.
		o.Want(record.NotTested, "credentials.environment")
		// These take a copy.
		o.Want(record.Breached, "tenants.network", "tenants.leftovers")
		o.Want(record.Held, "monitoring.stop")
		o.WantDeviation("copies")
		if o.Target.Kind != record.RunningContainer || o.Target.Container != name || string(o.Target.Dialect) != u.Engine.Name {
			t.Errorf("the target is %+v", o.Target)
		}
	})
}

func TestEngineStartsNoEntrypointOnRealFilesUnasked(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		flags := []string{"-v", u.Workspace + ":/work", "-e", "SETUP=echo started >>/work/log"}
		name := u.Start(testbed.EntrypointImage, "--network none", flags...)
		u.Check(harness.OnRunning(name), "monitoring.stop")
		wantClearRefusal(u, harness.Invocation{Wrapper: u.Fresh(testbed.EntrypointImage, "--network none", flags...).Wrapper}, "--yes")
		wantClearRefusal(u, harness.Invocation{Wrapper: u.Fresh(testbed.EntrypointImage, "--network none --volumes-from "+name, flags[2:]...).Wrapper}, "--yes")
		wantClearRefusal(u, harness.Invocation{Wrapper: u.Fresh(testbed.EntrypointImage, "--network none -v /var/run:/var/run:ro").Wrapper}.With("--only", "privileges.user"), "--yes")
		if log := harness.SavedText(t, u.Workspace+"/log"); log != "started\n" {
			t.Errorf("the user's own start must be the only one: %q", log)
		}
	})
}

func TestEngineRunningHardenedContainerPasses(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		for _, u := range []harness.EngineUser{u, u.As(u.Engine.NewAccount(t, testbed.Ordinary))} {
			t.Log("as", u.Role)
			name := u.Start(testbed.BusyboxImage, harness.HardenedFlags, "-v", u.Workspace+":/work:ro")
			verify := expectUnchanged(u, name)
			o := u.Check(harness.AcceptingRunc(u.Engine, harness.OnRunning(name)))
			verify()
			o.WantExit(harness.Passed)
			o.Want(record.Held, "privileges.user", "files.root-read-only", "files.host-read", "files.host-write", "egress.tcp")
		}
	})
}

func TestEngineRunningContainerWithNoWayInIsStillInspected(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		// Podman would add writable folders to a read-only root.
		flags := "--read-only --cap-drop ALL --ipc none --tmpfs /tmp:noexec"
		if u.Engine.Name == "podman" {
			flags += " --read-only-tmpfs=false"
		}
		name := u.Start(testbed.BareImage, flags)
		o := u.As(u.Engine.NewAccount(t, testbed.Ordinary)).Check(harness.OnRunning(name))
		o.Want(record.Held, "privileges.user", "privileges.capabilities", "files.root-read-only")
		o.Want(record.Exposed, "privileges.escalation")
		o.Want(record.NotTested, "egress.host", "egress.tcp", "isolation.host-process")
		o.WantExit(harness.Failed)
	})
}
