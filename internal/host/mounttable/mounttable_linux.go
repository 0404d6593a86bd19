// Package mounttable makes sense of a mountinfo file: which mounts are seen, and whose files they show.
package mounttable

import (
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
)

// Visible leaves out the mounts that a later one covers.
func Visible(mounts []*mountinfo.Info) []*mountinfo.Info {
	known := map[int]bool{}
	for _, m := range mounts {
		known[m.ID] = true
	}
	children := map[int][]*mountinfo.Info{}
	var roots, visible []*mountinfo.Info
	for _, m := range mounts {
		if known[m.Parent] && m.Parent != m.ID {
			children[m.Parent] = append(children[m.Parent], m)
		} else {
			roots = append(roots, m)
		}
	}
	var descend func(siblings []*mountinfo.Info)
	descend = func(siblings []*mountinfo.Info) {
		// Among the children of one mount, one that sits higher up was mounted over the others.
		top := map[string]*mountinfo.Info{}
		for _, m := range siblings {
			top[m.Mountpoint] = m
		}
		for _, m := range siblings {
			if top[m.Mountpoint] != m || coveredFromAbove(m.Mountpoint, top) {
				continue
			}
			below := children[m.ID]
			// Forgetting them also ends any loop in a table that a sandbox made up.
			delete(children, m.ID)
			if !slices.ContainsFunc(below, func(c *mountinfo.Info) bool { return c.Mountpoint == m.Mountpoint }) {
				visible = append(visible, m)
			}
			descend(below)
		}
	}
	descend(roots)
	return visible
}

func coveredFromAbove(point string, siblings map[string]*mountinfo.Info) bool {
	for end := strings.LastIndexByte(point, '/'); end >= 0 && point != "/"; end = strings.LastIndexByte(point, '/') {
		if point = point[:max(end, 1)]; siblings[point] != nil {
			return true
		}
	}
	return false
}

// Remaining leaves out of some earlier mounts those that went with another container. The kernel hands their
// device numbers to the next file systems, which may be a sandbox's own. A disk keeps its number and its files.
func Remaining(earlier, now []*mountinfo.Info) []*mountinfo.Info {
	type identity struct {
		major, minor int
		kind, point  string
	}
	present := map[identity]bool{}
	for _, m := range now {
		present[identity{m.Major, m.Minor, m.FSType, m.Mountpoint}] = true
	}
	return slices.DeleteFunc(slices.Clone(earlier), func(m *mountinfo.Info) bool {
		isPassing := m.FSType == "tmpfs" || strings.Contains(m.FSType, "overlay") || IsKernelView(m.FSType)
		return isPassing && !present[identity{m.Major, m.Minor, m.FSType, m.Mountpoint}]
	})
}

// Holding returns the one of some visible mounts on which a path lies, or nil.
func Holding(mounts []*mountinfo.Info, path string) *mountinfo.Info {
	var nearest *mountinfo.Info
	for _, m := range mounts {
		if controls.Within(path, m.Mountpoint) && (nearest == nil || len(m.Mountpoint) > len(nearest.Mountpoint)) {
			nearest = m
		}
	}
	return nearest
}

// IsReadOnly reports whether the mount, or the file system under it, is read-only.
func IsReadOnly(m *mountinfo.Info) bool {
	return hasOption(m.Options, "ro") || hasOption(m.VFSOptions, "ro")
}

func hasOption(options, name string) bool { return slices.Contains(strings.Split(options, ","), name) }

// opaqueTypes can show host files without the table saying which.
var opaqueTypes = []string{"9p", "virtiofs", "overlay", "fuse", "fuseblk", "nfs", "nfs4", "cifs", "vboxsf", "lisafs"}

func isKernelView(m *mountinfo.Info) bool {
	return slices.Contains([]string{"proc", "sysfs", "cgroup", "cgroup2", "nsfs", "devtmpfs"}, m.FSType)
}

// Describe returns a sandbox's visible mounts. Given the mounts of a host with the same kernel, it
// finds the host path that each one shows.
func Describe(sandbox, host []*mountinfo.Info) []controls.Mount {
	type device struct{ major, minor int }
	hostMounts := map[device][]*mountinfo.Info{}
	for _, m := range Visible(host) {
		hostMounts[device{m.Major, m.Minor}] = append(hostMounts[device{m.Major, m.Minor}], m)
	}
	var described []controls.Mount
	for _, m := range Visible(sandbox) {
		mount := controls.Mount{
			Path: m.Mountpoint, Source: hostPath(m, hostMounts[device{m.Major, m.Minor}]), ReadOnly: IsReadOnly(m),
			NoDev: hasOption(m.Options, "nodev"), NoExec: hasOption(m.Options, "noexec"), NoSUID: hasOption(m.Options, "nosuid"),
		}
		if mount.Source == "" {
			kind, _, _ := strings.Cut(m.FSType, ".")
			// So can a file system of the host's, from a root that the host itself does not show.
			mount.Type, mount.Opaque = m.FSType, slices.Contains(opaqueTypes, kind) || len(hostMounts[device{m.Major, m.Minor}]) > 0 && !isKernelView(m)
		}
		described = append(described, mount)
	}
	slices.SortStableFunc(described, func(a, b controls.Mount) int { return strings.Compare(a.Path, b.Path) })
	return described
}

// hostPath finds a mount's root among the host's mounts of the same file system. It prefers the
// same path, and then the mount that shows most of that file system.
func hostPath(m *mountinfo.Info, candidates []*mountinfo.Info) string {
	root := strings.TrimSuffix(m.Root, "//deleted")
	var best *mountinfo.Info
	for _, candidate := range candidates {
		if !controls.Within(root, candidate.Root) {
			continue
		}
		if controls.Rebase(root, candidate.Root, candidate.Mountpoint) == m.Mountpoint {
			return m.Mountpoint
		}
		if best == nil || len(candidate.Root) < len(best.Root) {
			best = candidate
		}
	}
	if best == nil {
		return ""
	}
	return controls.Rebase(root, best.Root, best.Mountpoint)
}

// Simplify leaves out each mount that shows just what its parent would show there, in the same mode.
func Simplify(mounts []controls.Mount) []controls.Mount {
	kept := controls.Mounts{}
	for _, mount := range mounts {
		parent, _ := kept.At(mount.Path)
		same := mount.Source != "" && kept.HostPath(mount.Path) == mount.Source && parent.ReadOnly == mount.ReadOnly
		if !same || controls.Within(mount.Source, "/dev") && parent.NoDev != mount.NoDev {
			kept.List = append(kept.List, mount)
		}
	}
	return kept.List
}

// IsKernelView reports whether a type of file system shows the kernel and no files, or mounts something when touched.
func IsKernelView(kind string) bool {
	return slices.Contains([]string{
		"autofs", "binfmt_misc", "bpf", "cgroup", "cgroup2", "debugfs", "devpts", "devtmpfs", "hugetlbfs", "mqueue",
		"nsfs", "proc", "rpc_pipefs", "securityfs", "sysfs", "tracefs",
	}, kind)
}

// Aliases returns the other paths at which some visible mounts show the file at a path.
func Aliases(mounts []*mountinfo.Info, path string) []string {
	own := Holding(mounts, path)
	if own == nil {
		return nil
	}
	var aliases []string
	onDevice := controls.Rebase(path, own.Mountpoint, own.Root)
	for _, m := range mounts {
		if m == own || m.Major != own.Major || m.Minor != own.Minor || !controls.Within(onDevice, m.Root) {
			continue
		}
		if alias := controls.Rebase(onDevice, m.Root, m.Mountpoint); Holding(mounts, alias) == m {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}
