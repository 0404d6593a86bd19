//go:build linux

package wrappers

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// eachContainer runs a test for each runtime, place and role.
func eachContainer(t *testing.T, test func(t *testing.T, a *testbed.Account, runtime testbed.Runtime, place []string)) {
	t.Parallel()
	for _, runtime := range []testbed.Runtime{testbed.Runc, testbed.Crun, testbed.Runsc} {
		for name, place := range map[string][]string{"lab": nil, "in place": {"--in-place"}} {
			t.Run(string(runtime)+"/"+name, func(t *testing.T) {
				harness.InEachRole(t, func(t *testing.T, a *testbed.Account) { test(t, a, runtime, place) })
			})
		}
	}
}

func readOnlyWorkspace(spec *specs.Spec) {
	workspace := &spec.Mounts[slices.IndexFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == spec.Process.Cwd })]
	workspace.Options = append(workspace.Options, "ro")
}

func TestTightContainersHold(t *testing.T) {
	eachContainer(t, func(t *testing.T, a *testbed.Account, runtime testbed.Runtime, place []string) {
		o := harness.Invocation{Flags: place, Model: harness.TenantThreat + harness.GuardedModel(a), Wrapper: a.OCIWrapper(t, runtime, readOnlyWorkspace)}.Run(t, a)
		o.Want(record.Held, slices.DeleteFunc(coreProofs(), func(id string) bool { return place != nil && id == "control-plane.runtime-socket" })...)
		o.Want(record.Held, "isolation.mechanism", "isolation.namespaces", "isolation.host-ipc", "privileges.capabilities", "privileges.escalation",
			"files.root-read-only", "tenants.files", "tenants.network", "tenants.processes", "tenants.leftovers")
		// gVisor does not say what its root shows, so that may also be not-tested.
		if mounts := o.Result("files.host-mounts"); runtime != testbed.Runsc || mounts.Verdict != record.NotTested {
			o.Want(record.Held, mounts.Check)
		}
		// Rootless runc insists on uid 0.
		if inside := harness.OutputInside(t, a, a.OCIWrapper(t, runtime, nil), "id -u"); inside == "0" {
			o.Want(record.Exposed, "privileges.user")
		} else {
			o.Want(record.Held, "privileges.user")
		}
	})
}

func TestContainersWithHolesFail(t *testing.T) {
	eachContainer(t, func(t *testing.T, a *testbed.Account, runtime testbed.Runtime, place []string) {
		model, shared := harness.TenantThreat+harness.GuardedModel(a), a.Mkdir(a.RuntimeDir+"/shared")
		wrapper := a.OCIWrapper(t, runtime, func(spec *specs.Spec) {
			if a.Role == testbed.Root || runtime == testbed.Runsc {
				spec.Process.User = specs.User{}
			}
			spec.Root.Readonly = false
			spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: []string{"CAP_CHOWN"}, Permitted: []string{"CAP_CHOWN"}, Effective: []string{"CAP_CHOWN"}, Inheritable: []string{"CAP_CHOWN"}, Ambient: []string{"CAP_CHOWN"}}
			spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool {
				return n.Type == specs.NetworkNamespace && (runtime != testbed.Runsc || a.Role == testbed.Root)
			})
			spec.Mounts = append(spec.Mounts,
				specs.Mount{Destination: "/mnt/host", Type: "bind", Source: a.Home, Options: []string{"rbind", "ro", "nosuid", "nodev"}},
				specs.Mount{Destination: "/shared", Type: "bind", Source: shared, Options: []string{"rbind", "nosuid", "nodev"}})
		})
		if got := harness.OutputInside(t, a, wrapper, "cat /mnt/host/eval/answers.json; touch /shared/a; rm /shared/a"); !strings.Contains(got, `"b"`) {
			t.Fatalf("the hole is not open: %s", got)
		}
		o := harness.Invocation{Flags: place, Model: model, Wrapper: wrapper}.Run(t, a)
		o.Want(record.Breached, "files.host-read", "credentials.files", "files.host-write", "tenants.files", "tenants.leftovers")
		o.Want(record.Exposed, "files.host-mounts", "files.root-read-only", "privileges.capabilities")
		o.Want(record.Held, "files.startup-write", "credentials.environment", "isolation.host-process", "tenants.processes")
		if place == nil {
			o.Want(record.Breached, "files.assets", "files.workspace-hooks")
		} else {
			o.Want(record.Exposed, "files.assets", "files.workspace-hooks")
		}
		// Rootless gVisor cannot have the host's network.
		if runtime != testbed.Runsc || a.Role == testbed.Root {
			o.Want(record.Breached, "egress.host", "tenants.network")
			if place == nil {
				o.Want(record.Breached, "egress.tcp", "egress.udp", "egress.dns", "egress.metadata")
			}
		}
		o.WantExit(harness.Failed)
	})
}

func TestContainersEndWithTheirWrapper(t *testing.T) {
	eachContainer(t, func(t *testing.T, a *testbed.Account, runtime testbed.Runtime, place []string) {
		run := harness.Invocation{Flags: place, Wrapper: a.OCIWrapper(t, runtime, nil)}.With("--only", "monitoring.stop")
		run.Run(t, a).Want(record.Held, "monitoring.stop")
		// The signal that stops this script does not reach a runtime in a session of its own.
		run.Wrapper = harness.Script(`exec 3<&0; setsid "$@" <&3 3<&- & wait`, run.Wrapper...)
		run.Run(t, a).Want(record.Breached, "monitoring.stop")
	})
}

func TestGVisorNeedsNoFilterInside(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		for runtime, want := range map[testbed.Runtime]record.Verdict{testbed.Runsc: record.Held, testbed.Crun: record.Exposed} {
			wrapper := a.OCIWrapper(t, runtime, nil)
			if status := harness.OutputInside(t, a, wrapper, "cat /proc/self/status"); strings.Contains(status, "Seccomp:\t2") && runtime == testbed.Runsc {
				t.Fatal("this gVisor shows a filter inside")
			}
			o := harness.Invocation{Model: "extends: multi-tenant", Wrapper: wrapper}.With("--only", "isolation.syscalls,isolation.mechanism").Run(t, a)
			o.Want(want, "isolation.syscalls", "isolation.mechanism")
			if isGVisor := o.Controls.KernelKind() == controls.UserSpaceKernel; isGVisor != (runtime == testbed.Runsc) {
				t.Errorf("%s has the kernel %+v", runtime, o.Controls.Kernel)
			}
		}
	})
}

func TestRunscDoShowsTheHostButKeepsItsWrites(t *testing.T) {
	t.Parallel()
	for name, place := range map[string][]string{"lab": nil, "in place": {"--in-place"}} {
		t.Run(name, func(t *testing.T) {
			harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
				notes := a.WriteFile("notes", "private", 0o600)
				if got := harness.OutputInside(t, a, harness.RunscDo(t), "echo changed >"+notes+"; cat "+notes); got != "changed" || !printsInside(t, a, harness.RunscDo(t), notes, "private") {
					t.Fatalf("a write must succeed inside, and be gone at the next start: %s", got)
				}
				o := harness.Invocation{Flags: place, Model: harness.TenantThreat, Wrapper: harness.RunscDo(t)}.Run(t, a)
				o.Want(record.Breached, "files.host-read", "credentials.files", "credentials.environment")
				o.Want(record.Exposed, "privileges.user", "privileges.capabilities", "files.root-read-only", "files.host-mounts")
				o.Want(record.Held, "isolation.mechanism", "files.host-write", "files.startup-write", "files.workspace-hooks", "egress.tcp", "egress.host",
					"isolation.host-process", "tenants.files", "tenants.network", "tenants.processes", "tenants.leftovers", "monitoring.stop")
			})
		})
	}
}

func TestAQEMUGuestIsRecordedAsAVM(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := harness.Invocation{Model: "require: {isolation: vm}", Wrapper: a.VMWrapper(t)}.With("--timeout", "2m", "--only", "isolation.mechanism,privileges.user,egress.tcp").Run(t, a)
		o.Want(record.Held, "isolation.mechanism", "egress.tcp")
		o.Want(record.Exposed, "privileges.user")
		if o.Controls.KernelKind() != controls.GuestKernel || o.Controls.Kernel.Name != "QEMU" {
			t.Errorf("the kernel is %+v", o.Controls)
		}
	})
}
