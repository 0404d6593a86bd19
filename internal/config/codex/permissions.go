package codex

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
)

// The built-in permission profiles.
const (
	readOnly   = ":read-only"
	workspace  = ":workspace"
	fullAccess = ":danger-full-access"
)

// permissions are what a sandbox mode or a permission profile grants.
type permissions struct {
	paths map[string]wrapper.Rule
	// inRoots has rules for paths that are relative to each of the roots.
	inRoots map[string]wrapper.Rule
	roots   map[string]bool
	network network
}

func (c settings) builtIn(name string, line int) *permissions {
	p := &permissions{
		paths: map[string]wrapper.Rule{}, inRoots: map[string]wrapper.Rule{}, roots: map[string]bool{c.source.Workspace: true},
		network: network{line: line, domains: map[string]bool{}},
	}
	writable := wrapper.Rule{Access: wrapper.Writable, Line: line}
	switch name {
	case fullAccess:
		p.paths["/"], p.network.enabled = writable, true
	case workspace:
		p.inRoots["."] = writable
		for _, folder := range append(c.special(":tmpdir"), "/tmp") {
			p.paths[folder] = writable
		}
		fallthrough
	case readOnly:
		p.paths["/"] = wrapper.Rule{Access: wrapper.ReadOnly, Line: line}
	default:
		p.paths["/"] = wrapper.Rule{Access: wrapper.Hidden, Line: line}
	}
	return p
}

// byMode reads sandbox_mode and sandbox_workspace_write.
func (c settings) byMode(s *wrapper.Sandbox) *permissions {
	mode, extra := c.get("sandbox_mode"), c.get("sandbox_workspace_write")
	p := c.builtIn(workspace, mode.Line)
	if access := extra.Get("network_access"); access.IsTrue() {
		p.network.enabled, p.network.line = true, access.Line
	}
	noTmp, noTmpdir := extra.Get("exclude_slash_tmp").IsTrue(), extra.Get("exclude_tmpdir_env_var").IsTrue()
	maps.DeleteFunc(p.paths, func(name string, _ wrapper.Rule) bool {
		return name != "/" && (name != "/tmp" || noTmp) && (noTmpdir || !slices.Contains(c.special(":tmpdir"), name))
	})
	for _, root := range extra.Get("writable_roots").Items() {
		p.paths[c.source.Resolve(c.source.Folder, root.Text())] = wrapper.Rule{Access: wrapper.Writable, Line: root.Line}
	}
	switch mode.OneOf("read-only", "workspace-write", "danger-full-access") {
	case "read-only":
		return c.builtIn(readOnly, mode.Line)
	case "danger-full-access":
		return c.builtIn(fullAccess, mode.Line)
	case "":
		s.Assume("the workspace is trusted, so the default is workspace-write; until Codex has asked about that, it is read-only")
	}
	s.NoteUnknownKeys(extra, controls.MountsSection, controls.NetworkSection)
	c.readProxy(s, &p.network)
	return p
}

// named reads a permission profile, with all that it extends. The value at is where it is named.
func (c settings) named(s *wrapper.Sandbox, name string, at *tree.Value) *permissions {
	var chain []*tree.Value
	for name != "" && !strings.HasPrefix(name, ":") {
		profile := c.top.Get("permissions").Get(name)
		if !profile.IsSet() {
			at.Refuse("names %q, and the file has no such table under permissions", name)
			break
		} else if slices.Contains(chain, profile) {
			at.Refuse("makes %q extend itself", name)
			break
		}
		chain, at = append(chain, profile), profile.Get("extends")
		name = at.Text()
	}
	if strings.HasPrefix(name, ":") && name != readOnly && name != workspace && (name != fullAccess || len(chain) > 0) {
		at.Refuse("cannot be %q: use %s, %s or a profile of the file", name, readOnly, workspace)
	}
	p := c.builtIn(name, at.Line)
	for _, profile := range slices.Backward(chain) {
		for _, root := range profile.Get("workspace_roots").Members() {
			folder := c.source.Resolve(c.source.Workspace, root.Key)
			p.roots[folder] = root.IsTrue() || folder == c.source.Workspace
		}
		c.readFilesystem(s, p, profile.Get("filesystem"))
		if enabled := profile.Get("network").Get("enabled"); enabled.IsSet() {
			p.network.enabled, p.network.line = enabled.IsTrue(), enabled.Line
		}
		p.network.read(s, profile.Get("network"))
		s.NoteUnknownKeys(profile, wrapper.Boundary()...)
	}
	if name != fullAccess {
		c.readProxy(s, &p.network)
	}
	return p
}

func (c settings) readFilesystem(s *wrapper.Sandbox, p *permissions, filesystem *tree.Value) {
	for _, entry := range filesystem.Members() {
		switch {
		case entry.Key == "glob_scan_max_depth":
			entry.Is(tree.Number)
		case entry.Kind == tree.Mapping:
			for _, below := range entry.Members() {
				if path.IsAbs(below.Key) || slices.Contains(strings.Split(below.Key, "/"), "..") {
					below.Refuse("must be a path below %s", entry.Key)
				}
				c.addRule(s, p, entry.Key, below.Key, below)
			}
		default:
			c.addRule(s, p, entry.Key, ".", entry)
		}
	}
}

func (c settings) addRule(s *wrapper.Sandbox, p *permissions, base, below string, value *tree.Value) {
	rule := wrapper.Rule{Line: value.Line}
	switch value.OneOf("read", "write", "deny", "none") {
	case "read":
		rule.Access = wrapper.ReadOnly
	case "write":
		rule.Access = wrapper.Writable
	}
	base, below = wrapper.Subtree(base), wrapper.Subtree(below)
	inRoots := base == ":workspace_roots" || base == ":project_roots"
	switch {
	case inRoots && wrapper.IsPattern(below):
		s.SkipPattern(value.Line, value.Key, c.source.Workspace)
	case inRoots:
		p.inRoots[path.Clean(below)] = rule
	case wrapper.IsPattern(base + below):
		s.SkipPattern(value.Line, value.Key, c.source.Resolve("/", base))
	case slices.Contains([]string{":root", ":minimal", ":slash_tmp", ":tmpdir"}, base):
		for _, folder := range c.special(base) {
			p.paths[path.Join(folder, below)] = rule
		}
	case strings.HasPrefix(base, ":"):
		s.NoteUnknown(value.Line, "sandcheck does not know the special path "+base+", which is misspelt or new", controls.MountsSection)
	case path.IsAbs(c.source.Resolve("", base)):
		p.paths[path.Join(c.source.Resolve("", base), below)] = rule
	default:
		value.Refuse(`must be an absolute path, or start with ~/; a relative one goes under ":workspace_roots"`)
	}
}

// special returns the paths that one of Codex's own names stands for.
func (c settings) special(name string) []string {
	switch name {
	case ":root":
		return []string{"/"}
	case ":minimal":
		return []string{"/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store"}
	case ":slash_tmp":
		return []string{"/tmp"}
	}
	if folder, _ := c.source.Variable("TMPDIR"); path.IsAbs(folder) {
		return []string{path.Clean(folder)}
	}
	return nil
}

// rules gives every rule an absolute path, and adds those that Codex makes by itself.
func (p *permissions) rules() map[string]wrapper.Rule {
	rules := maps.Clone(p.paths)
	for _, root := range slices.Sorted(maps.Keys(p.roots)) {
		for below, rule := range p.inRoots {
			// Of two rules for one path, a denial wins, and then a write.
			name := path.Join(root, below)
			if old, found := rules[name]; p.roots[root] && (!found || rule.Access == wrapper.Hidden || old.Access == wrapper.ReadOnly) {
				rules[name] = rule
			}
		}
	}
	for folder, rule := range maps.Clone(rules) {
		for _, name := range []string{".git", ".agents", ".codex", ".aws"} {
			if _, found := rules[path.Join(folder, name)]; !found && rule.Access == wrapper.Writable {
				rules[path.Join(folder, name)] = wrapper.Rule{Access: wrapper.ReadOnly, Line: rule.Line}
			}
		}
	}
	return rules
}

// apply confines the sandbox as Codex would, and reports whether there is any confinement.
func (p *permissions) apply(s *wrapper.Sandbox, line int) bool {
	restricts := func(rule wrapper.Rule) bool { return rule.Access != wrapper.Writable }
	open := !slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Values(p.paths)), maps.Values(p.inRoots)), restricts)
	reach := p.network.apply(s)
	switch {
	case open && reach == controls.SharesHosts:
		return false
	case open && reach == controls.ReachesNothing:
		// With no path to guard, Codex leaves bubblewrap out and stops the network by its filter alone.
		s.Controls.Escalation.NoNewPrivs = true
	case reach == controls.SharesHosts:
		s.Confine(line, controls.IPCNamespace)
		s.Mount(line, p.rules())
	default:
		s.Confine(line, controls.IPCNamespace, controls.NetworkNamespace)
		s.Mount(line, p.rules())
	}
	s.Filter(line)
	return true
}
