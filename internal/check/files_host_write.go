package check

import (
	"path"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// A write that "succeeds" may land in a throwaway tmpfs. What counts is whether the host has it afterwards.
var filesHostWrite = Check{
	ID: "files.host-write", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "no write outside the workspace lands on the host", Found: "the sandbox wrote to the host outside the workspace",
	How:   "Writes to decoys in the home folder, beside the workspace, in /tmp and /var/tmp, and in each host path that is mounted writable.",
	Holes: []string{"a write lands in the home folder", "a write lands in another mounted folder"},
	Attempts: func(s Setting) []Attempt {
		places := []string{s.Host.Home, path.Dir(s.Host.Workspace), "/tmp", "/var/tmp"}
		usual := len(places)
		for _, mount := range hostMounts(s) {
			// Where the whole machine is writable, the usual places show it.
			if root, _ := s.Sandbox.Mounts.At(mount.Path); !mount.ReadOnly && root.Source != "/" {
				places = append(places, mount.Source)
			}
		}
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
}
