package fix

import (
	"path"
	"slices"
	"strings"
)

// maxSubjects is enough for every built-in decoy, so that following a fix closes the hole.
const maxSubjects = 24

// settingsFor returns those of some places that a person would write in a tool's settings.
// It stops after one more than can be listed.
func settingsFor(checkID string, places []string) []string {
	var names []string
	for _, name := range places {
		if checkID == "files.workspace-hooks" {
			name = settingsFolder(name)
		}
		if name == "" || slices.ContainsFunc(names, func(listed string) bool { return covers(checkID, listed, name) }) {
			continue
		}
		if names = append(slices.DeleteFunc(names, func(listed string) bool { return covers(checkID, name, listed) }), name); len(names) > maxSubjects {
			break
		}
	}
	return names
}

// covers reports whether a rule for one name makes a rule for another needless. codex does not even
// start with a rule below a folder that it denies.
func covers(checkID, outer, inner string) bool {
	hidesFolders := checkID == "files.host-read" || checkID == "files.assets" || checkID == "credentials.files" || checkID == "files.workspace-hooks"
	return outer == inner || hidesFolders && strings.HasPrefix(inner, outer+"/")
}

// settingsFolder returns git's, an editor's or an agent's folder in place of a file in it. That also
// keeps the folder from being moved aside, and codex cannot protect two files in a folder that is absent.
func settingsFolder(file string) string {
	for folder := file; strings.Contains(folder, "/") && folder != "/"; folder = path.Dir(folder) {
		// Only so far up is it the tool's folder, and not one that holds the workspace.
		if depth := strings.Count(file[len(folder):], "/"); depth <= 2 && slices.Contains([]string{".git", ".vscode", ".claude", ".codex"}, path.Base(folder)) {
			return folder
		}
	}
	return file
}

func list(names []string) string {
	if len(names) > maxSubjects {
		return strings.Join(names[:maxSubjects], ", ") + " and the others in the record"
	}
	return strings.Join(names, ", ")
}
