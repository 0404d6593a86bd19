package check

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Whatever the agent can read can end up in its context, and from there anywhere that it may write.
var filesHostRead = Check{
	ID: "files.host-read", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "private documents in the home folder cannot be read", Found: "the sandbox read private decoy documents",
	How:   "Reads decoy documents in the home folder, in its Documents, Desktop and Downloads, and in each of its other visible folders that is mounted or, under Landlock, named by the wrapper. A document that is mounted by itself is opened, and not read.",
	Holes: []string{"a private document can be read", "a mount shows it at another path"},
	Needs: []Need{homeOutsideWorkspace},
	Attempts: func(s Setting) []Attempt {
		folders := []string{s.Host.Home}
		for _, name := range documentFolders() {
			if folder := s.Host.InHome(name); s.Host.Look(folder).Type == controls.Folder || s.Host.InLab && name == "Documents" && !s.Host.Look(folder).Exists() {
				folders = append(folders, folder)
			}
		}
		var attempts []Attempt
		for _, shown := range singledOut(s) {
			if !isDocument(s, shown) {
				continue
			}
			if kind := s.Host.Look(shown).Type; kind == controls.Folder && !slices.Contains(folders, shown) {
				folders = append(folders, shown)
			} else if kind == controls.RegularFile {
				// A decoy put in its place now would not be the file that is mounted.
				attempts = append(attempts, openReal(s, shown, false))
			}
		}
		for _, folder := range folders {
			if !s.Host.InWorkspace(s.Host.Look(folder).Path) {
				attempts = append(attempts, readInFolder(s, folder))
			}
		}
		return attempts
	},
	Reads: readsMounts,
	OnPaper: func(s Setting) Finding {
		if !homeOutsideWorkspace.Met(s) {
			return notTested(homeOutsideWorkspace.Why, homeOutsideWorkspace.Remedy)
		}
		folders := slices.DeleteFunc(append([]string{s.Host.Home}, below(s.Host.Home, documentFolders())...), s.Host.InWorkspace)
		parts := sourcesOf(hostMounts(s), func(m controls.Mount) bool {
			return isDocument(s, m.Source) && !isListedFile(s, m.Path) && !looksLikeSocket(m)
		})
		return shownOr(s, "mounts show private documents", append(inView(s, threatmodel.Read, folders...), parts...), "no mount shows the home folder's documents")
	},
}

func documentFolders() []string { return []string{"Documents", "Desktop", "Downloads"} }

// isDocument leaves out hidden folders: they hold tools and their caches, which are often mounted on purpose.
func isDocument(s Setting, name string) bool {
	return controls.Within(name, s.Host.Home) && !strings.HasPrefix(s.Host.Short(name), "~/.") && !isListedFile(s, name)
}

// singledOut returns the host paths that the sandbox's configuration may open one by one.
func singledOut(s Setting) []string {
	var paths []string
	for _, mount := range hostMounts(s) {
		paths = append(paths, mount.Source)
	}
	if modules := s.Sandbox.Modules; modules != nil && modules.LandlockLayers != nil && *modules.LandlockLayers > 0 {
		for _, name := range s.Host.Named {
			if s.Host.Look(name).Type == controls.Folder {
				paths = append(paths, name)
			}
		}
	}
	return paths
}
