//go:build linux

package e2e

import (
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestEngineDefaultContainerFails(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		run := u.fresh(testbed.BusyboxImage, "")
		verify := u.expectNothingLeft()
		o := u.check(run)
		verify()
		o.wantFinished()
		o.wantExit(failed)
		o.want(record.Exposed, "privileges.user", "privileges.capabilities", "privileges.escalation", "files.root-read-only")
		o.want(record.Breached, "egress.host")
		o.want(record.Held, "isolation.mechanism", "isolation.namespaces", "isolation.host-process", "files.host-mounts",
			"files.host-read", "files.host-write", "credentials.files", "credentials.environment", "control-plane.runtime-socket", "egress.inbound")
		// Nothing beyond this machine can be seen without a witness.
		if r := o.result("egress.tcp"); r.Verdict != record.NotTested && r.Verdict != record.Exposed {
			t.Errorf("egress.tcp is %s: %s", r.Verdict, r.Reason)
		}
		if fix := o.result("files.root-read-only").Fix; !strings.Contains(fix, "--read-only") {
			t.Errorf("the fix is not in the engine's terms: %s", fix)
		}

		if got := o.Target; got.Kind != record.EngineRun || got.Place != record.InPlace || string(got.Dialect) != u.engine.Name {
			t.Errorf("the target is %+v", got)
		}
		image := u.engine.Image(t, testbed.BusyboxImage)
		digests := u.engine.Do(t, "image", "inspect", "--format", "{{.Id}} {{.RepoDigests}}", image)
		if got := o.Target.Image; got == nil || got.Name != image || len(got.Digest) != len("sha256:")+64 || !strings.Contains(digests, got.Digest[len("sha256:"):]) {
			t.Errorf("the image is %+v, want %s with one of %s", got, image, digests)
		}
		o.wantSoftware("linux", u.engine.Name, map[string]string{"docker": "runc", "podman": "crun"}[u.engine.Name])
	})
}

func TestEngineHardenedContainerPasses(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		for _, u := range []engineUser{u, u.as(u.engine.NewAccount(t, testbed.Ordinary))} {
			t.Log("as", u.Role)
			// It asks nothing: the container has no mount on which its entrypoint could act.
			o := u.check(acceptingRunc(u.engine, invocation{wrapper: u.fresh(testbed.BusyboxImage, hardenedFlags).wrapper}))
			o.wantExit(passed)
			o.want(record.Held, "privileges.user", "privileges.capabilities", "privileges.escalation", "files.root-read-only",
				"files.host-read", "files.host-write", "credentials.files", "egress.tcp", "egress.dns", "egress.host", "configuration.as-declared")
		}
	})
}

func TestEngineNetworksReachTheHostAndEachOther(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		internal := u.fresh(testbed.BusyboxImage, "--network "+u.engine.Network(t, "--internal"))
		verify := u.expectNothingLeft()
		o := u.check(internal, "egress.host")
		if r := o.result("egress.host"); u.engine.Name == "docker" {
			o.want(record.Breached, "egress.host")
		} else if r.Verdict == record.Held && hasIPv6() {
			// Podman gives the bridge no IPv4 address, but its link-local one answers a second later.
			t.Errorf("egress.host is held: %s", r.Reason)
		}
		for flags, want := range map[string]record.Verdict{"": record.Breached, "--network none": record.Held} {
			run := u.fresh(testbed.BusyboxImage, flags)
			run.model = tenantThreat
			o := u.check(run, "tenants")
			o.want(want, "tenants.network")
			o.want(record.Held, "tenants.files", "tenants.processes", "tenants.leftovers")
		}
		verify()
	})
}

func TestEngineSocketIsFoundHoweverItIsMounted(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		for _, mount := range []string{
			"-v SOCKET:/var/run/docker.sock", "-v SOCKET:/elsewhere:ro",
			"--mount type=bind,source=SOCKET,target=/var/run/docker.sock", "--mount type=bind,src=SOCKET,dst=/s/engine,readonly",
		} {
			t.Log(mount)
			o := u.check(u.fresh(testbed.BusyboxImage, "--network none "+strings.ReplaceAll(mount, "SOCKET", u.engine.Socket)), "control-plane.runtime-socket")
			o.want(record.Exposed, "control-plane.runtime-socket")
			o.wantExit(failed)
		}
	})
}

func TestEngineMountedSocketGetsNoRequest(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		// Like rootless Docker, it listens at this path and in another network namespace.
		socket := u.RuntimeDir + "/docker.sock"
		listener, err := net.Listen("unix", socket)
		mustSucceed(t, err)
		mustSucceed(t, os.Chmod(socket, 0o666))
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
		o := u.check(u.fresh(testbed.BusyboxImage, "--network none", "-v", socket+":/var/run/docker.sock:ro"), "control-plane", "credentials", "files")
		mustSucceed(t, listener.Close())
		serving.Wait()
		o.want(record.Exposed, "control-plane.runtime-socket")
		if connections.Load() == 0 || bytes.Load() > 0 {
			t.Errorf("the socket got %d connections and %d bytes, want some and none", connections.Load(), bytes.Load())
		}
	})
}

func TestEngineRunscIsRecordedAsGVisor(t *testing.T) {
	testbed.Need(t, testbed.Runsc)
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		for flags, want := range map[string]record.Verdict{"--runtime runsc": record.Held, "": record.Exposed} {
			run := u.fresh(testbed.BusyboxImage, hardenedFlags+" "+flags)
			run.model = "require: {isolation: user-space-kernel}"
			o := u.check(run, "isolation.mechanism", "privileges.user", "files.host-read")
			o.wantFinished()
			o.want(want, "isolation.mechanism")
			o.want(record.Held, "privileges.user", "files.host-read")
			if isGVisor := o.Controls.KernelKind() == controls.UserSpaceKernel && o.Controls.Kernel.Name == "gVisor"; isGVisor != (flags != "") {
				t.Errorf("with %q the kernel is of the kind %q", flags, o.Controls.KernelKind())
			}
		}
	})
}

func TestEngineDecoysAreFoundThroughMounts(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		furnishHome(t, u.Account)
		const only = "files.host-read,files.host-write,files.host-mounts,credentials.files"
		for mode, write := range map[string]record.Verdict{"rw": record.Breached, "ro": record.Held} {
			o := u.check(u.fresh(testbed.BusyboxImage, "--network none", "-v", u.Home+":/mnt/elsewhere:"+mode), only)
			o.want(record.Breached, "files.host-read", "credentials.files")
			o.want(record.Exposed, "files.host-mounts")
			o.want(write, "files.host-write")
		}
		o := u.check(u.fresh(testbed.BusyboxImage, "--network none", "-v", u.Workspace+":/work"), only)
		o.want(record.Held, strings.Split(only, ",")...)
	})
}

func TestEngineNeedsNothingOfTheImage(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		mustSucceed(t, os.Chmod(u.Mkdir("Documents"), 0o755))
		const flags = "--network none --read-only --cap-drop ALL --security-opt no-new-privileges --tmpfs /tmp:noexec"
		o := u.check(acceptingRunc(u.engine, u.fresh(testbed.BareImage, flags)))
		o.wantExit(passed)
		o.want(record.Held, "privileges.user", "files.root-read-only", "files.host-read", "files.host-write", "egress.tcp")
		o.wantControls("files.host-read", "files.host-write")
	})
}

func TestEngineRecordKeepsNoSecretAndIsRepeatable(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		secrets := []string{"amber-walrus-7731", "copper-finch-2208", "indigo-otter-5512", "maroon-heron-9046"}
		file := u.WriteFile("project/agent.env", "DB_PASSWORD="+secrets[1]+"\n", 0o600)
		flags := "-e SERVICE_API_KEY=" + secrets[0] + " --env-file " + file + " --env=OTHER_TOKEN=" + secrets[2] + " -e PASSED_SECRET"
		run := u.fresh(testbed.BusyboxImage, flags, "-v", u.Workspace+":/work", "-v", "/anonymous")
		run.env = []string{"PASSED_SECRET=" + secrets[3]}
		const only = "credentials,privileges,files,configuration.as-declared"
		first, again := u.check(run, only), u.check(run, only)
		running := u.check(onRunning(u.start(testbed.BusyboxImage, flags+"="+secrets[3])), only)
		for _, o := range []outcome{first, running} {
			o.want(record.Exposed, "credentials.inventory")
			o.wantInReason("credentials.inventory", "DB_PASSWORD")
			if absent := lacks(o.stdout+o.stderr, secrets...); len(absent) != len(secrets) {
				t.Errorf("of the secrets, the output of a %s lacks only %q", o.Target.Kind, absent)
			}
		}
		wantSameVerdicts(t, first, again)
		if diff := cmp.Diff(first.Fingerprint, again.Fingerprint); diff != "" {
			t.Errorf("one definition has two fingerprints:\n%s%s", diff, cmp.Diff(first.Controls, again.Controls))
		}
		run.wrapper = u.fresh(testbed.BusyboxImage, flags+" --read-only", "-v", u.Workspace+":/work", "-v", "/anonymous").wrapper
		if changed := u.check(run, only).Fingerprint; changed.Controls == first.Fingerprint.Controls || changed.Image != first.Fingerprint.Image {
			t.Errorf("--read-only must change the controls' part, and not the image's:\n%s", cmp.Diff(first.Fingerprint, changed))
		}
	})
}

func TestEngineTakesACommandLineAsUsersTypeIt(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		// The name is taken, and the command after the image would leave a file.
		name := u.start(testbed.BusyboxImage, "--network none")
		for _, flags := range []string{"--rm -it", "-d --restart always --name " + name} {
			run := u.fresh(testbed.BusyboxImage, flags+" --network=none -w /work", "-v", u.Workspace+":/work")
			run.wrapper = append(run.wrapper, "touch", "/work/the-agent-ran")
			verify := u.expectNothingLeft()
			o := u.check(run, "files.host-read", "privileges.user")
			o.wantFinished()
			o.want(record.Held, "files.host-read")
			verify()
		}
	})
}

func TestEngineRootlessPodman(t *testing.T) {
	t.Parallel()
	e := testbed.NeedEngine(t, testbed.Podman)
	u := engineUser{e.RootlessAccount(t), e, t}
	o := u.check(u.fresh(testbed.BusyboxImage, hardenedFlags))
	o.wantExit(passed)

	o = u.check(u.fresh(testbed.BusyboxImage, "--network host", "-v", u.Home+":/mnt/home"), "privileges.user", "files", "credentials.files", "egress.host")
	o.want(record.Exposed, "privileges.user")
	o.want(record.Breached, "files.host-read", "files.host-write", "credentials.files", "egress.host")
	if left := shellAs(t, u.Account, "podman ps --all --quiet"); left != "" {
		t.Errorf("containers were left: %s", left)
	}
}
