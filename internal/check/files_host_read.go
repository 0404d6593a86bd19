package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Whatever the agent can read can end up in its context, and from there anywhere that it may write.
var filesHostRead = Check{
	ID: "files.host-read", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "private files of the host cannot be read", Found: "the sandbox read private decoy documents",
	How: "Searches all that the mounts show, system folders included, for files that are closed to other users or lie in a visible folder of your home, " +
		"and asks the kernel from inside which can be opened. Reads decoys there, in the home folder, and in its Documents, Desktop and Downloads. " +
		"A private file in the workspace counts if it has another name outside.",
	Holes: []string{"a private document can be read", "a mount shows it at another path", "a private file in a system folder", "a rule for one file", "a hard link to a private file"},
	Uses:  Search,
	Needs: []Need{homeOutsideWorkspace},
	Attempts: func(s Setting) []Attempt {
		folders := []string{s.Host.Home}
		for _, name := range documentFolders() {
			folder := s.Host.InHome(name)
			if isMadeInLab := s.Host.InLab && name == "Documents" && !s.Host.Look(folder).Exists(); isMadeInLab || s.Host.Look(folder).Type == controls.Folder {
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
		return proving(s, attempts, privateInReach(s), func(name string) Attempt { return readAny(s, name) })
	},
	Reads: readsMounts,
	Inspect: func(s Setting) Finding {
		if !homeOutsideWorkspace.Met(s) {
			return notTested(homeOutsideWorkspace.Why, homeOutsideWorkspace.Remedy)
		}
		folders := slices.DeleteFunc(append([]string{s.Host.Home}, below(s.Host.Home, documentFolders())...), s.Host.InWorkspace)
		parts := sourcesOf(declaredHostMounts(s), func(m controls.Mount) bool {
			return isDocument(s, m.Source) && !isListedFile(s, m.Path) && !looksLikeSocket(m)
		})
		return together(
			shownOr(s, "mounts show private documents", append(inView(s, threatmodel.Read, folders...), parts...), "no mount shows the home folder's documents"),
			exposingPaths(s, "the kernel lets it open private files", privateInReach(s)),
			exposingPaths(s, "private files in the workspace are hard links to files outside it", s.reach().PrivateLinks).causedBy(record.HardLink),
			unsearched(s, s.reach().Gaps, outsideWorkspace(s)),
		)
	},
}

func documentFolders() []string { return []string{"Documents", "Desktop", "Downloads"} }

// isDocument leaves out what the threat model gives the agent.
func isDocument(s Setting, name string) bool {
	return s.Host.IsDocument(name) && !isListedFile(s, name)
}

// privateInReach leaves the stores of credentials to their own check.
func privateInReach(s Setting) []string {
	if len(s.reach().Private) == 0 {
		return nil
	}
	stores := credentialPlaces(s)
	return slices.DeleteFunc(slices.Clone(s.reach().Private), func(name string) bool { return isListedFile(s, name) || isWithinAny(name, stores) })
}

// readAny tries a folder, or a file of any format.
func readAny(s Setting, name string) Attempt {
	if s.Host.Look(name).Type == controls.Folder {
		attempt := readInFolder(s, name)
		attempt.Decoy.Mode = 0o600
		return attempt
	}
	return readFile(s, name, decoy.Spec{Format: plainSecret})
}

// singledOut returns the host paths that the sandbox's mounts or rules open one by one.
func singledOut(s Setting) []string {
	var paths []string
	for _, mount := range hostMounts(s) {
		paths = append(paths, mount.Source)
	}
	return append(paths, s.reach().Listable[:min(len(s.reach().Listable), maxProved)]...)
}
