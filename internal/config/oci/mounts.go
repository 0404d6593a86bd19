package oci

import (
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/controls"
)

func (b *bundle) readMounts() {
	mounts := &controls.Mounts{Origin: b.at("/mounts")}
	// A mount covers all that was mounted at or below its place.
	cover := func(top controls.Mount) {
		mounts.List = append(slices.DeleteFunc(mounts.List, func(m controls.Mount) bool { return controls.Within(m.Path, top.Path) }), top)
	}
	root := controls.Mount{Path: "/", Line: b.json.Line("/root/readonly")}
	if folder := b.hostPath(b.spec.Root.Path); controls.Within(b.source.Home, folder) {
		root.Source = folder // This is no image, but the host's own files.
	}
	cover(root)
	for i, asked := range b.spec.Mounts {
		mount := b.mount(asked)
		mount.Line = b.json.Line("/mounts/%d", i)
		cover(mount)
		if !mount.ReadOnly && slices.Contains(asked.Options, "ro") {
			b.assume(`the last of "ro" and "rw" counts on line %d, as for runc; crun 1.8 keeps such a mount read-only`, mount.Line)
		}
	}
	mounts.List[0].ReadOnly = mounts.List[0].ReadOnly || b.spec.Root.Readonly
	for i, name := range b.spec.Linux.ReadonlyPaths {
		// The runtime binds the path onto itself, and mounts below it keep their modes.
		name = path.Join("/", name)
		if mount, _ := mounts.At(name); !mount.ReadOnly {
			mount.Source, mount.Path, mount.ReadOnly, mount.Line = mounts.HostPath(name), name, true, b.json.Line("/linux/readonlyPaths/%d", i)
			if same := slices.IndexFunc(mounts.List, func(m controls.Mount) bool { return m.Path == name }); same >= 0 {
				mounts.List[same] = mount
			} else {
				mounts.List = append(mounts.List, mount)
			}
		}
	}
	for i, name := range b.spec.Linux.MaskedPaths {
		cover(controls.Mount{Path: path.Join("/", name), Type: "tmpfs", ReadOnly: true, Line: b.json.Line("/linux/maskedPaths/%d", i)})
	}
	for _, mount := range mounts.List {
		if !mount.ReadOnly && (mount.Type == "" || mount.Type == "tmpfs" || mount.Opaque) {
			mounts.Writable = append(mounts.Writable, mount.Path)
		}
	}
	if slices.ContainsFunc(mounts.List, func(m controls.Mount) bool { return m.Source != "" }) {
		b.assume("the container's user may open the host's files that are mounted, whose owners and modes the file does not give")
	}
	b.Controls.Mounts = mounts
}

// hostPath resolves a path against the bundle. No shell is involved, so "~" is a name like any other.
func (b *bundle) hostPath(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(b.source.Folder, name)
}

func (b *bundle) mount(asked specs.Mount) controls.Mount {
	mount := controls.Mount{Path: path.Join("/", asked.Destination), Type: asked.Type}
	bind, recursivelyReadOnly := asked.Type == "bind", false
	for _, option := range asked.Options {
		switch option {
		case "bind", "rbind":
			bind = true
		case "ro", "rw":
			mount.ReadOnly = option == "ro"
		case "rro", "rrw":
			recursivelyReadOnly = option == "rro"
		case "nodev", "dev":
			mount.NoDev = option == "nodev"
		case "noexec", "exec":
			mount.NoExec = option == "noexec"
		case "nosuid", "suid":
			mount.NoSUID = option == "nosuid"
		}
	}
	// The recursive options are applied after the others.
	mount.ReadOnly = recursivelyReadOnly || mount.ReadOnly && !slices.Contains(asked.Options, "rrw")
	if bind {
		mount.Type, mount.Source = "", b.hostPath(asked.Source)
	} else {
		mount.Opaque = !slices.Contains([]string{"tmpfs", "ramfs", "proc", "sysfs", "devpts", "mqueue", "cgroup", "cgroup2", "hugetlbfs"}, asked.Type)
	}
	return mount
}

// readKernelFiles lists the well-known kernel interfaces that the mounts leave in view.
func (b *bundle) readKernelFiles() {
	mounts := b.Controls.Mounts
	files := &controls.KernelFiles{Origin: b.at("/linux/readonlyPaths")}
	usualPlace := map[string]string{"proc": "/proc", "sysfs": "/sys", "cgroup": "/sys/fs/cgroup", "cgroup2": "/sys/fs/cgroup"}
	// They belong to the host's root.
	owns := b.isHostRoot() || b.mayUse("CAP_DAC_OVERRIDE")
	for _, asked := range b.spec.Mounts {
		mount := b.mount(asked)
		shown := mount.Source + usualPlace[mount.Type]
		for _, usual := range slices.Concat(controls.KernelSwitches(), controls.KernelSecrets()) {
			if !controls.Within(usual, shown) || mount.Type == "sysfs" && controls.Within(usual, "/sys/fs/cgroup") {
				continue
			}
			name := controls.Rebase(usual, shown, mount.Path)
			if top, _ := mounts.At(name); top.Type == mount.Type {
				readable := owns && (usual != "/proc/kcore" || b.mayUse("CAP_SYS_RAWIO"))
				files.List = append(files.List, controls.KernelFile{Path: name, Readable: readable, Writable: owns && !top.ReadOnly})
			}
		}
		if usualPlace[mount.Type] == "/sys/fs/cgroup" && !mount.ReadOnly && !owns {
			b.noteUnknown(mounts.Origin, "its cgroup is mounted writable, and may be delegated to its user", controls.KernelFilesSection)
		}
	}
	b.Controls.KernelFiles = files
}
