package software

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

const (
	codexPackage    = "@openai/codex"
	maxManifestSize = 1 << 20
)

// manifest is a package.json.
type manifest struct {
	Name    string            `json:"name"`
	Version string            `json:"version"`
	Bin     map[string]string `json:"bin"`

	folder string
}

// provides reports whether the package installs the script at path as command.
func (m manifest) provides(command, path string) bool {
	return filepath.Join(m.folder, m.Bin[command]) == path
}

// findManifest returns the manifest of the npm package that holds path, if it has that name.
func findManifest(path, name string) (manifest, bool) {
	for folder := filepath.Dir(path); filepath.Base(folder) != "node_modules"; folder = filepath.Dir(folder) {
		if m, ok := readManifest(folder, "package.json"); ok && m.Name != "" {
			return m, m.Name == name
		}
		if folder == filepath.Dir(folder) {
			break
		}
	}
	return manifest{}, false
}

func readManifest(folder, name string) (manifest, bool) {
	m := manifest{folder: folder}
	err := json.NewDecoder(strings.NewReader(userfile.Head(filepath.Join(folder, name), maxManifestSize))).Decode(&m)
	return m, err == nil
}

// Codex's native binary comes in a package with a version such as 0.177.3-linux-x64.
var platformSuffix = pattern(`-(linux|darwin|win32)-\w+$`)

// npmVersion returns the version of the named package if it holds path, or "".
func npmVersion(path, name string) string {
	m, ok := findManifest(path, name)
	if !ok && name == codexPackage { // outside npm, Codex keeps a manifest of its own above bin/
		m, ok = readManifest(filepath.Dir(filepath.Dir(path)), "codex-package.json")
	}
	if !ok {
		return ""
	}
	return versionAfter("", platformSuffix().ReplaceAllString(m.Version, ""))
}
