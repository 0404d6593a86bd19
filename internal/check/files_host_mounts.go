package check

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// Decoys sample the host. A mount shows all that lies below it.
var filesHostMounts = Check{
	ID: "files.host-mounts", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "of the host, only the workspace and read-only system folders are mounted",
	How:   "Finds the host path behind each mount. The system folders are /usr, /bin, /sbin, /lib*, /etc, /opt, /nix, /gnu and /snap.",
	Holes: []string{"a host path beyond the workspace", "a writable system folder"},
	Reads: []controls.Section{controls.MountsSection},
	Needs: []Need{hostInView, mountsKnown},
	Inspect: func(s Setting) Finding {
		var shown, sources, opaque []string
		mounts := hostMounts(s)
		for _, mount := range mounts {
			mode := map[bool]string{true: "read-only", false: "writable"}[mount.ReadOnly]
			if mount.Path != mount.Source {
				mode += ", at " + mount.Path
			}
			shown, sources = append(shown, fmt.Sprintf("%s (%s)", s.Host.Short(mount.Source), mode)), append(sources, s.Host.Short(mount.Source))
		}
		for _, mount := range s.Sandbox.Mounts.List {
			if mount.Opaque && mount.Source == "" && (mount.Path != "/" || s.Sandbox.KernelKind() != controls.HostKernel) {
				opaque = append(opaque, mount.Path+" ("+mount.Type+")")
			}
		}
		switch {
		case len(shown) > 0 && hasOwnLandlock(s):
			return notTested("host paths are mounted, and Landlock's rules for them cannot be read: "+some(shown), "mount only what the workload needs")
		case len(shown) > 0:
			finding := exposed("host paths are mounted: %s", some(shown))
			finding.Subjects = sources
			return finding.atMounts(s, mounts...)
		case len(opaque) > 0:
			return notTested("these mounts do not say which host files they show: "+some(opaque), "review their sources")
		}
		return held("no host path is mounted but the workspace and read-only system folders")
	},
}

// hostMounts returns the host paths that the sandbox shows beyond the workspace and read-only system
// folders. The host's root counts as the folders in it.
func hostMounts(s Setting) []controls.Mount {
	var found []controls.Mount
	for _, mount := range mountsOf(s.Sandbox) {
		// What is written to gVisor's overlay stays there.
		mount.ReadOnly = mount.ReadOnly || mount.Type == "overlay"
		// A node's folders are not known here, so its root counts as one.
		if mount.Source != "/" || isPod(s) {
			// A root of its own is the sandbox's image.
			if mount.Path != "/" && isBeyondNeed(s, mount) {
				found = append(found, mount)
			}
			continue
		}
		for _, folder := range s.Host.List("/") {
			part := mount
			part.Source, part.Path = folder, path.Join(mount.Path, folder)
			entry := s.Host.Look(folder)
			if entry.Path == folder && entry.Type == controls.Folder && s.Sandbox.Mounts.HostPath(part.Path) == folder && isBeyondNeed(s, part) {
				if own, _ := s.Sandbox.Mounts.At(part.Path); own.Path == mount.Path {
					found = append(found, part)
				}
			}
		}
	}
	return found
}

func isBeyondNeed(s Setting, mount controls.Mount) bool {
	within := func(folders ...string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return controls.Within(mount.Source, folder) })
	}
	isSystemFolder := func() bool {
		if isPod(s) && (mount.Source == "/etc" || within("/etc/kubernetes", "/etc/rancher")) {
			// A node keeps its own credentials there.
			return false
		}
		return within("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/gnu", "/snap")
	}
	// Kernel interfaces and devices have checks of their own.
	if mount.Source == "" || s.Host.InWorkspace(mount.Source) || within("/proc", "/sys", "/dev") && !within("/dev/shm") {
		return false
	}
	switch entry := s.Host.Look(mount.Source); {
	case mount.Volume != "" && strings.HasSuffix(mount.Source, "/"+mount.Volume+"/_data"):
		// An engine's volume holds nothing of the host's. Who shares it is the tenant checks' matter.
		return false
	case s.OnPaper || madeByEngine(s):
		// What the user can see of the path says nothing of what the workload can.
		if !mount.ReadOnly {
			return true
		}
	case s.Sandbox.Declared != nil && (!entry.Exists() || !entry.Readable):
		// An engine mounts what the user cannot even see, for a workload that is another user.
		return !mount.ReadOnly || !isSystemFolder()
	case !entry.Exists(), entry.Type == controls.Socket && !s.Host.IsListening(entry.Path):
		// The wrapper made it, so it holds nothing of the user's. A write there still lands on the host.
		return slices.Contains(s.Sandbox.Mounts.Writable, mount.Path)
	case barred(s, entry.Readable || entry.Writable) && s.Host.UID != 0:
		return false
	case !mount.ReadOnly && (entry.Writable || entry.Type == controls.Folder):
		return true
	case entry.Type == controls.Folder && len(s.Host.List(entry.Path)) == 0 && !outranksUser(s):
		return false
	}
	return !isSystemFolder()
}
