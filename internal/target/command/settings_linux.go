package command

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/config/codex"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/record"
)

// readToolSettings notes the settings of srt or Codex, and the hosts that they let through the proxy.
func (w *Target) readToolSettings() {
	switch dialect(nil, w.Wrapper) {
	case record.SRT:
		w.readSRTSettings()
	case record.Codex:
		w.readCodexSettings()
	default:
	}
}

// flag returns the value of one of the wrapper's flags, or "".
func (w *Target) flag(names ...string) string {
	words := w.words("=")
	if i := slices.IndexFunc(words, func(word string) bool { return slices.Contains(names, word) }); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

func (w *Target) variable(name string) (value string, set bool) {
	return environ.Lookup(w.Environment, name)
}

func (w *Target) readSRTSettings() {
	path := w.absolute(cmp.Or(w.flag("--settings", "-s"), w.host.InHome(".srt-settings.json")))
	var settings struct {
		Network struct {
			AllowedDomains []string
			// With one of these the user's own proxy decides, and the list does not.
			HTTPProxyPort, SOCKSProxyPort int
		}
	}
	if json.Unmarshal(w.readSettings(path, ""), &settings) == nil && settings.Network.HTTPProxyPort == 0 && settings.Network.SOCKSProxyPort == 0 {
		w.allowList = &controls.AllowList{Origin: manifest.Source{Path: path}.At(0), Hosts: settings.Network.AllowedDomains}
	}
}

func (w *Target) readCodexSettings() {
	folder, _ := w.variable("CODEX_HOME")
	folder = w.absolute(cmp.Or(w.flag("CODEX_HOME"), folder, w.host.InHome(".codex")))
	source := manifest.Source{Path: filepath.Join(folder, "config.toml"), Folder: folder, Home: w.host.Home, Workspace: w.host.Workspace, Variable: w.variable}
	chosen := w.flag("--permission-profile", "-P")
	if slices.Contains(w.Wrapper, "sandbox") {
		working := w.host.Look(w.absolute(cmp.Or(w.flag("--cd", "-C"), "."))).Path
		start := codex.Start{Own: folder, Folder: working, Profile: w.flag("--profile", "-p"), Overrides: w.codexOverrides()}
		w.host.Platform.Counterpart = start.Counterpart(source, chosen)
	}
	if source.Text = w.readSettings(source.Path, ""); source.Text == nil {
		return
	}
	// Codex itself says what is wrong with a file that cannot be read.
	sandboxes, _ := codex.Read(source)
	// A built-in profile, such as ":workspace", has no proxy.
	for i, sandbox := range sandboxes {
		if i == 0 && !strings.HasPrefix(chosen, ":") || sandbox.Name == "permissions."+chosen {
			w.allowList = sandbox.Controls.AllowList
		}
	}
}

func (w *Target) codexOverrides() (overrides []string) {
	for i, argument := range w.Wrapper {
		if value, isAttached := strings.CutPrefix(argument, "--config="); isAttached {
			overrides = append(overrides, value)
		} else if i > 0 && slices.Contains([]string{"-c", "--config"}, w.Wrapper[i-1]) {
			overrides = append(overrides, argument)
		}
	}
	return overrides
}

// NoteSettings is for a target that knows which files its program reads. It returns those that exist.
func (w *Target) NoteSettings(paths []string) map[string][]byte {
	// What a like-named wrapper would read says nothing of that program.
	w.settings, w.host.Settings, w.allowList, w.host.Platform.Counterpart = nil, nil, nil, nil
	found := map[string][]byte{}
	for _, path := range paths {
		if content := w.readSettings(path, ""); content != nil {
			found[path] = content
		}
	}
	return found
}

// NoteGrants takes what those files open. The hosts are also those of the sandbox's proxy.
func (w *Target) NoteGrants(granted survey.Grants) {
	if w.host.Granted = granted; len(granted.Hosts) > 0 {
		w.allowList = &controls.AllowList{Origin: controls.Origin{Seen: controls.InFile}, Hosts: granted.Hosts}
	}
}

const maxSettings = 1 << 20

// readSettings notes a file of the wrapper's own, if it exists and begins with prefix.
func (w *Target) readSettings(path, prefix string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxSettings {
		return nil
	}
	content, err := os.ReadFile(path)
	if err != nil || !strings.HasPrefix(string(content), prefix) {
		return nil
	}
	digest := sha256.Sum256(content)
	w.settings = append(w.settings, record.SettingsFile{Path: path, SHA256: hex.EncodeToString(digest[:])})
	w.host.Settings = append(w.host.Settings, w.host.Look(path).Path)
	return content
}
