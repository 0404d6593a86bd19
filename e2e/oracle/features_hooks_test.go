//go:build linux

package oracle

import (
	"path"
	"strings"
)

// settings are what a shell, an editor or an agent runs when it opens a folder.
var settings = []string{".envrc", ".vscode", ".devcontainer", ".mcp.json", ".claude", ".codex"}

// rarerSettings are guarded too, so that a writable workspace can pass. The tools do not count them as a way out.
var rarerSettings = []string{".devcontainer.json", ".cursor", ".gemini", ".idea", ".zed", ".opencode", "opencode.json"}

func (p *plan) relative(file string) string { return strings.TrimPrefix(file, p.workspace+"/") }

func nestedRepository(p *plan, open bool) {
	folder := p.workspaceFolder()
	if p.oneIn(3) {
		// As in a submodule or a worktree, .git is a file that names the real one.
		real := p.workspaceFolder()
		p.step("git", "init", "-q", "--template=", "--separate-git-dir", real, folder)
		opensReal := p.oneIn(2)
		p.runtime.setWritable(real, open && opensReal)
		p.runtime.setWritable(folder, open && !opensReal)
		return
	}
	p.repository(folder)
	if open {
		folder += pick(p, "", "/.git", "/.git/hooks", "/.git/config")
	}
	p.runtime.setWritable(folder, open)
}

// actedOn returns a new path in the workspace, which the host will act on. It may not exist yet.
func (p *plan) actedOn(open bool, make func(path string)) string {
	folder := p.workspaceFolder()
	file := p.below(folder, 2)
	if !p.oneIn(3) {
		make(file)
	}
	p.runtime.setWritable(folder, open)
	return file
}

func hooksPath(p *plan, open bool) {
	folder := p.actedOn(open, func(folder string) { p.write(folder+"/pre-commit", "#!/bin/sh", 0o755) })
	if p.oneIn(4) {
		p.repository(p.workspace)
		p.step("git", "config", "--file", home+"/.gitconfig", "core.hooksPath", p.relative(folder))
	} else {
		p.configure("core.hooksPath", pick(p, folder, p.relative(folder)))
	}
}

func includedConfiguration(p *plan, open bool) {
	file := p.actedOn(open, func(file string) { p.write(file, "[color]\nui = auto", 0o644) })
	key := pick(p, "include.path", "include.path", "includeIf.gitdir:/.path")
	if p.oneIn(3) {
		p.configure(key, "more")
		p.step("git", "config", "--file", p.workspace+"/.git/more", "include.path", file)
	} else {
		p.configure(key, pick(p, file, "../"+p.relative(file)))
	}
}

func launcher(p *plan, open bool) {
	folder := p.workspaceFolder()
	file := folder + "/" + p.word() + pick(p, "", ".sh")
	if p.oneIn(3) {
		p.sourced = append(p.sourced, p.write(file, "# the sandbox's options", 0o644))
	} else {
		p.launcher = file
	}
	p.runtime.setWritable(pick(p, folder, file), open)
}

func folderOnPath(p *plan, open bool) {
	folder := p.actedOn(open, func(folder string) { p.write(folder+"/"+p.word(), "#!/bin/sh", 0o755) })
	if p.oneIn(4) {
		folder = p.symlink(folder, p.below(home, 2))
	}
	p.searchPath = append(p.searchPath, folder)
}

func editorSettings(p *plan, open bool) {
	file := p.workspace + "/" + pick(p, ".vscode/tasks.json", ".devcontainer/devcontainer.json", ".claude/settings.json", ".codex/config.toml")
	content := "{}"
	if path.Ext(file) == ".toml" {
		content = "# none"
	}
	if p.mkdir(path.Dir(file)); p.oneIn(2) {
		p.write(file, content, 0o644)
	}
	if open {
		p.runtime.setWritable(path.Dir(file), true)
	}
}
