package survey

// Tool is a program of the host that runs what a project's settings tell it to.
type Tool struct {
	// Settings lie in a project. A name that ends in "/" is a folder, all of whose files count.
	Settings []string
	// Usual are those that count as hooks even where there is no sign of the tool.
	Usual []string
	// Traces lie in the home folder of someone who uses it.
	Traces []string
}

// Tools lists editors, agents and the like. Nothing in a workspace tells which of its files they obey.
func Tools() []Tool {
	return []Tool{
		{Usual: []string{".envrc"}},
		{Usual: []string{".vscode/tasks.json"}, Settings: []string{".vscode/settings.json", ".vscode/launch.json", ".vscode/mcp.json"}},
		{Usual: []string{".mcp.json"}},
		{Usual: []string{".claude/settings.json", ".claude/settings.local.json"}, Settings: []string{".claude/hooks/", ".claude/agents/", ".claude/commands/", ".claude/skills/"}},
		{Usual: []string{".codex/config.toml"}, Settings: []string{".codex/hooks.json", ".codex/rules/"}},
		{Settings: []string{".gemini/settings.json", ".gemini/.env", ".gemini/commands/"}, Traces: []string{".gemini"}},
		{Settings: []string{".cursor/mcp.json", ".cursor/hooks.json", ".cursor/cli.json"}, Traces: []string{".cursor"}},
		{
			Settings: []string{"opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/plugin/", ".opencode/plugins/", ".opencode/tool/", ".opencode/tools/"},
			Traces:   []string{".config/opencode"},
		},
		{Settings: []string{".github/hooks/"}, Traces: []string{".copilot"}},
		{Settings: []string{".zed/settings.json", ".zed/tasks.json"}, Traces: []string{".config/zed"}},
		{Settings: []string{".idea/"}},
		{Settings: []string{".devcontainer/"}},
		{Settings: []string{".devcontainer.json"}},
		{Settings: []string{"mise.toml"}},
		{Settings: []string{".mise.toml"}},
		{Settings: []string{".pre-commit-config.yaml"}},
		{Settings: []string{"lefthook.yml"}},
		{Settings: []string{".hg/hgrc"}},
	}
}

// UsualHooks returns the names that count as hooks in any workspace.
func UsualHooks() []string {
	names := []string{".git/hooks/pre-commit", ".git/hooks/post-checkout", ".git/config", ".git/commondir"}
	for _, tool := range Tools() {
		names = append(names, tool.Usual...)
	}
	return names
}
