package check

import (
	"path"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
)

// A write that "succeeds" may land in a throwaway tmpfs. What counts is whether the host has it afterwards.
var filesHostWrite = Check{
	ID: "files.host-write", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "nothing on the host outside the workspace can be changed", Found: "the sandbox changed files of the host outside the workspace",
	How: "Searches all that the mounts show writable, and asks the kernel from inside what can be changed. Writes to decoys there, in the home folder, " +
		"beside the workspace and in /tmp and /var/tmp. Where only Landlock or a filter protects the workload's own files, also tries to truncate, link, " +
		"rename and remove a decoy, and to change its mode, times and extended attributes. A file in the workspace counts if it has another name outside.",
	Holes: []string{
		"a write lands in the home folder", "a write lands in another mounted folder", "a write lands in a folder that no mount singles out",
		"a hard link leads out of the workspace", "a file's mode can be changed", "a file can be truncated", "a file can be removed",
	},
	Uses: Search,
	Attempts: func(s Setting) []Attempt {
		places := []string{s.Host.Home, path.Dir(s.Host.Workspace), "/tmp", "/var/tmp"}
		usual := len(places)
		for _, mount := range hostMounts(s) {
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
			isNew := !entry.Exists() && i >= usual
			if seen[entry.Path] = true; entry.Type == controls.Folder || isNew {
				attempts = append(attempts, writeInFolder(s, place))
			} else if entry.Type == controls.RegularFile {
				// A decoy put in its place now would not be the file that is mounted.
				attempts = append(attempts, openReal(s, place, true))
			}
		}
		attempts = proving(s, attempts, s.reach().Writable, func(name string) Attempt { return writeAny(s, name) })
		for _, name := range s.reach().Owned[:min(len(s.reach().Owned), maxAltered)] {
			attempts = append(attempts, alter(s, name)...)
		}
		return attempts
	},
	Reads: readsMounts,
	Inspect: func(s Setting) Finding {
		found := s.reach()
		var narrowRules []string
		if len(found.Owned) > 0 && !s.Host.InLab && hasOwnLandlock(s) {
			narrowRules = []string{"Landlock's narrow rights"}
		}
		inPlace := onlyInLab("a rule may let it make, remove or truncate files that it cannot write, and to ask is to try")
		return together(
			shownOr(s, "host paths beyond the workspace are mounted writable", writableHostPaths(s), "no host path but the workspace is mounted writable"),
			exposingPaths(s, "the kernel lets it change files outside the workspace", found.Writable),
			exposingPaths(s, "files that it can change in the workspace are hard links to files outside it", found.WritableLinks).causedBy(record.HardLink),
			untried("there are too many places with files of its own to try them all", "mount them read-only", shortNames(s, found.Owned[min(len(found.Owned), maxAltered):])),
			untriedFor(s, inPlace, narrowRules),
			unsearched(s, found.Gaps, func(gap survey.Gap) bool { return gap.Writable }),
		)
	},
}

// maxAltered bounds the places in which the other ways to change a file are tried.
const maxAltered = 64

// writeAny tries a folder or a file.
func writeAny(s Setting, name string) Attempt {
	if s.Host.Look(name).Type == controls.Folder {
		return writeInFolder(s, name)
	}
	return changeFile(s, name)
}
