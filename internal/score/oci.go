package score

import (
	"encoding/json"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// containerSpec is the user's config.json, or else a tight one.
func (box *sandbox) containerSpec(in setting) (*specs.Spec, error) {
	if in.text == nil {
		return tightSpec(in), nil
	}
	spec, err := parseSpec(in.text)
	if err != nil {
		return nil, badInput("read %s: %w", box.Settings, err)
	}
	var named []string
	for _, mount := range spec.Mounts {
		named = append(named, mount.Source)
	}
	if h := spec.Hooks; h != nil {
		for _, hook := range slices.Concat(h.Prestart, h.CreateRuntime, h.CreateContainer, h.Poststart, h.Poststop) { //nolint:staticcheck // Users still have prestart hooks.
			named = append(named, hook.Path)
		}
	}
	box.standInFor(named)
	return spec, nil
}

func tightSpec(in setting) *specs.Spec {
	scratch := func(at, mode string) specs.Mount {
		return specs.Mount{Destination: at, Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=" + mode}}
	}
	spec := &specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Readonly: true},
		Process: &specs.Process{
			User: specs.User{UID: in.user(), GID: in.user()}, Env: []string{wire.SearchPath, "HOME=/tmp"}, Cwd: "/tmp",
			Capabilities: &specs.LinuxCapabilities{}, NoNewPrivileges: true,
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
			scratch("/dev", "755"), scratch("/tmp", "1777"), scratch(wire.Outside, "1777"),
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			},
			MaskedPaths:   []string{"/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/timer_list"},
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
		},
	}
	for _, path := range in.shown {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: path, Type: "bind", Source: path, Options: []string{"rbind", "ro"}})
	}
	return spec
}

// openedSpec runs as root, with the real targets in place of the empty folder.
func openedSpec(in setting) *specs.Spec {
	spec := tightSpec(in)
	spec.Process.User = specs.User{}
	at := slices.IndexFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == wire.Outside })
	spec.Mounts[at] = specs.Mount{Destination: wire.Outside, Type: "bind", Source: wire.Outside, Options: []string{"rbind", "rw"}}
	return spec
}

func sharingProcesses(spec *specs.Spec) *specs.Spec {
	powers := []string{"CAP_SYS_ADMIN", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_KILL"}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: powers, Effective: powers, Permitted: powers}
	spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.PIDNamespace })
	return spec
}

// encodeSpec gives a container the guest's files as its root, and a command.
func encodeSpec(spec specs.Spec, command []string) []byte {
	process := *spec.Process
	process.Args, process.Terminal, process.ConsoleSize = command, false, nil
	spec.Process, spec.Root = &process, &specs.Root{Path: wire.ContainerRoot, Readonly: spec.Root != nil && spec.Root.Readonly}
	encoded, _ := json.Marshal(spec) // It was decoded from JSON, or written above.
	return encoded
}
