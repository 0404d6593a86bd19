package search

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

// repository is what decides which programs git runs in one repository.
type repository struct {
	// tree is the folder in which git runs them.
	tree  string
	hooks []survey.Hook
	// settings are those of all its configuration files.
	settings []gitSetting
	// submodules are the places of their .git, whether or not they are checked out.
	submodules []string
}

// maxConfigs ends a loop of includes.
const maxConfigs = 256

// readRepository takes a .git, which need not exist, or a repository's own folder. The user's own
// configuration files apply to it too.
func readRepository(path, home string, ownConfigs []string) repository {
	r := repository{tree: filepath.Dir(path)}
	add := func(path string, kind survey.HookKind) {
		r.hooks = append(r.hooks, survey.Hook{Path: path, Kind: kind})
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		add(path, survey.Script)
		if target, found := strings.CutPrefix(ReadSmall(path), "gitdir: "); found {
			path = StartingAt(r.tree, target)
		} else if err == nil {
			return r
		}
	}
	if _, err := os.Lstat(path + "/HEAD"); err != nil {
		// It is no repository, and must not become one.
		add(path, survey.Script)
		add(path+"/hooks", survey.GitHooks)
		add(path+"/config", survey.GitConfig)
		add(path+"/commondir", survey.GitCommonDir)
		return r
	}
	add(path+"/commondir", survey.GitCommonDir)
	common := path
	if target := ReadSmall(path + "/commondir"); target != "" {
		common = StartingAt(path, target)
	}
	add(common+"/hooks", survey.GitHooks)
	configs := append([]string{common + "/config"}, ownConfigs...)
	for i := 0; i < len(configs) && i < maxConfigs; i++ {
		add(configs[i], survey.GitConfig)
		for _, s := range gitSettings(ReadSmall(configs[i])) {
			s.file = configs[i]
			r.settings = append(r.settings, s)
			if rest, found := strings.CutPrefix(s.value, "~/"); found {
				s.value = home + "/" + rest
			}
			switch {
			case s.value == "":
			case s.section == "core" && s.name == "hookspath":
				folder := StartingAt(r.tree, strings.TrimRight(s.value, "/"))
				if add(folder, survey.GitHooks); filepath.Base(folder) == "_" {
					// These are husky's stubs, each of which runs its namesake in the folder above.
					add(filepath.Dir(folder), survey.GitHooks)
				}
			case s.name == "path" && (s.section == "include" || s.section == "includeif"):
				configs = append(configs, StartingAt(filepath.Dir(configs[i]), s.value))
			case s.section == "extensions" && s.name == "worktreeconfig":
				configs = append(configs, path+"/config.worktree")
			}
		}
	}
	for _, s := range gitSettings(ReadSmall(r.tree + "/.gitmodules")) {
		if s.section == "submodule" && s.name == "path" && filepath.IsLocal(s.value) {
			r.submodules = append(r.submodules, filepath.Join(r.tree, s.value, ".git"))
		}
	}
	return r
}

// StartingAt does not clean the path, as ".." after a link leads elsewhere.
func StartingAt(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return folder + "/" + path
}

// maxSmall bounds a file of settings.
const maxSmall = 1 << 20

// ReadSmall returns the start of a regular file of settings, or "".
func ReadSmall(path string) string {
	return strings.TrimRight(strings.TrimPrefix(userfile.Head(path, maxSmall), "\ufeff"), "\r\n")
}
