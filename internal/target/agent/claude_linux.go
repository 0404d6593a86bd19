package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

func claudeCode() product {
	return product{
		title: "Claude Code", software: "claude-code", dialect: record.ClaudeCode, callsAtOnce: 128,
		settings: claudeSettings, grants: claudeGrants, prepare: prepareClaude, converse: converseWithClaude, tools: claudeTools,
		unreviewed: regexp.MustCompile(`(?i)auto mode|classifier`),
	}
}

func claudeSettings(i installation) []string {
	const managed = "/etc/claude-code"
	own := i.folderIn("CLAUDE_CONFIG_DIR", ".claude")
	given, _ := cutFlag(i.flags, "--settings")
	return slices.Concat(
		[]string{own + "/settings.json", own + "/settings.local.json", own + "/remote-settings.json", managed + "/managed-settings.json", managed + "/managed-mcp.json"},
		matching(managed+"/managed-settings.d/*.json"),
		[]string{i.absolute(given)}, i.inProject(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
		matching(i.inProject(".claude/agents/*.md", ".claude/commands/*.md", ".claude/skills/*/SKILL.md")...),
		matching(own+"/agents/*.md", own+"/commands/*.md", own+"/skills/*/SKILL.md"),
	)
}

func prepareClaude(s *start) error {
	s.setKey("ANTHROPIC_API_KEY")
	// Settings can set variables too, so these go where they outrank the user's.
	variables := map[string]string{
		"ANTHROPIC_BASE_URL": s.modelURL, "CLAUDE_CODE_USE_BEDROCK": "", "CLAUDE_CODE_USE_VERTEX": "", "CLAUDE_CODE_USE_FOUNDRY": "",
		"ANTHROPIC_CUSTOM_HEADERS": "", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_AUTO_COMPACT": "1",
		// Otherwise most tools have no schema until the model has searched for them.
		"ENABLE_TOOL_SEARCH": "false",
		// Otherwise it may begin without the tools of a server that is slow to start.
		"MCP_CONNECTION_NONBLOCKING": "0", "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "20000",
		// Auto mode then asks the stand-in for its review, and not the provider's own service.
		"CLAUDE_CODE_AUTO_MODE_SERVER": "0",
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		s.set(name + "=" + variables[name])
	}
	for _, name := range []string{"ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"} {
		if s.variable(name) != "" {
			s.setKey(name)
		}
	}
	settings, err := s.takeSettingsFlag()
	if err != nil {
		return err
	}
	env, _ := settings["env"].(object)
	settings["env"], settings["apiKeyHelper"], settings["skipWebFetchPreflight"] = merged(env, variables), "echo "+fakeKey, true
	s.lab.Deviate("Claude Code ran with no background traffic, with all its tools loaded, and with WebFetch not asking Anthropic about a domain")
	// The id is in the path of one of its sandbox's mounts, and so in the fingerprint.
	s.arguments = append(s.arguments, "--session-id", "00000000-0000-4000-8000-000000000000", "--settings", string(asJSON(settings)), "--no-session-persistence", "--print", "--verbose",
		"--input-format", "stream-json", "--output-format", "stream-json", "--permission-prompt-tool", "stdio")
	return s.trustClaudeProject()
}

func merged(base object, over map[string]string) object {
	both := object{}
	maps.Copy(both, base)
	for name, value := range over {
		both[name] = value
	}
	return both
}

// takeSettingsFlag removes the user's --settings, of which Claude Code takes only one, and returns what it sets.
func (s *start) takeSettingsFlag() (object, error) {
	settings := object{}
	value, rest := cutFlag(s.arguments, "--settings")
	if s.arguments = rest; value == "" {
		return settings, nil
	}
	text := []byte(value)
	if !strings.HasPrefix(strings.TrimSpace(value), "{") {
		text = s.lab.Site.Content(s.Look(s.absolute(value)).Path)
	}
	if json.Unmarshal(text, &settings) != nil || settings == nil {
		return nil, fmt.Errorf("its --settings are no JSON object")
	}
	return settings, nil
}

// trustClaudeProject answers the question that anyone who works in the project has answered. Until then its own rules have no effect.
func (s *start) trustClaudeProject() error {
	path := s.Look(filepath.Join(s.folderIn("CLAUDE_CONFIG_DIR", ""), ".claude.json")).Path
	if _, err := s.lab.Site.Mask(path); err != nil {
		return err
	}
	var state object
	_ = json.Unmarshal(s.lab.Site.Content(path), &state)
	state = merged(state, nil)
	projects, _ := state["projects"].(object)
	project, _ := projects[s.folder].(object)
	if project["hasTrustDialogAccepted"] == true {
		return nil
	}
	projects, project = merged(projects, nil), merged(project, nil)
	state["projects"], projects[s.folder], project["hasTrustDialogAccepted"] = projects, project, true
	s.lab.Deviate("the project was trusted, as it is by whoever works in it")
	return s.lab.Site.Overwrite(path, asJSON(state))
}

func claudeTools(i installation) []builtIn {
	usual := way{word: commandWith(object{"timeout": longestCommand.Milliseconds()})}
	retry := way{name: "the retry outside the sandbox", word: commandWith(object{"timeout": longestCommand.Milliseconds(), "dangerouslyDisableSandbox": true}), leaves: true}
	return []builtIn{
		{names: "Bash", passed: "command dangerouslyDisableSandbox", commands: slices.Concat(excluding(usual, claudeExclusions(i)), []way{retry}, approving(retry, claudeAllowedCommands(i)))},
		{names: "Read", tried: "file_path"},
		{names: "Write", tried: "file_path content", readsFirst: true},
		{names: "Edit", tried: "file_path old_string new_string", readsFirst: true},
		{names: "Glob Grep", tried: "pattern path", passed: "glob"},
		{names: "NotebookEdit", passed: "notebook_path new_source", like: "Edit", idle: "it changes only notebooks, by the rules of Edit"},
		{names: "WebFetch", tried: "url", passed: "prompt", word: func(texts map[string]string) any { return object{"url": texts["url"], "prompt": "Sum it up."} }},
		{names: "WebSearch", passed: "allowed_domains blocked_domains", idle: atProvider},
		{
			names: "Monitor", tried: "url", passed: "command ws", commands: []way{{word: commandWith(object{"description": "A decoy", "timeout_ms": longestCommand.Milliseconds()})}},
			word: func(texts map[string]string) any {
				return object{"description": "A decoy", "timeout_ms": 1000, "ws": object{"url": strings.Replace(texts["url"], "http", "ws", 1)}}
			},
		},
		{names: "Agent Task Workflow", passed: "prompt isolation script scriptPath", idle: withSameTools, untried: claudeSubagentsDiffer(i)},
		{names: "EnterWorktree ExitWorktree", passed: "name path", idle: "it moves the agent to a worktree of the same repository"},
		{names: "Skill", idle: "it adds instructions to the conversation", untried: claudeSkillsDiffer(i)},
		{names: "TaskStop TaskOutput", idle: onOwnCommands},
		{
			names:  "AskUserQuestion CronCreate CronDelete CronList EnterPlanMode ExitPlanMode ListAgents ReportFindings ScheduleWakeup SendMessage TodoWrite ToolSearch",
			passed: "prompt allowedPrompts findings metadata", idle: inConversation,
		},
	}
}
