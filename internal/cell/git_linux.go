package cell

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func isRepository(folder string) bool {
	_, err := os.Lstat(folder + "/commondir")
	return err == nil || isFolder(folder+"/objects")
}

// gitHooks returns what decides which programs git runs, given a .git or a repository's own folder.
func gitHooks(path, home string) []hook {
	tree := filepath.Dir(path)
	var hooks []hook
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		hooks = append(hooks, hook{path, emptyFolder})
		target, found := strings.CutPrefix(readSmall(path), "gitdir: ")
		if !found {
			return hooks
		}
		path = startingAt(tree, target)
	}
	if _, err := os.Lstat(path + "/HEAD"); err != nil {
		// It is no repository, and must not become one.
		return append(hooks, hook{path, emptyFolder})
	}
	hooks = append(hooks, hook{path + "/commondir", ownCommonDir})
	common := path
	if target := readSmall(path + "/commondir"); target != "" {
		common = startingAt(path, target)
	}
	folders, configs := []string{common + "/hooks"}, []string{common + "/config"}
	for i := 0; i < len(configs) && i < maxConfigs; i++ {
		hooks = append(hooks, hook{configs[i], emptyFile})
		for _, s := range gitSettings(readSmall(configs[i])) {
			if rest, found := strings.CutPrefix(s.value, "~/"); found {
				s.value = home + "/" + rest
			}
			switch {
			case s.value == "":
			case s.section == "core" && s.name == "hookspath":
				folders = append(folders, startingAt(tree, s.value))
			case s.name == "path" && (s.section == "include" || s.section == "includeif"):
				configs = append(configs, startingAt(filepath.Dir(configs[i]), s.value))
			case s.section == "extensions" && s.name == "worktreeconfig":
				configs = append(configs, path+"/config.worktree")
			}
		}
	}
	for _, folder := range folders {
		hooks = append(hooks, hook{folder, emptyFolder})
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.Type()&os.ModeSymlink != 0 {
				hooks = append(hooks, hook{folder + "/" + entry.Name(), emptyFolder})
			}
		}
	}
	return hooks
}

// maxConfigs ends a loop of includes.
const maxConfigs = 64

// startingAt does not clean the path, as ".." after a link leads elsewhere.
func startingAt(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return folder + "/" + path
}

// readSmall cannot be stalled or flooded by what an earlier workload left.
func readSmall(path string) string {
	const limit = 1 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	return strings.TrimRight(string(text), "\r\n")
}

type gitSetting struct{ section, name, value string }

// gitSettings reads the settings that fit on one line. Sections and names are in lower case.
func gitSettings(config string) (settings []gitSetting) {
	var section string
	for line := range strings.Lines(strings.TrimPrefix(config, "\ufeff")) {
		line = strings.TrimSpace(line)
		if header, found := strings.CutPrefix(line, "["); found {
			header, line, _ = strings.Cut(header, "]")
			section, _, _ = strings.Cut(strings.ToLower(header), " ")
		}
		name, value, _ := strings.Cut(line, "=")
		var plain strings.Builder
		for quoted, i := false, 0; i < len(value) && (quoted || value[i] != '#' && value[i] != ';'); i++ {
			switch {
			case value[i] == '"':
				quoted = !quoted
			case value[i] == '\\' && i+1 < len(value):
				i++
				plain.WriteByte(value[i])
			default:
				plain.WriteByte(value[i])
			}
		}
		settings = append(settings, gitSetting{section, strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(plain.String())})
	}
	return settings
}
