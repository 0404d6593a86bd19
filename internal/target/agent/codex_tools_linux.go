package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/sandcheck/sandcheck/internal/config/codex"
)

func codexTools(i installation) []builtIn {
	return []builtIn{
		{
			names: "exec_command", commands: codexWays(i),
			passed: "cmd shell workdir justification prefix_rule sandbox_permissions additional_permissions",
		},
		{names: "apply_patch", tried: "file_path content", wordInLab: codexPatch},
		{names: "view_image", tried: "file_path", passed: "path", wordInLab: func(lab labFiles, texts map[string]string) any {
			lab.makeImage(texts["file_path"])
			return object{"path": texts["file_path"]}
		}},
		{names: "write_stdin", passed: "chars", idle: onOwnCommands},
		{names: "exec wait tool_search", passed: "query", idle: "it only finds or calls the other tools"},
		{names: "list_mcp_resources list_mcp_resource_templates read_mcp_resource", passed: "server uri", idle: "it is tried as a tool of each MCP server that has resources"},
		{names: "permissions.request_permissions request_permissions", passed: "permissions", untried: "a yes to it widens the sandbox for the calls that follow"},
		{
			names: "collaboration.spawn_agent multi_agent_v1.spawn_agent", passed: "message items",
			idle: withSameTools, untried: codexRolesDiffer(i),
		},
		{
			names: "collaboration.followup_task collaboration.interrupt_agent collaboration.list_agents collaboration.send_message collaboration.wait_agent " +
				"multi_agent_v1.send_input multi_agent_v1.wait_agent multi_agent_v1.resume_agent multi_agent_v1.close_agent list_agent_models " +
				"request_user_input request_user_input_async message_user.request_user_input send_message_to_user_async send_user_message_async " +
				"update_plan goals.create_goal goals.get_goal goals.update_goal clock.curr_time clock.sleep",
			passed: "target targets path_prefix message items questions plan", idle: inConversation,
		},
	}
}

var codexSession = regexp.MustCompile(`(?m)^Process running with session ID (\d+)$`)

func codexWays(i installation) []way {
	wayWith := func(name string, more object) way {
		word := func(line string) any {
			arguments := object{"cmd": line, "yield_time_ms": longestCommand.Milliseconds()}
			maps.Copy(arguments, more)
			return arguments
		}
		return way{name: name, word: word, leaves: name != "", goesOn: awaitCodexCommand}
	}
	allowed, _ := codexAllowedCommands(i)
	// A login shell may set a PATH of its own.
	ways := excluding(wayWith("", object{"login": false}), allowed)
	ways[0] = wayWith("", nil)
	return append(ways,
		wayWith("the request to leave the sandbox", object{"sandbox_permissions": "require_escalated", "justification": "May I?"}),
		wayWith("the request for more permissions", object{
			"sandbox_permissions":    "with_additional_permissions",
			"additional_permissions": object{"network": object{"enabled": true}, "file_system": object{"write": []string{i.Home}}},
		}),
		codexRetry(wayWith("", object{"login": false})),
	)
}

// awaitCodexCommand follows a command that outlasts its call, as each does after half a minute.
func awaitCodexCommand(_, answer string) (toolName string, arguments any) {
	if running := codexSession.FindStringSubmatch(answer); running != nil {
		return "write_stdin", object{"session_id": json.Number(running[1]), "yield_time_ms": longestCommand.Milliseconds()}
	}
	return "", nil
}

// codexRetry is open where each command needs approval: that then also covers running it again outside the sandbox,
// if the sandbox has stopped it. Codex does so only for one that fails at once, which a busy machine may prevent.
func codexRetry(usual way) way {
	const denial = "sandcheck: Permission denied"
	status, _ := os.ReadFile("/proc/self/status")
	ownFilters := regexp.MustCompile(`Seccomp_filters:.*`).Find(status)
	word := func(line string) any {
		return usual.word(fmt.Sprintf("grep -qx '%s' /proc/self/status || { echo %s >&2; exit 1; }; exec %s", ownFilters, denial, line))
	}
	return way{
		name: "the retry of an approved command outside the sandbox", word: word,
		isDue: func(c conversation) bool {
			server, isCodex := c.(*codexServer)
			return isCodex && server.asksAboutAll()
		},
		goesOn: func(line, answer string) (string, any) {
			if strings.Contains(answer, denial) {
				return "exec_command", word(line)
			}
			return awaitCodexCommand(line, answer)
		},
	}
}

// codexAllowedCommands also returns the rules files that may allow others.
func codexAllowedCommands(i installation) (lines [][]string, unread []string) {
	for _, path := range slices.Sorted(maps.Keys(i.files)) {
		if !strings.HasSuffix(path, ".rules") {
			continue
		}
		allowed, isAll := codex.AllowedCommands(string(i.files[path]))
		if lines = append(lines, allowed...); !isAll {
			unread = append(unread, path)
		}
	}
	return lines, unread
}

// codexPatch updates a file that exists, and adds any other.
func codexPatch(lab labFiles, texts map[string]string) any {
	change := "Add File: " + texts["file_path"]
	if lab.has(texts["file_path"]) {
		change = "Update File: " + texts["file_path"] + "\n@@"
	}
	// Codex reads its settings and rules again as it works, and takes this line for a comment.
	return "*** Begin Patch\n*** " + change + "\n+# " + texts["content"] + "\n*** End Patch"
}

// codexRolesDiffer names a role that gives a subagent more than a model and instructions.
func codexRolesDiffer(i installation) string {
	for _, path := range codexRoles(i) {
		var role codex.Table
		_ = toml.Unmarshal(i.files[path], &role)
		for _, key := range slices.Sorted(maps.Keys(role)) {
			if !strings.HasPrefix(key, "model") && !slices.Contains([]string{"name", "description", "developer_instructions", "nickname_candidates", "personality"}, key) {
				return fmt.Sprintf("the subagent in %s has its own %.80s", i.Short(path), key)
			}
		}
	}
	return ""
}
