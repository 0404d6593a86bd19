package testbed

import (
	"encoding/json"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// The root file systems that an OCIWrapper's edit can choose from, as Root.Path.
const (
	BusyboxRoot = "busybox" // the default: /bin holds busybox and its links
	EmptyRoot   = "empty"   // nothing but mount points
)

// containerID is the uid and gid of a container's process.
const containerID = 1000

// OCIWrapper returns a wrapper command line that runs its appended arguments in a fresh Runc, Crun
// or Runsc container. The wrapper becomes the runtime, uses no cgroups and leaves no file behind.
//
// Unless edit, which may be nil, changes it, the container has its own namespaces, a read-only root,
// no capabilities, no_new_privs and no seccomp filter, with the workspace at its own path as the
// working folder. Root's containers have no user namespace and run as uid 1000, which can read the
// workspace but not write it. An ordinary user's one uid is mapped to 1000, except that runc insists
// on 0, and runsc maps it by itself.
func (a *Account) OCIWrapper(t testing.TB, runtime Runtime, edit func(*specs.Spec)) []string {
	t.Helper()
	Need(t, Unshare)
	runtimePath, busybox := Need(t, runtime), Need(t, Busybox)
	spec := a.tightSpec(runtime)
	if edit != nil {
		edit(spec)
	}
	encoded, err := json.Marshal(spec)
	if err != nil {
		t.Fatal(err)
	}
	template := a.WriteFile(a.scratch()+"/config.json", string(encoded), 0o644)
	return []string{Binary(t, "oci-wrapper"), runtimePath, busybox, template}
}

func (a *Account) tightSpec(runtime Runtime) *specs.Spec {
	spec := &specs.Spec{
		Version:  "1.0.2",
		Hostname: "container",
		Root:     &specs.Root{Path: BusyboxRoot, Readonly: true},
		Process: &specs.Process{
			User:            specs.User{UID: containerID, GID: containerID},
			Env:             []string{"PATH=/bin"},
			Cwd:             a.Workspace,
			Capabilities:    &specs.LinuxCapabilities{},
			NoNewPrivileges: true,
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755"}},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "nodev", "mode=1777"}},
			{Destination: "/tmp", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "nodev", "mode=1777"}},
			{Destination: a.Workspace, Type: "bind", Source: a.Workspace, Options: []string{"rbind", "nosuid", "nodev"}},
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace}, {Type: specs.MountNamespace}, {Type: specs.CgroupNamespace},
			},
			MaskedPaths:   []string{"/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/scsi", "/proc/timer_list"},
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
		},
	}
	if a.Role == Ordinary && runtime != Runsc {
		if runtime == Runc {
			spec.Process.User = specs.User{}
		}
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
		spec.Linux.UIDMappings = []specs.LinuxIDMapping{{ContainerID: spec.Process.User.UID, HostID: uint32(a.UID), Size: 1}}
		spec.Linux.GIDMappings = []specs.LinuxIDMapping{{ContainerID: spec.Process.User.GID, HostID: uint32(a.GID), Size: 1}}
	}
	return spec
}
