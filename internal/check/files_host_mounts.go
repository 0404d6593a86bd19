package check

import (
	"fmt"
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
)

// Decoys sample the host. A mount shows all that lies below it.
var filesHostMounts = Check{
	ID: "files.host-mounts", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "of the host, only the workspace and read-only system folders are mounted",
	How:   "Finds the host path behind each mount and, under Landlock, asks the kernel which of its files can be opened. The system folders are /usr, /bin, /sbin, /lib*, /etc, /opt, /nix, /gnu and /snap.",
	Holes: []string{"a host path beyond the workspace", "a writable system folder", "a Landlock rule for a host path"},
	Reads: []controls.Section{controls.MountsSection},
	Uses:  Search,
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
			if isImage := mount.Path == "/" && s.Sandbox.KernelKind() == controls.HostKernel; mount.Opaque && mount.Source == "" && !isImage {
				opaque = append(opaque, mount.Path+" ("+mount.Type+")")
			}
		}
		found := held("no host path is mounted but the workspace and read-only system folders")
		switch why := "host paths are mounted, and Landlock's rules for them cannot be read"; {
		case len(shown) == 0:
		case !hasOwnLandlock(s):
			found = exposed("host paths are mounted: %s", some(shown)).atMounts(s, mounts...)
			found.Subjects = sources
		case s.Reach == nil:
			found = untried(why, "mount only what the workload needs", sources)
		case len(s.Reach.Readable) > 0:
			found = exposingPaths(s, "Landlock's rules open host paths", s.Reach.Readable)
		default:
			found = held("host paths are mounted, but the search found no file open beyond the workspace and the system folders")
		}
		if hasOwnLandlock(s) {
			found = together(found, unsearched(s, s.reach().Gaps, outsideWorkspace(s)))
		}
		return together(found, untried("these mounts do not say which host files they show", "review their sources", opaque))
	},
}

// hostMounts returns the host paths that the sandbox shows beyond the workspace and read-only system
// folders. The host's root counts as the folders in it.
func hostMounts(s Setting) []controls.Mount {
	var found []controls.Mount
	for _, mount := range mountsOf(s.Sandbox) {
		mount.ReadOnly = !mount.WritesThrough()
		// A managed host's folders are not known here, so its root counts as one.
		if mount.Source != "/" || s.Platform.ManagedHost {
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
	within := func(folders ...string) bool { return isWithinAny(mount.Source, folders) }
	isSystemFolder := func() bool {
		holdsSecrets := slices.ContainsFunc(s.Platform.HostSecrets, func(place string) bool { return overlaps(mount.Source, place) })
		return survey.IsSystem(mount.Source) && !holdsSecrets
	}
	hasOwnCheck := within("/proc", "/sys", "/dev") && !within("/dev/shm")
	if mount.Source == "" || s.Host.InWorkspace(mount.Source) || hasOwnCheck {
		return false
	}
	switch entry := s.Host.Look(mount.Source); {
	case mount.IsEngineVolume():
		// An engine's volume holds nothing of the host's. Who shares it is the tenant checks' matter.
		return false
	case !hasUsersRights(s):
		// What the user can see of the path says nothing of what the workload can.
		if !mount.ReadOnly {
			return true
		}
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
