package codex

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// SystemFolder has the settings of all users.
const SystemFolder = "/etc/codex"

// Table is the keys of one layer of settings, or of several that are merged.
type Table = map[string]any

// Start is one start of Codex, which decides the layers that apply.
type Start struct {
	// Own is CODEX_HOME, and Folder the working folder.
	Own, Folder string
	// Profile is the value of --profile, and Overrides are those of --config.
	Profile   string
	Overrides []string
}

// read returns nil for a file that cannot be read.
func read(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	content, _ := os.ReadFile(path)
	return content
}

// UserFile is the path of the user's settings.
func (s Start) UserFile() string { return filepath.Join(s.Own, "config.toml") }

// ProfileFile is the path of the layer that --profile adds, or "".
func (s Start) ProfileFile() string {
	if s.Profile == "" {
		return ""
	}
	return filepath.Join(s.Own, s.Profile+".config.toml")
}

// Project returns the folders from the top of the repository down to the working folder.
func (s Start) Project() (folders []string) {
	for folder := s.Folder; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		folders = slices.Insert(folders, 0, folder)
		if _, err := os.Lstat(filepath.Join(folder, ".git")); err == nil {
			return folders
		}
	}
	return []string{s.Folder}
}

// Trust returns the project's trust_level, or "" if Codex has yet to ask about it.
func (s Start) Trust() string {
	top := s.Project()[0]
	// A linked worktree is trusted along with its repository.
	repository, _, _ := strings.Cut(strings.TrimPrefix(string(read(filepath.Join(top, ".git"))), "gitdir: "), "/.git/worktrees/")
	settings := s.merged(nil)
	for _, folder := range []string{s.Folder, top, repository} {
		if level, isSet := Lookup(settings, "projects", folder, "trust_level").(string); isSet {
			return level
		}
	}
	return ""
}

// Folders returns those that have a layer of settings, with its rules, hooks and roles. The project's count only if it is trusted.
func (s Start) Folders(trusted bool) []string {
	return append([]string{SystemFolder, s.Own}, s.projectLayers(trusted)...)
}

func (s Start) projectLayers(trusted bool) (folders []string) {
	for _, folder := range s.Project() {
		if folder = filepath.Join(folder, ".codex"); trusted && folder != s.Own {
			folders = append(folders, folder)
		}
	}
	return folders
}

// Rules returns the files that say which commands are allowed.
func (s Start) Rules(trusted bool) (paths []string) {
	for _, folder := range s.Folders(trusted) {
		entries, _ := os.ReadDir(filepath.Join(folder, "rules"))
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".rules" {
				paths = append(paths, filepath.Join(folder, "rules", entry.Name()))
			}
		}
	}
	return paths
}

// Settings merges every layer.
func (s Start) Settings(trusted bool) Table {
	var files []string
	for _, folder := range s.projectLayers(trusted) {
		files = append(files, filepath.Join(folder, "config.toml"))
	}
	return s.merged(files)
}

// merged leaves out a file that cannot be parsed, of which Codex itself complains.
func (s Start) merged(projectFiles []string) Table {
	settings := Table{}
	for _, path := range slices.Concat([]string{SystemFolder + "/config.toml", s.UserFile(), s.ProfileFile()}, projectFiles) {
		Layer(settings, readTable(path))
	}
	Layer(settings, s.Overridden())
	Layer(settings, readTable(SystemFolder+"/managed_config.toml"))
	return settings
}

func readTable(path string) (table Table) {
	if toml.Unmarshal(read(path), &table) != nil {
		return nil
	}
	return table
}

// Overridden is the layer that --config makes. A value that is no TOML is a text.
func (s Start) Overridden() Table {
	layer := Table{}
	for _, override := range s.Overrides {
		key, text, _ := strings.Cut(override, "=")
		var parsed struct{ Value any }
		if toml.Unmarshal([]byte("Value = "+text), &parsed) != nil {
			parsed.Value = strings.Trim(text, ` "'`)
		}
		for _, name := range slices.Backward(strings.Split(strings.TrimSpace(key), ".")) {
			parsed.Value = Table{name: parsed.Value}
		}
		nested, _ := parsed.Value.(Table)
		merge(layer, nested)
	}
	return layer
}

// Layer puts a layer over some settings. Of the two ways to choose a sandbox, the one in the upper layer counts.
func Layer(settings, upper Table) {
	if upper["sandbox_mode"] != nil || upper["default_permissions"] != nil {
		maps.DeleteFunc(settings, func(key string, _ any) bool { return key == "sandbox_mode" || key == "default_permissions" })
	}
	merge(settings, upper)
}

func merge(lower, upper Table) {
	for key, value := range upper {
		table, isTable := value.(Table)
		if below, isTableToo := lower[key].(Table); isTable && isTableToo {
			merge(below, table)
		} else {
			lower[key] = value
		}
	}
}

// Lookup returns the value below some keys, or nil.
func Lookup(value any, keys ...string) any {
	for _, key := range keys {
		table, _ := value.(Table)
		value = table[key]
	}
	return value
}
