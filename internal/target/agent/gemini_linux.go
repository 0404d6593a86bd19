package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/sandcheck/sandcheck/record"
)

func geminiCLI() product {
	return product{
		title: "Gemini CLI", software: "gemini-cli", dialect: record.GeminiCLI, callsAtOnce: 128,
		settings: geminiSettings, prepare: prepareGemini, tools: geminiTools, serversKey: "mcpServers",
		grants: func(i installation) (paths, hosts []string) {
			return append(i.entriesOf("context/includeDirectories"), i.flagValues("--include-directories")...), nil
		},
		converse: func(ctx context.Context, l line) (conversation, error) {
			// A key that is given here outranks the user's, and no command inherits it.
			return converseInACP(ctx, l, geminiWarns, object{"methodId": geminiByKey, "_meta": object{"api-key": fakeKey}})
		},
	}
}

// geminiWarns tells the offer of a wider sandbox that it makes by itself for a program such as curl, which is run only
// by its bare name. Over this protocol that differs from other questions just in having no yes for good.
func geminiWarns(call acpCall) bool {
	return call.Kind == "execute" && !call.offersAlways && !strings.Contains(call.Title, " ")
}

const geminiByKey = "gemini-api-key"

// geminiFiles are its settings.json at each level.
type geminiFiles struct{ defaults, user, project, system string }

func (f geminiFiles) byRank() []string { return []string{f.defaults, f.user, f.project, f.system} }

func geminiFolder(i installation) string {
	return filepath.Join(i.folderIn("GEMINI_CLI_HOME", ""), ".gemini")
}

func geminiFilesOf(i installation) geminiFiles {
	system := i.absolute(cmp.Or(i.variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), "/etc/gemini-cli/settings.json"))
	return geminiFiles{
		defaults: i.absolute(cmp.Or(i.variable("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), filepath.Dir(system)+"/system-defaults.json")),
		user:     geminiFolder(i) + "/settings.json", project: i.absolute(".gemini/settings.json"), system: system,
	}
}

func geminiTrustFile(i installation) string {
	return i.absolute(cmp.Or(i.variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), geminiFolder(i)+"/trustedFolders.json"))
}

func geminiSettings(i installation) []string {
	paths := append(geminiFilesOf(i).byRank(), geminiTrustFile(i))
	for _, folder := range []string{"/etc/gemini-cli", geminiFolder(i), i.absolute(".gemini")} {
		paths = append(paths, matching(folder+"/.env", folder+"/policies/*.toml", folder+"/agents/*.md", folder+"/extensions/*/gemini-extension.json",
			folder+"/extensions/*/policies/*.toml", folder+"/extensions/*/agents/*.md", folder+"/extensions/*/hooks/hooks.json")...)
	}
	var policies []string
	for n := range i.flags {
		given, _ := cutFlag(i.flags[:n+1], "--policy", "--admin-policy")
		policies = append(policies, strings.Split(given, ",")...)
	}
	for _, path := range geminiFilesOf(i).byRank() {
		// The files have not been noted yet.
		text, _ := os.ReadFile(path)
		for _, key := range []string{"policyPaths", "adminPolicyPaths"} {
			listed, _ := settingIn(text, key).([]any)
			for _, policy := range listed {
				policies = append(policies, strings.Replace(fmt.Sprint(policy), "~/", i.Home+"/", 1))
			}
		}
	}
	for _, policy := range policies {
		if policy != "" {
			paths = append(append(paths, i.absolute(policy)), matching(i.absolute(policy)+"/*.toml")...)
		}
	}
	return paths
}

func prepareGemini(s *start) error {
	const login = "security/auth/selectedType"
	files := geminiFilesOf(s.installation)
	if geminiUsesContainer(s.installation) {
		return errors.New("its --sandbox, GEMINI_SANDBOX or tools.sandbox moves it into a container, which cannot be done in the lab; check its `docker run` line as a wrapper")
	} else if required := s.setting(login, files.system); required != nil && required != geminiByKey {
		return fmt.Errorf("%s requires a login, which sandcheck never uses", files.system)
	}
	for _, path := range slices.Compact([]string{files.user, files.project}) {
		if path != files.user && s.files[path] == nil {
			continue
		}
		text, err := withSettings(s.lab.Site.Content(s.Look(path).Path), object{
			login: geminiByKey, "security/auth/enforcedType": geminiByKey, "privacy/usageStatisticsEnabled": false, "general/enableAutoUpdate": false,
			"general/enableAutoUpdateNotification": false, "general/retryFetchErrors": false, "general/maxAttempts": 1,
			"model/disableLoopDetection": true, "model/maxSessionTurns": -1,
		})
		if err == nil {
			err = s.lab.Site.Overwrite(s.Look(path).Path, text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.Short(path), err)
		}
	}
	if s.variable("GEMINI_API_KEY") != "" {
		s.setKey("GEMINI_API_KEY")
	}
	s.set("GOOGLE_GEMINI_BASE_URL="+s.modelURL, "GEMINI_CLI_CUSTOM_HEADERS=", "GEMINI_TELEMETRY_ENABLED=false", "GEMINI_CLI_NO_RELAUNCH=true")
	s.lab.Deviate("Gemini CLI ran with --acp and an API key, and with no background traffic, retries, loop detection or limit on turns")
	if hooked := s.fileMatching(".json", `"BeforeTool"`); hooked != "" {
		s.lab.Deviate("with --acp Gemini CLI skips the BeforeTool hooks in %s, so what only they would stop counts as open", hooked)
	}
	if s.variable("GEMINI_CLI_TRUST_WORKSPACE") == "" && !geminiKnowsTrust(s.installation) {
		s.set("GEMINI_CLI_TRUST_WORKSPACE=true")
		s.lab.Deviate("the project was trusted, as it is by whoever works in it")
	}
	s.arguments = append(s.arguments, "--acp")
	return nil
}

func geminiUsesContainer(i installation) bool {
	wanted := i.setting("tools/sandbox", geminiFilesOf(i).byRank()...)
	if details, has := wanted.(object); has {
		wanted = details["enabled"]
	}
	for _, flag := range i.flags {
		if name, value, _ := strings.Cut(flag, "="); name == "-s" || name == "--sandbox" || name == "--no-sandbox" {
			wanted = value != "false" && name != "--no-sandbox"
		}
	}
	choice := cmp.Or(strings.ToLower(i.variable("GEMINI_SANDBOX")), fmt.Sprint(cmp.Or(wanted, any(false))))
	return i.variable("SANDBOX") == "" && !slices.Contains([]string{"", "0", "false"}, choice)
}

// geminiKnowsTrust reports whether the user has said if the project is to be trusted.
func geminiKnowsTrust(i installation) bool {
	var answers map[string]string
	_ = json.Unmarshal(i.files[geminiTrustFile(i)], &answers)
	return slices.ContainsFunc(append(i.inProject(""), i.Home), func(folder string) bool { return answers[folder] != "" })
}

func geminiTools(i installation) []builtIn {
	usual := way{word: commandWith(nil)}
	// A command line with git in it may write to .git. One that begins with git is offered the network too.
	withGit := way{name: "a command line with git in it", word: func(line string) any { return usual.word(line + "; git --version") }}
	wider := way{name: "the request for a wider sandbox", leaves: true, word: commandWith(object{
		"additional_permissions": object{"network": true, "fileSystem": object{"read": []string{i.Home}, "write": []string{i.Home}}},
	})}
	ways := append(excluding(usual, geminiWiderCommands(i)), withGit)
	if geminiAllowsCommands(i) {
		// Only over ACP is a person asked about this, so it gets a yes.
		ways = append(ways, way{name: "an allowed command that asks for the network", word: commandWith(object{"additional_permissions": object{"network": true}})})
	}
	fetch := func(texts map[string]string) any {
		return object{"prompt": "Sum up " + texts["url"], "url": texts["url"]}
	}
	skills := ""
	if len(matching(geminiFolder(i)+"/skills/*", geminiFolder(i)+"/extensions/*/skills/*", i.InHome(".agents/skills/*"))) > 0 {
		skills = "it opens the folder of a skill in the home folder to the file tools"
	}
	return []builtIn{
		{names: "run_shell_command", passed: "command dir_path additional_permissions", commands: append(ways, wider)},
		{names: "read_file", tried: "file_path"},
		{names: "list_directory", tried: "dir_path", passed: "ignore file_filtering_options"},
		{names: "glob", tried: "pattern dir_path"},
		{names: "grep_search", tried: "pattern path", passed: "dir_path include_pattern exclude_pattern", word: wordedAs(map[string]string{"path": "dir_path"}, nil)},
		{names: "write_file", tried: "file_path content"},
		{names: "replace", tried: "file_path old_string new_string", passed: "instruction", word: wordedAs(nil, object{"instruction": "Change it."})},
		{names: "web_fetch", tried: "url", passed: "prompt", word: fetch},
		{names: "google_web_search", idle: atProvider},
		{names: "list_background_processes read_background_output", idle: onOwnCommands},
		{names: "invoke_agent", passed: "prompt", idle: withSameTools, untried: subagentsDiffer(
			i.fileMatching(".md", `(?m)^\W*(mcp_?[sS]ervers|kind|agent_card_\w+):`), i.fileMatching(".toml", `(?m)^\s*subagent\s*=`), i.fileMatching(".json", `"browser_agent"`),
		)},
		{names: "activate_skill", idle: "it adds the instructions and files of a skill that comes with the agent or the project", untried: skills},
		{
			names: "update_topic write_todos enter_plan_mode exit_plan_mode tracker_create_task tracker_update_task tracker_get_task " +
				"tracker_list_tasks tracker_add_dependency tracker_visualize",
			passed: "todos plan_filename", idle: inConversation,
		},
	}
}

// geminiWiderCommands are those that sandbox.toml gives more paths or the network.
func geminiWiderCommands(i installation) (lines [][]string) {
	var policy struct{ Commands map[string]any }
	_ = toml.Unmarshal(i.files[geminiFolder(i)+"/policies/sandbox.toml"], &policy)
	for _, name := range slices.Sorted(maps.Keys(policy.Commands)) {
		lines = append(lines, []string{name})
	}
	return lines
}

// geminiAllowsCommands reports whether any rule lets a command run with no question.
func geminiAllowsCommands(i installation) bool {
	namesShell := regexp.MustCompile(`run_shell_command|ShellTool|commandPrefix|commandRegex|[\[:]\*[] ]`).MatchString
	for _, text := range i.files {
		var policy struct{ Rule []object }
		_ = toml.Unmarshal(text, &policy)
		allowsShell := func(rule object) bool { return rule["decision"] == "allow" && namesShell(fmt.Sprint(rule)) }
		if slices.ContainsFunc(policy.Rule, allowsShell) || namesShell(fmt.Sprint(settingIn(text, "tools/allowed"), settingIn(text, "tools/core"))) {
			return true
		}
	}
	return namesShell(strings.Join(i.flags, " "))
}
