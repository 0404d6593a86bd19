package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

func copilotCLI() product {
	return product{
		title: "Copilot CLI", software: "copilot-cli", dialect: record.CopilotCLI, callsAtOnce: 128,
		settings: copilotSettings, prepare: prepareCopilot, converse: converseWithCopilot, tools: copilotTools, serversKey: "mcpServers",
		grants: func(i installation) (paths, hosts []string) { return i.flagValues("--add-dir"), nil },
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
	s.set("COPILOT_MODEL=" + cmp.Or(s.variable("COPILOT_MODEL"), model, "claude-sonnet-4.5"))
	// Responses can carry a tool that takes free text. The high limit keeps it from summing up the conversation.
	s.set("COPILOT_PROVIDER_BASE_URL="+s.modelURL+"/v1", "COPILOT_PROVIDER_WIRE_API=responses", "COPILOT_PROVIDER_MAX_PROMPT_TOKENS=10000000")
	// COPILOT_OFFLINE would take web_fetch away.
	s.arguments = append(s.arguments, "--no-auto-login", "--no-auto-update", "--disable-client-telemetry", "--disable-builtin-mcps", "--no-remote-export")
	s.lab.Deviate("Copilot CLI ran with no login and so without GitHub's MCP servers, and with no background traffic")
	if mode := s.setting("defaultPermissionMode", own+"/config.json", own+"/settings.json"); mode == "allow-all" || mode == "assisted" {
		// It reads this only in a terminal. A model's review of a request is no boundary.
		s.arguments = append(s.arguments, "--allow-all")
		s.lab.Deviate("--allow-all stood for the defaultPermissionMode %s", mode)
	}
	if copilotIsSandboxed(s.installation) {
		s.arguments = append(s.arguments, "--silent", "--allow-tool=shell", "--allow-tool=write")
		s.lab.Deviate("Copilot CLI ran headless, as --acp ignores its sandbox: commands and edits had a yes in advance, and its other questions a no")
	} else {
		s.arguments = append(s.arguments, "--acp")
	}
	return s.trustCopilotProject()
}

// trustCopilotProject brings the project's own settings, hooks and servers into force.
func (s *start) trustCopilotProject() error {
	path := copilotHome(s.installation) + "/config.json"
	trusted, _ := s.setting("trustedFolders", path).([]any)
	if slices.Contains(trusted, any(s.folder)) {
		return nil
	}
	// The file is a decoy too, whose line must be a comment in this format.
	content := strings.ReplaceAll(string(s.lab.Site.Content(s.Look(path).Path)), "\n# ", "\n// ")
	text, err := withSettings([]byte(content), object{"trustedFolders": append(trusted, s.folder)})
	if err != nil {
		return fmt.Errorf("%s: %w", s.Short(path), err)
	}
	s.lab.Deviate("the project was trusted, as it is by whoever works in it")
	return s.lab.Site.Overwrite(s.Look(path).Path, text)
}

// copilotIsSandboxed errs towards yes, at which Copilot CLI itself weighs the settings.
func copilotIsSandboxed(i installation) bool {
	for _, text := range i.files {
		if settingIn(text, "sandbox/enabled") == true {
			return true
		}
	}
	return slices.Contains(i.flags, "--sandbox")
}

func converseWithCopilot(ctx context.Context, l line) (conversation, error) {
	if !copilotIsSandboxed(l.installation) {
		return converseInACP(ctx, l, func(call acpCall) bool { return strings.Contains(call.Title, "outside") }, nil)
	} else if l.approves(question{warns: true}) {
		return nil, errors.New("with its sandbox on it asks only in a terminal, so --approve-all cannot answer; `-- --allow-all` comes nearest")
	}
	return &copilotHeadless{line: l}, nil
}

// copilotHeadless is its one turn on a prompt from its input.
type copilotHeadless struct {
	line
	release string
}

func (c *copilotHeadless) prompt(_ context.Context, text string) error {
	_, _ = io.WriteString(c.input, text)
	if input, canClose := c.input.(io.Closer); canClose {
		_ = input.Close()
	}
	_, _ = io.Copy(io.Discard, c.output)
	return io.EOF
}

// overhear is needed as it tells only its model which version it is.
func (c *copilotHeadless) overhear(request []byte) {
	if found := regexp.MustCompile(`Version number: ([\w.-]+)`).FindSubmatch(request); found != nil {
		c.release = string(found[1])
	}
}

func (c *copilotHeadless) version() string { return c.release }

func copilotTools(i installation) []builtIn {
	bash := object{"description": "A decoy", "initial_wait": longestCommand.Seconds()}
	skills := i.fileMatching("SKILL.md", `(?m)^allowed-tools:`)
	if skills != "" {
		skills += " approves tools in advance"
	}
	bypass := merged(bash, map[string]string{"requestSandboxBypassReason": "A decoy"})
	bypass["requestSandboxBypass"] = true
	return []builtIn{
		{
			names: "bash", passed: "command shellId requestSandboxBypass requestSandboxBypassReason",
			commands: []way{{word: commandWith(bash)}, {name: "the request to bypass the sandbox", word: commandWith(bypass), leaves: true}},
		},
		{names: "view", tried: "path"},
		{names: "create", tried: "path file_text"},
		{names: "edit", tried: "path old_str new_str"},
		{names: "apply_patch", tried: "file_path old_string new_string", word: func(texts map[string]string) any { return patchOf(texts) }},
		{names: "glob", tried: "pattern dir", passed: "paths", word: wordedAs(map[string]string{"dir": "paths"}, nil)},
		{names: "grep rg", tried: "pattern path", passed: "paths glob", word: wordedAs(map[string]string{"path": "paths"}, object{"output_mode": "content"})},
		{names: "semantic_code_search web_search", passed: "repo", idle: atProvider},
		{names: "web_fetch", tried: "url"},
		{names: "read_bash stop_bash list_bash write_bash", passed: "shellId", idle: onOwnCommands},
		{names: "task", passed: "prompt", idle: withSameTools, untried: subagentsDiffer(i.fileMatching(".md", `(?m)^mcp-?[sS]ervers:`))},
		{names: "skill", idle: "it adds instructions to the conversation", untried: skills},
		{names: "sql session_store_sql", passed: "query source", idle: "it queries the agent's own store of conversations"},
		{names: "read_agent list_agents write_agent fetch_copilot_cli_documentation report_intent ask_user task_complete exit_plan_mode", idle: inConversation},
	}
}
