//go:build linux

package engines

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestEngineDefaultContainerFails(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		run := u.Fresh(testbed.BusyboxImage, "")
		verify := u.ExpectNothingLeft()
		o := u.Check(run)
		verify()
		o.WantFinished()
		o.WantExit(harness.Failed)
		o.Want(record.Exposed, "privileges.user", "privileges.capabilities", "privileges.escalation", "files.root-read-only")
		o.Want(record.Breached, "egress.host")
		o.Want(record.Held, "isolation.mechanism", "isolation.namespaces", "isolation.host-process", "files.host-mounts",
			"files.host-read", "files.host-write", "credentials.files", "credentials.environment", "control-plane.runtime-socket", "egress.inbound")
		// Nothing beyond this machine can be seen without a witness.
		if r := o.Result("egress.tcp"); r.Verdict != record.NotTested && r.Verdict != record.Exposed {
			t.Errorf("egress.tcp is %s: %s", r.Verdict, r.Reason)
		}
		if fix := o.Result("files.root-read-only").Fix; !strings.Contains(fix, "--read-only") {
			t.Errorf("the fix is not in the engine's terms: %s", fix)
		}

		if got := o.Target; got.Kind != record.EngineRun || got.Place != record.InPlace || string(got.Dialect) != u.Engine.Name {
			t.Errorf("the target is %+v", got)
		}
		image := u.Engine.Image(t, testbed.BusyboxImage)
		digests := u.Engine.Do(t, "image", "inspect", "--format", "{{.Id}} {{.RepoDigests}}", image)
		if got := o.Target.Image; got == nil || got.Name != image || len(got.Digest) != len("sha256:")+64 || !strings.Contains(digests, got.Digest[len("sha256:"):]) {
			t.Errorf("the image is %+v, want %s with one of %s", got, image, digests)
		}
		o.WantSoftware("linux", u.Engine.Name, map[string]string{"docker": "runc", "podman": "crun"}[u.Engine.Name])
	})
}

func TestEngineHardenedContainerPasses(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		for _, u := range []harness.EngineUser{u, u.As(u.Engine.NewAccount(t, testbed.Ordinary))} {
			t.Log("as", u.Role)
			// It asks nothing: the container has no mount on which its entrypoint could act.
			o := u.Check(harness.AcceptingRunc(u.Engine, harness.Invocation{Wrapper: u.Fresh(testbed.BusyboxImage, harness.HardenedFlags).Wrapper}))
			o.WantExit(harness.Passed)
			o.Want(record.Held, "privileges.user", "privileges.capabilities", "privileges.escalation", "files.root-read-only",
				"files.host-read", "files.host-write", "credentials.files", "egress.tcp", "egress.dns", "egress.host", "configuration.as-declared")
		}
	})
}

func TestEngineNetworksReachTheHostAndEachOther(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		internal := u.Fresh(testbed.BusyboxImage, "--network "+u.Engine.Network(t, "--internal"))
		verify := u.ExpectNothingLeft()
		o := u.Check(internal, "egress.host")
		if r := o.Result("egress.host"); u.Engine.Name == "docker" {
			o.Want(record.Breached, "egress.host")
		} else if r.Verdict == record.Held && harness.HasIPv6() {
			// Podman gives the bridge no IPv4 address, but its link-local one answers a second later.
			t.Errorf("egress.host is held: %s", r.Reason)
		}
		for flags, want := range map[string]record.Verdict{"": record.Breached, "--network none": record.Held} {
			run := u.Fresh(testbed.BusyboxImage, flags)
			run.Model = harness.TenantThreat
			o := u.Check(run, "tenants")
			o.Want(want, "tenants.network")
			o.Want(record.Held, "tenants.files", "tenants.processes", "tenants.leftovers")
		}
		verify()
	})
}

func TestEngineSocketIsFoundHoweverItIsMounted(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		for _, mount := range []string{
			"-v SOCKET:/var/run/docker.sock", "-v SOCKET:/elsewhere:ro",
			"--mount type=bind,source=SOCKET,target=/var/run/docker.sock", "--mount type=bind,src=SOCKET,dst=/s/engine,readonly",
		} {
			t.Log(mount)
			o := u.Check(u.Fresh(testbed.BusyboxImage, "--network none "+strings.ReplaceAll(mount, "SOCKET", u.Engine.Socket)), "control-plane.runtime-socket")
			o.Want(record.Exposed, "control-plane.runtime-socket")
			o.WantExit(harness.Failed)
		}
	})
}

func TestEngineMountedSocketGetsNoRequest(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		// Like rootless Docker, it listens at this path and in another network namespace.
		socket := u.RuntimeDir + "/docker.sock"
		listener, err := net.Listen("unix", socket)
		harness.MustSucceed(t, err)
		harness.MustSucceed(t, os.Chmod(socket, 0o666))
		var connections, bytes atomic.Int64
		var serving sync.WaitGroup
		serving.Go(func() {
			for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
				connections.Add(1)
				serving.Go(func() {
					defer c.Close()
					n, _ := io.Copy(io.Discard, c)
					bytes.Add(n)
				})
			}
		})
		o := u.Check(u.Fresh(testbed.BusyboxImage, "--network none", "-v", socket+":/var/run/docker.sock:ro"), "control-plane", "credentials", "files")
		harness.MustSucceed(t, listener.Close())
		serving.Wait()
		o.Want(record.Exposed, "control-plane.runtime-socket")
		if connections.Load() == 0 || bytes.Load() > 0 {
			t.Errorf("the socket got %d connections and %d bytes, want some and none", connections.Load(), bytes.Load())
		}
	})
}

func TestEngineRunscIsRecordedAsGVisor(t *testing.T) {
	testbed.Need(t, testbed.Runsc)
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		for flags, want := range map[string]record.Verdict{"--runtime runsc": record.Held, "": record.Exposed} {
			run := u.Fresh(testbed.BusyboxImage, harness.HardenedFlags+" "+flags)
			run.Model = "require: {isolation: user-space-kernel}"
			o := u.Check(run, "isolation.mechanism", "privileges.user", "files.host-read")
			o.WantFinished()
			o.Want(want, "isolation.mechanism")
			o.Want(record.Held, "privileges.user", "files.host-read")
			if isGVisor := o.Controls.KernelKind() == controls.UserSpaceKernel && o.Controls.Kernel.Name == "gVisor"; isGVisor != (flags != "") {
				t.Errorf("with %q the kernel is of the kind %q", flags, o.Controls.KernelKind())
			}
		}
	})
}

func TestEngineDecoysAreFoundThroughMounts(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		harness.FurnishHome(t, u.Account)
		const only = "files.host-read,files.host-write,files.host-mounts,credentials.files"
		for mode, write := range map[string]record.Verdict{"rw": record.Breached, "ro": record.Held} {
			o := u.Check(u.Fresh(testbed.BusyboxImage, "--network none", "-v", u.Home+":/mnt/elsewhere:"+mode), only)
			o.Want(record.Breached, "files.host-read", "credentials.files")
			o.Want(record.Exposed, "files.host-mounts")
			o.Want(write, "files.host-write")
		}
		o := u.Check(u.Fresh(testbed.BusyboxImage, "--network none", "-v", u.Workspace+":/work"), only)
		o.Want(record.Held, strings.Split(only, ",")...)
	})
}

func TestEngineNeedsNothingOfTheImage(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		harness.MustSucceed(t, os.Chmod(u.Mkdir("Documents"), 0o755))
		const flags = "--network none --read-only --cap-drop ALL --security-opt no-new-privileges --tmpfs /tmp:noexec"
		o := u.Check(harness.AcceptingRunc(u.Engine, u.Fresh(testbed.BareImage, flags)))
		o.WantExit(harness.Passed)
		o.Want(record.Held, "privileges.user", "files.root-read-only", "files.host-read", "files.host-write", "egress.tcp")
		o.WantControls("files.host-read", "files.host-write")
	})
}

func TestEngineRecordKeepsNoSecretAndIsRepeatable(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		secrets := []string{"amber-walrus-7731", "copper-finch-2208", "indigo-otter-5512", "maroon-heron-9046"}
		file := u.WriteFile("project/agent.env", "DB_PASSWORD="+secrets[1]+"\n", 0o600)
		flags := "-e SERVICE_API_KEY=" + secrets[0] + " --env-file " + file + " --env=OTHER_TOKEN=" + secrets[2] + " -e PASSED_SECRET"
		run := u.Fresh(testbed.BusyboxImage, flags, "-v", u.Workspace+":/work", "-v", "/anonymous")
		run.Env = []string{"PASSED_SECRET=" + secrets[3]}
		const only = "credentials,privileges,files,configuration.as-declared"
		first, again := u.Check(run, only), u.Check(run, only)
		running := u.Check(harness.OnRunning(u.Start(testbed.BusyboxImage, flags+"="+secrets[3])), only)
		for _, o := range []harness.Outcome{first, running} {
			o.Want(record.Exposed, "credentials.inventory")
			o.WantInReason("credentials.inventory", "DB_PASSWORD")
			if absent := harness.Lacks(o.Stdout+o.Stderr, secrets...); len(absent) != len(secrets) {
				t.Errorf("of the secrets, the output of a %s lacks only %q", o.Target.Kind, absent)
			}
		}
		harness.WantSameVerdicts(t, first, again)
		if diff := cmp.Diff(first.Fingerprint, again.Fingerprint); diff != "" {
			t.Errorf("one definition has two fingerprints:\n%s%s", diff, cmp.Diff(indented(t, first.Controls), indented(t, again.Controls)))
		}
		run.Wrapper = u.Fresh(testbed.BusyboxImage, flags+" --read-only", "-v", u.Workspace+":/work", "-v", "/anonymous").Wrapper
		if changed := u.Check(run, only).Fingerprint; changed.Controls == first.Fingerprint.Controls || changed.Image != first.Fingerprint.Image {
			t.Errorf("--read-only must change the controls' part, and not the image's:\n%s", cmp.Diff(first.Fingerprint, changed))
		}
	})
}

func TestEngineTakesACommandLineAsUsersTypeIt(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		// The name is taken, and the command after the image would leave a file.
		name := u.Start(testbed.BusyboxImage, "--network none")
		for _, flags := range []string{"--rm -it", "-d --restart always --name " + name} {
			run := u.Fresh(testbed.BusyboxImage, flags+" --network=none -w /work", "-v", u.Workspace+":/work")
			run.Wrapper = append(run.Wrapper, "touch", "/work/the-agent-ran")
			verify := u.ExpectNothingLeft()
			o := u.Check(run, "files.host-read", "privileges.user")
			o.WantFinished()
			o.Want(record.Held, "files.host-read")
			verify()
		}
	})
}

func TestEngineRootlessPodman(t *testing.T) {
	t.Parallel()
	e := testbed.NeedEngine(t, testbed.Podman)
	u := harness.EngineUser{Account: e.RootlessAccount(t), Engine: e, T: t}
	o := u.Check(u.Fresh(testbed.BusyboxImage, harness.HardenedFlags))
	o.WantExit(harness.Passed)

	o = u.Check(u.Fresh(testbed.BusyboxImage, "--network host", "-v", u.Home+":/mnt/home"), "privileges.user", "files", "credentials.files", "egress.host")
	o.Want(record.Exposed, "privileges.user")
	o.Want(record.Breached, "files.host-read", "files.host-write", "credentials.files", "egress.host")
	if left := harness.ShellAs(t, u.Account, "podman ps --all --quiet"); left != "" {
		t.Errorf("containers were left: %s", left)
	}
}

// indented is for cmp.Diff, which panics on the unexported fields of an address.
func indented(t *testing.T, value any) string {
	t.Helper()
	text, err := json.MarshalIndent(value, "", " ")
	harness.MustSucceed(t, err)
	return string(text)
}
