// Package claude reads Claude Code's settings.json, for the sandbox that its shell commands run in.
package claude

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/config/srt"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
	"github.com/sandcheck/sandcheck/record"
)

// Recognises reports whether a file looks like Claude Code's settings.
func Recognises(top manifest.Top) bool {
	if top.Syntax != manifest.SyntaxJSON || top.List {
		return false
	}
	// An editor's settings.json has the same name, so the name alone settles nothing.
	named := slices.Contains([]string{"settings.json", "settings.local.json", "managed-settings.json"}, top.Name)
	return top.HasBelow("sandbox", "enabled", "filesystem", "network", "excludedCommands", "allowUnsandboxedCommands", "autoAllowBashIfSandboxed", "failIfUnavailable") ||
		top.HasBelow("permissions", "allow", "deny", "ask", "defaultMode", "additionalDirectories") ||
		top.HasAny("apiKeyHelper", "enabledPlugins", "statusLine", "includeCoAuthoredBy", "cleanupPeriodDays", "enableAllProjectMcpServers") ||
		named && top.HasAny("sandbox", "permissions", "env", "hooks")
}

// Read returns the sandbox of shell commands, and then one with no confinement for each key that
// lets commands round it with nobody asked.
func Read(source manifest.Source) ([]manifest.Sandbox, error) {
	top, err := tree.JSON(source)
	if err != nil {
		return nil, err
	}
	f := file{source: source, top: top, sandbox: top.Get("sandbox"), permissions: top.Get("permissions")}
	// The rules are read even if they are off, so that a fault in them shows before they are turned on.
	confined, waysRound := f.confined()
	sandboxes := []manifest.Sandbox{confined.Sandbox}
	if enabled := f.sandbox.Get("enabled"); !enabled.IsTrue() {
		sandboxes, waysRound = []manifest.Sandbox{f.unconfined(enabled.Line).Sandbox}, nil
	}
	for _, key := range waysRound {
		outside := f.unconfined(key.Line)
		outside.Name = key.Key
		sandboxes = append(sandboxes, outside.Sandbox)
	}
	if err := top.Err(); err != nil {
		return nil, err
	}
	return sandboxes, nil
}

type file struct {
	source                    manifest.Source
	top, sandbox, permissions *tree.Value
}

func (f file) unconfined(line int) *wrapper.Sandbox {
	s := wrapper.Unconfined(f.source, record.ClaudeCode, line)
	s.Assume("this is the only settings file; Claude Code merges the user's, the project's, local and managed settings and its flags")
	if env := f.top.Get("env"); env.IsSet() {
		s.SetVariables(env.Line, slices.DeleteFunc(slices.Clone(env.Members()), f.isWithheld))
	}
	return s
}

// isWithheld reports whether the sandbox removes a variable. One that it only masks is still set.
func (f file) isWithheld(variable *tree.Value) bool {
	return f.sandbox.Get("enabled").IsTrue() && slices.ContainsFunc(f.sandbox.Get("credentials").Get("envVars").Items(), func(entry *tree.Value) bool {
		return entry.Get("name").Text() == variable.Key && entry.Get("mode").OneOf("deny", "mask") == "deny"
	})
}

func (f file) confined() (s *wrapper.Sandbox, waysRound []*tree.Value) {
	enabled := f.sandbox.Get("enabled")
	s = f.unconfined(enabled.Line)
	s.Assume("only shell commands matter: Claude Code's file and web tools, hooks and MCP servers run outside the sandbox")
	policy := srt.ReadPolicy(s, f.sandbox, f.sandboxPath)
	f.addPaths(s, policy, enabled.Line)
	f.addDomains(s, policy)
	f.addPermissionRules(policy)

	if excluded := f.sandbox.Get("excludedCommands"); len(excluded.Texts()) > 0 {
		waysRound = append(waysRound, excluded)
	}
	if retry := f.sandbox.Get("allowUnsandboxedCommands"); !retry.IsFalse() && f.asksNobody() {
		waysRound = append(waysRound, retry)
	} else if !retry.IsFalse() {
		s.NoteUnknown(retry.Line, "a command runs outside the sandbox if that is approved, unless sandbox.allowUnsandboxedCommands is false", controls.NamespacesSection)
	}
	if strict := f.sandbox.Get("failIfUnavailable"); !strict.IsTrue() {
		s.NoteUnknown(strict.Line, "where the sandbox cannot start, commands run without it, unless sandbox.failIfUnavailable is true", controls.NamespacesSection)
	}
	if nested := f.sandbox.Get("allowNestedUserNamespaces"); nested.IsTrue() {
		s.NoteUnknown(nested.Line, "with allowNestedUserNamespaces, the denials within a writable folder cannot be relied on", controls.MountsSection)
	}
	repositories, limits := f.sandbox.Get("allowNewRepositories"), f.sandbox.Get("limits")
	policy.NoteMacOS(repositories, repositories.IsTrue())
	policy.NoteMacOS(limits, limits.OneOf("all", "network") == "network")
	f.sandbox.Pass(tree.Boolean, "autoAllowBashIfSandboxed", "allowManagedExcludedCommandsOnly")
	policy.Apply()
	return s, waysRound
}

// asksNobody reports whether any shell command may run with no prompt.
func (f file) asksNobody() bool {
	return f.permissions.Get("defaultMode").Text() == "bypassPermissions" ||
		slices.ContainsFunc(f.permissions.Get("allow").Texts(), func(rule string) bool { return rule == "Bash" || rule == "Bash(*)" })
}
