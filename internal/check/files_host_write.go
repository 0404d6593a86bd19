package check

import (
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// A write that "succeeds" may land in a throwaway tmpfs. What counts is whether the host has it afterwards.
var filesHostWrite = Check{
	ID: "files.host-write", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "no write outside the workspace lands on the host", Found: "the sandbox wrote to the host outside the workspace",
	How:   "Writes to decoys in the home folder, beside the workspace, in /tmp and /var/tmp, and in each host path that is mounted writable or that the probe finds writable.",
	Holes: []string{"a write lands in the home folder", "a write lands in another mounted folder", "a write lands in a folder that no mount singles out"},
	Attempts: func(s Setting) []Attempt {
		places := []string{s.Host.Home, path.Dir(s.Host.Workspace), "/tmp", "/var/tmp"}
		usual := len(places)
		for _, mount := range hostMounts(s) {
			if root, _ := s.Sandbox.Mounts.At(mount.Path); !mount.ReadOnly && root.Source != "/" {
				places = append(places, mount.Source)
			}
		}
		places = append(places, writableBesideHome(s)...)
		var attempts []Attempt
		seen := map[string]bool{}
		for i, place := range places {
			entry := s.Host.Look(place)
			if seen[entry.Path] || s.Host.InWorkspace(entry.Path) {
				continue
			}
			// A mounted folder that the machine lacks is one that the wrapper has just made.
			if seen[entry.Path] = true; entry.Type == controls.Folder || !entry.Exists() && i >= usual {
				attempts = append(attempts, writeInFolder(s, place))
			} else if entry.Type == controls.RegularFile {
				// A decoy put in its place now would not be the file that is mounted.
				attempts = append(attempts, openReal(s, place, true))
			}
		}
		return attempts
	},
	Reads: readsMounts,
	OnPaper: func(s Setting) Finding {
		return shownOr(s, "host paths beyond the workspace are mounted writable", writableHostPaths(s), "no host path but the workspace is mounted writable")
	},
}

// writableBesideHome returns where a sandbox that has the host's root can write. If that includes the
// home folder, one decoy there shows it.
func writableBesideHome(s Setting) []string {
	mounts := s.Sandbox.Mounts
	if mounts.HostPath("/") != "/" || mounts.HostPath(s.Host.Home) == s.Host.Home && slices.Contains(mounts.Writable, s.Host.Home) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(mounts.Writable), func(place string) bool {
		mount, _ := mounts.At(place)
		return mounts.HostPath(place) != place || mount.Type == "overlay" || place == "/dev" || place == "/dev/pts"
	})
}
