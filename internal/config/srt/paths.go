package srt

import (
	"path"

	"github.com/sandcheck/sandcheck/internal/config/wrapper"
)

// protected returns the paths of the working folder that srt never lets a command write.
func (p *Policy) protected() []string {
	names := []string{
		".gitconfig", ".gitmodules", ".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".ripgreprc", ".mcp.json",
		".vscode", ".idea", ".claude/commands", ".claude/agents", ".git/hooks",
	}
	if !p.AllowGitConfig {
		names = append(names, ".git/config")
	}
	return names
}

func (p *Policy) applyPaths() {
	s, filesystem := p.sandbox, p.settings.Get("filesystem")
	if disabled := filesystem.Get("disabled"); disabled.IsTrue() {
		s.Mount(disabled.Line, map[string]wrapper.Rule{"/": {Access: wrapper.Writable, Line: disabled.Line}})
		return
	}
	for _, name := range p.protected() {
		p.DenyWrite[path.Join(s.Source.Workspace, name)] = filesystem.Line
	}
	rules := map[string]wrapper.Rule{}
	for _, list := range []wrapper.Paths{{"/": filesystem.Get("denyRead").Line}, p.DenyWrite, p.AllowRead, p.DenyRead, p.AllowWrite} {
		for name, line := range list {
			rules[name] = wrapper.Rule{Access: p.access(name), Line: line}
		}
	}
	s.Mount(filesystem.Line, rules)
	s.Assume("the workspace has a .git folder; where it has none, a command may make one, with hooks")
	s.Assume("nothing that matters is in /tmp/claude, ~/.npm/_logs or ~/.claude/debug, which srt makes writable where they exist")
}

// access gives srt's precedence: any denyWrite beats allowWrite, but a path that is allowed at or
// below a denyRead shows again.
func (p *Policy) access(name string) wrapper.Access {
	hidden := wrapper.Nearest(p.DenyRead, name)
	allows := func(list wrapper.Paths) bool {
		nearest := wrapper.Nearest(list, name)
		return nearest != "" && len(nearest) >= len(hidden)
	}
	switch {
	case allows(p.AllowWrite) && wrapper.Nearest(p.DenyWrite, name) == "":
		return wrapper.Writable
	case hidden == "" || allows(p.AllowWrite) || allows(p.AllowRead):
		return wrapper.ReadOnly
	}
	return wrapper.Hidden
}
