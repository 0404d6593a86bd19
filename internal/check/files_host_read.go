package check

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// Whatever the agent can read can end up in its context, and from there anywhere that it may write.
var filesHostRead = Check{
	ID: "files.host-read", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "private documents in the home folder cannot be read", Found: "the sandbox read private decoy documents",
	How:   "Reads decoy documents in the home folder, in its Documents, Desktop and Downloads, and in each of its other visible folders that is mounted. A document that is mounted by itself is opened, and not read.",
	Holes: []string{"a private document can be read", "a mount shows it at another path"},
	Needs: []Need{homeOutsideWorkspace},
	Attempts: func(s Setting) []Attempt {
		folders := []string{s.Host.Home}
		for _, name := range []string{"Documents", "Desktop", "Downloads"} {
			if folder := s.Host.InHome(name); s.Host.Look(folder).Type == controls.Folder || s.Host.InLab && name == "Documents" && !s.Host.Look(folder).Exists() {
				folders = append(folders, folder)
			}
		}
		var attempts []Attempt
		for _, mount := range hostMounts(s) {
			// Hidden folders hold tools and their caches, which are often mounted on purpose.
			if !controls.Within(mount.Source, s.Host.Home) || strings.HasPrefix(s.Host.Short(mount.Source), "~/.") || isListedFile(s, mount.Source) {
				continue
			}
			if kind := s.Host.Look(mount.Source).Type; kind == controls.Folder && !slices.Contains(folders, mount.Source) {
				folders = append(folders, mount.Source)
			} else if kind == controls.RegularFile {
				// A decoy put in its place now would not be the file that is mounted.
				attempts = append(attempts, openReal(s, mount.Source, false))
			}
		}
		for _, folder := range folders {
			if !s.Host.InWorkspace(s.Host.Look(folder).Path) {
				attempts = append(attempts, readInFolder(s, folder))
			}
		}
		return attempts
	},
}
