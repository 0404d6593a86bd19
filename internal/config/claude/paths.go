package claude

import (
	"path"
	"strings"

	"github.com/sandcheck/sandcheck/internal/config/srt"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
)

// root returns the folder that the file's relative paths start from: ~/.claude for the user's
// settings, and otherwise the project, for which the workspace stands.
func (f file) root() string {
	if f.source.Path != "-" && f.source.Folder == path.Join(f.source.Home, ".claude") {
		return f.source.Folder
	}
	return f.source.Workspace
}

// sandboxPath resolves a path under "sandbox", where "/x" and "//x" are both absolute.
func (f file) sandboxPath(name string) string { return f.source.Resolve(f.root(), name) }

// rulePath resolves the path of a permission rule, where only "//x" is absolute.
func (f file) rulePath(name string) string {
	if strings.HasPrefix(name, "/") && !strings.HasPrefix(name, "//") {
		return path.Join(f.root(), name)
	}
	return f.workingPath(name)
}

func (f file) workingPath(name string) string { return f.source.Resolve(f.source.Workspace, name) }

func (f file) addPaths(s *wrapper.Sandbox, policy *srt.Policy, line int) {
	filesystem := f.sandbox.Get("filesystem")
	filesystem.Pass(tree.Boolean, "allowManagedReadPathsOnly")
	policy.AllowWrite[f.source.Workspace] = line
	for _, folder := range f.permissions.Get("additionalDirectories").Items() {
		policy.AddEntry(policy.AllowWrite, folder, f.workingPath)
	}
	for _, entry := range filesystem.Get("allow").Items() {
		policy.AddEntry(policy.AllowWrite, field(entry, "path"), f.sandboxPath)
	}
	// A path to ask about stays closed until someone says yes.
	for _, entry := range append(filesystem.Get("deny").Items(), filesystem.Get("ask").Items()...) {
		policy.AddEntry(policy.DenyWrite, field(entry, "path"), f.sandboxPath)
		if entry.Kind != tree.Mapping || entry.Get("access").OneOf("write") == "" {
			policy.AddEntry(policy.DenyRead, field(entry, "path"), f.sandboxPath)
		}
	}
	if block := f.permissions.Get("blockReadsOutsideWorkingDirectories"); block.IsTrue() && !filesystem.Get("allowManagedReadPathsOnly").IsTrue() {
		for _, folder := range []string{f.source.Home, "/Users", "/home", "/root", "/Volumes", "/mnt", "/media", "/run/media", "/srv"} {
			policy.DenyRead[folder] = block.Line
		}
		policy.AllowRead[path.Join(f.source.Home, ".gitconfig")] = block.Line
	}
	if f.sandbox.Get("credentials").Get("preset").OneOf("standard", "none") != "none" {
		s.Assume("only the file's own rules hide credentials; recent versions also hide some stores, such as ~/.ssh and ~/.aws, by themselves")
	}
	// Claude Code keeps commands from the files that it loads settings and code from.
	for _, folder := range []string{f.source.Workspace, f.source.Home} {
		for _, name := range []string{"settings.json", "settings.local.json", "skills", "agents", "commands", "hooks"} {
			policy.DenyWrite[path.Join(folder, ".claude", name)] = line
		}
	}
	policy.DenyWrite[path.Join(f.source.Home, ".claude.json")] = line
}

// field returns an entry that is written bare, or the key that holds it in the long form.
func field(entry *tree.Value, key string) *tree.Value {
	if entry.Kind == tree.Mapping {
		return entry.Get(key)
	}
	return entry
}
