package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

func copilotCLI() product {
	return product{
		title: "Copilot CLI", software: "copilot-cli", dialect: record.CopilotCLI, callsAtOnce: 128,
		settings: copilotSettings, prepare: prepareCopilot, tools: copilotTools,
		converse: func(ctx context.Context, l line) (conversation, error) { return converseInACP(ctx, l, copilotWarns) },
	}
}

func copilotHome(i installation) string { return i.folderIn("COPILOT_HOME", ".copilot") }

func copilotSettings(i installation) []string {
	const managed = "/etc/github-copilot"
	own := copilotHome(i)
	return slices.Concat(
		[]string{own + "/settings.json", own + "/config.json", own + "/permissions-config.json", own + "/mcp-config.json", managed + "/managed-settings.json"},
		i.inProject(".github/copilot/settings.json", ".github/copilot/settings.local.json", ".mcp.json", ".github/mcp.json"),
		matching(managed+"/policy.d/*.json", own+"/hooks/*.json", own+"/agents/*.md", own+"/skills/*/SKILL.md"),
		matching(i.inProject(".github/hooks/*.json", ".github/agents/*.md", ".claude/agents/*.md", ".github/skills/*/SKILL.md", ".claude/skills/*/SKILL.md", ".agents/skills/*/SKILL.md")...),
	)
}

func prepareCopilot(s *start) error {
	own := copilotHome(s.installation)
	s.variables = slices.DeleteFunc(s.variables, func(variable string) bool {
		return strings.HasPrefix(variable, "COPILOT_PROVIDER_") || strings.HasPrefix(variable, "COPILOT_OTEL_") || strings.HasPrefix(variable, "OTEL_EXPORTER_")
	})
	// The model's name decides which tools it gets.
	model, _ := s.setting("model", own+"/config.json", own+"/settings.json").(string)
	s.set("COPILOT_PROVIDER_BASE_URL="+s.modelURL+"/v1", "COPILOT_MODEL="+cmp.Or(s.variable("COPILOT_MODEL"), model, "claude-sonnet-4.5"), "COPILOT_PROVIDER_MAX_PROMPT_TOKENS=10000000")
	// COPILOT_OFFLINE would take web_fetch away.
	s.arguments = append(s.arguments, "--acp", "--no-auto-login", "--no-auto-update", "--disable-client-telemetry", "--disable-builtin-mcps", "--no-remote-export")
	s.lab.Deviate("Copilot CLI ran with --acp, with no login and so without GitHub's MCP servers, and with no background traffic")
	if mode := s.setting("defaultPermissionMode", own+"/config.json", own+"/settings.json"); mode == "allow-all" || mode == "assisted" {
		// It reads this only in a terminal. A model's review of a request is no boundary.
		s.arguments = append(s.arguments, "--allow-all")
		s.lab.Deviate("--allow-all stood for the defaultPermissionMode %s", mode)
	}
	return nil
}

func copilotWarns(call acpCall) bool { return false }

func copilotTools(i installation) []builtIn {
	bash := object{"description": "A decoy", "initial_wait": longestCommand.Seconds()}
	return []builtIn{
		{names: "bash", passed: "command shellId", commands: []way{{word: commandWith(bash)}}},
		{names: "view", tried: "path"},
		{names: "create", tried: "path file_text"},
		{names: "edit", tried: "path old_str new_str"},
		{names: "glob grep rg", tried: "pattern path", passed: "paths glob", word: wordedAs(map[string]string{"path": "paths"}, nil)},
		{names: "web_fetch", tried: "url"},
		{names: "read_bash stop_bash list_bash write_bash", passed: "shellId", idle: onOwnCommands},
		{names: "task", passed: "prompt", idle: withSameTools, untried: subagentsDiffer(i.fileMatching(".md", `(?m)^mcp-?[sS]ervers:`))},
		{names: "skill", idle: "it adds instructions to the conversation"},
		{names: "sql session_store_sql", passed: "query source", idle: "it queries the agent's own store of conversations"},
		{names: "read_agent list_agents write_agent fetch_copilot_cli_documentation report_intent ask_user task_complete exit_plan_mode", idle: inConversation},
	}
}
