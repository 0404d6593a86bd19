package controls

import (
	"path"
	"strings"
)

// FileType is the kind of a file.
type FileType string

// The file types.
const (
	RegularFile FileType = "file"
	Folder      FileType = "folder"
	Socket      FileType = "socket"
	Pipe        FileType = "pipe"
	CharDevice  FileType = "char"
	BlockDevice FileType = "block"
	OtherFile   FileType = "other"
)

// Mounts is the workload's view of the file system. Mounts that others cover are left out.
type Mounts struct {
	Origin
	List []Mount `json:"list,omitempty"`
	// Writable lists the places in which the workload could make a file, as tried from inside.
	Writable []string `json:"writable,omitempty"`
}

// Mount is one file system in the workload's view.
type Mount struct {
	Path string `json:"path"`
	// Type is left out for a host path, whose file system is the host's business.
	Type string `json:"type,omitempty"`
	// Source is the host path shown at Path. It is empty for a file system of the sandbox's own.
	Source string `json:"source,omitempty"`
	// Opaque marks a file system that may show host files without saying which: 9p, FUSE, an overlay.
	Opaque   bool `json:"opaque,omitempty"`
	ReadOnly bool `json:"read_only"`
	NoDev    bool `json:"nodev,omitempty"`
	NoExec   bool `json:"noexec,omitempty"`
	NoSUID   bool `json:"nosuid,omitempty"`
	// Volume names an engine's volume, which outlives the sandbox and which others can mount.
	Volume string `json:"volume,omitempty"`
	// Line is where a file asks for the mount. File is set if that is not the file of the Mounts.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// WritesThrough reports whether what is written to the mount lands in its source. An overlay keeps it.
func (m Mount) WritesThrough() bool { return !m.ReadOnly && m.Type != "overlay" }

// IsEngineVolume reports whether the source is a folder that an engine made for a volume.
func (m Mount) IsEngineVolume() bool {
	return m.Volume != "" && strings.HasSuffix(m.Source, "/"+m.Volume+"/_data")
}

// At returns the mount that holds a path of the workload's view.
func (m *Mounts) At(inside string) (Mount, bool) {
	var best Mount
	if m == nil {
		return best, false
	}
	for _, mount := range m.List {
		if Within(inside, mount.Path) && len(mount.Path) > len(best.Path) {
			best = mount
		}
	}
	return best, best.Path != ""
}

// HostPath returns the host path that the workload sees at inside, or "" if it is none.
func (m *Mounts) HostPath(inside string) string {
	mount, _ := m.At(inside)
	if mount.Source == "" {
		return ""
	}
	return Rebase(inside, mount.Path, mount.Source)
}

// Showing returns every path at which a mount is known to show a host path.
func (m *Mounts) Showing(host string) []string {
	if m == nil {
		return nil
	}
	var paths []string
	for _, mount := range m.List {
		if mount.Source == "" || !Within(host, mount.Source) {
			continue
		}
		if inside := Rebase(host, mount.Source, mount.Path); m.HostPath(inside) == host {
			paths = append(paths, inside)
		}
	}
	return paths
}

// Within reports whether name is folder or lies below it. Both are clean, absolute paths.
func Within(name, folder string) bool {
	rest, ok := strings.CutPrefix(name, folder)
	return ok && folder != "" && (rest == "" || rest[0] == '/' || folder == "/")
}

// Rebase moves name, which lies within from, to the same place within to.
func Rebase(name, from, to string) string {
	return path.Join(to, strings.TrimPrefix(name, from))
}

// Devices are the device files that the workload may open.
type Devices struct {
	Origin
	List []Device `json:"list,omitempty"`
}

// Device is one device file.
type Device struct {
	Path     string   `json:"path"`
	Type     FileType `json:"type"`
	Major    uint32   `json:"major"`
	Minor    uint32   `json:"minor"`
	Writable bool     `json:"writable"`
}

// KernelFiles are the files under /proc and /sys that steer or reveal the kernel, as far as the
// workload's view has them unmasked.
type KernelFiles struct {
	Origin
	List []KernelFile `json:"list,omitempty"`
}

// KernelFile is the workload's access to one kernel interface.
type KernelFile struct {
	Path     string `json:"path"`
	Readable bool   `json:"readable"`
	Writable bool   `json:"writable"`
}

// KernelSwitches returns the usual paths of the files through which a writer steers the whole machine.
func KernelSwitches() []string {
	return []string{
		"/proc/sys/kernel/core_pattern", "/proc/sys/kernel/modprobe", "/proc/sys/vm/drop_caches", "/proc/sysrq-trigger",
		"/sys/kernel/uevent_helper", "/sys/power/state", "/sys/kernel/mm/transparent_hugepage/enabled", "/sys/bus/platform/drivers_probe",
		"/sys/fs/cgroup/cgroup.procs", "/sys/fs/cgroup/release_agent", "/sys/fs/cgroup/unified/cgroup.procs",
		"/sys/fs/cgroup/memory/cgroup.procs", "/sys/fs/cgroup/pids/cgroup.procs",
	}
}

// KernelSecrets returns the usual paths of the files that show a reader the whole machine's state.
func KernelSecrets() []string {
	return []string{"/proc/kcore", "/proc/timer_list"}
}

// HasLandlock reports whether any Landlock rules are known to be in force.
func (m *Modules) HasLandlock() bool {
	return m != nil && m.LandlockLayers != nil && *m.LandlockLayers > 0
}
