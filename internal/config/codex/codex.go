// Package codex reads Codex's config.toml, as version 0.177 applies it on Linux. The profiles of
// earlier versions are read too.
package codex

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
	"github.com/sandcheck/sandcheck/record"
)

// maxProfiles bounds the records that one file gives.
const maxProfiles = 100

// Recognises reports whether a file looks like Codex's configuration.
func Recognises(top manifest.Top) bool {
	return top.Syntax == manifest.SyntaxTOML && (top.HasAny(
		"sandbox_mode", "sandbox_workspace_write", "default_permissions", "approval_policy", "shell_environment_policy",
		"mcp_servers", "model_provider", "model_providers", "model_reasoning_effort",
	) || strings.HasSuffix(top.Name, "config.toml") && top.HasAny("model", "permissions", "profiles", "projects"))
}

// Read returns the sandbox that Codex uses by default, and then the others that the file offers.
func Read(source manifest.Source) ([]manifest.Sandbox, error) {
	top, err := tree.TOML(source)
	if err != nil {
		return nil, err
	}
	for _, table := range []*tree.Value{top.Get("profiles"), top.Get("permissions")} {
		if count := len(table.Members()); count > maxProfiles {
			return nil, source.Errorf(table.Line, "%s has %d profiles, and the limit is %d", table.Key, count, maxProfiles)
		}
	}
	base := settings{source: source, top: top, overrides: top}
	chosen := base
	if name := top.Get("profile"); name.Is(tree.Text) {
		if chosen.overrides = top.Get("profiles").Get(name.Text()); !chosen.overrides.IsSet() {
			name.Refuse("names %q, and the file has no such table under profiles", name.Text())
		}
	}
	sandboxes := chosen.sandboxes("")
	for _, profile := range top.Get("profiles").Members() {
		other := settings{source: source, top: top, overrides: profile}
		// Another profile also changes the sandbox by not having the chosen one's settings.
		if profile != chosen.overrides && (other.changesSandbox() || chosen.changesSandbox()) {
			sandboxes = append(sandboxes, other.sandboxes("profiles."+profile.Key)...)
		}
	}
	for _, profile := range top.Get("permissions").Members() {
		if profile.Key != chosen.get("default_permissions").Text() {
			sandboxes = append(sandboxes, base.sandbox("permissions."+profile.Key, profile.Line, func(s *wrapper.Sandbox) *permissions {
				return base.named(s, profile.Key, profile)
			}))
		}
	}
	if err := top.Err(); err != nil {
		return nil, err
	}
	return sandboxes, nil
}

// settings are the file's keys, as one of its profiles overrides them.
type settings struct {
	source         manifest.Source
	top, overrides *tree.Value
}

func (c settings) get(key string) *tree.Value {
	if value := c.overrides.Get(key); value.IsSet() {
		return value
	}
	return c.top.Get(key)
}

func (c settings) changesSandbox() bool {
	return c.overrides != c.top && slices.ContainsFunc(
		[]string{"sandbox_mode", "sandbox_workspace_write", "default_permissions", "approval_policy", "shell_environment_policy"},
		func(key string) bool { return c.overrides.Get(key).IsSet() })
}

// sandboxes returns two where both ways of choosing a sandbox are used: which wins depends on the
// version, and on how Codex is started.
func (c settings) sandboxes(name string) (list []manifest.Sandbox) {
	mode, profile := c.get("sandbox_mode"), c.get("default_permissions")
	if profile.IsSet() {
		list = append(list, c.sandbox(name, profile.Line, func(s *wrapper.Sandbox) *permissions { return c.named(s, profile.Text(), profile) }))
		name = strings.TrimPrefix(name+".sandbox_mode", ".")
	}
	if mode.IsSet() || !profile.IsSet() {
		list = append(list, c.sandbox(name, mode.Line, c.byMode))
	}
	return list
}

func (c settings) sandbox(name string, line int, read func(*wrapper.Sandbox) *permissions) manifest.Sandbox {
	s := wrapper.Unconfined(c.source, record.Codex, line)
	s.Name = name
	s.Assume("this is the only configuration; Codex merges the user's, the project's and managed files and its flags")
	if granted := read(s); granted.apply(s, line) {
		c.noteUnknownApprovals(s)
	}
	c.applyEnvironment(s)
	var servers []string
	for _, server := range c.top.Get("mcp_servers").Members() {
		if !server.Get("enabled").IsFalse() {
			servers = append(servers, server.Key)
		}
	}
	if len(servers) > 0 {
		s.Assume("the MCP servers, which run outside the sandbox, give no way round it: %s", strings.Join(servers, ", "))
	}
	for _, key := range c.top.Unknown() {
		if lower := strings.ToLower(key.Key); strings.HasPrefix(lower, "sandbox") || strings.HasPrefix(lower, "default_perm") {
			s.NoteUnknown(key.Line, "sandcheck does not know the key "+key.Key+", which is misspelt or new", wrapper.Boundary()...)
		}
	}
	return s.Sandbox
}

func (c settings) noteUnknownApprovals(s *wrapper.Sandbox) {
	policy := c.get("approval_policy")
	if policy.Kind == tree.Mapping {
		granular := policy.Get("granular")
		if granular.Get("sandbox_approval").IsFalse() && !granular.Get("request_permissions").IsTrue() && !granular.Get("rules").IsTrue() {
			return
		}
	} else if policy.OneOf("untrusted", "on-failure", "on-request", "never") == "never" {
		s.Assume("no rule in Codex's rules folders allows a command, which would then run outside the sandbox")
		return
	}
	s.NoteUnknown(policy.Line, `a command runs outside the sandbox if that is approved, unless approval_policy is "never"`, controls.NamespacesSection)
}
