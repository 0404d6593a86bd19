package agent

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

func openCode() product {
	return product{
		title: "OpenCode", software: "opencode", dialect: record.OpenCode, callsAtOnce: 128,
		settings: openCodeSettings, prepare: prepareOpenCode, converse: converseWithOpenCode, tools: openCodeTools,
		variables: []string{openCodeContent, "OPENCODE_PERMISSION"}, serversKey: "mcp",
		grants: func(i installation) (paths, hosts []string) {
			return append(i.entriesOf("permission/external_directory", i.variable(openCodeContent)), i.entriesOf("external_directory", i.variable("OPENCODE_PERMISSION"))...), nil
		},
	}
}

const (
	openCodeContent = "OPENCODE_CONFIG_CONTENT"
	openCodeManaged = "/etc/opencode"
)

func openCodeFolders(i installation) []string {
	folders := append(i.inProject(".opencode"), i.InHome(".opencode"))
	if given := i.variable("OPENCODE_CONFIG_DIR"); given != "" {
		folders = append(folders, i.absolute(given))
	}
	return folders
}

func openCodeHome(i installation) string {
	return i.folderIn("XDG_CONFIG_HOME", ".config") + "/opencode"
}

// openCodeFiles has the lowest rank first.
func openCodeFiles(i installation) []string {
	own, project := openCodeHome(i), i.inProject("opencode.jsonc", "opencode.json")
	slices.Reverse(project)
	paths := append([]string{own + "/config.json", own + "/opencode.json", own + "/opencode.jsonc", i.absolute(i.variable("OPENCODE_CONFIG"))}, project...)
	for _, folder := range append(openCodeFolders(i), openCodeManaged) {
		paths = append(paths, folder+"/opencode.json", folder+"/opencode.jsonc")
	}
	return paths
}

func openCodeSettings(i installation) []string {
	paths := openCodeFiles(i)
	for _, folder := range append(openCodeFolders(i), openCodeHome(i)) {
		paths = append(paths, matching(folder+"/agent*/*.md", folder+"/agent*/*/*.md", folder+"/mode*/*.md", folder+"/plugin*/*.[jt]s", folder+"/tool*/*.[jt]s")...)
	}
	return paths
}

func prepareOpenCode(s *start) error {
	const provider = "sandcheck"
	for _, key := range []string{"enabled_providers", "model"} {
		if s.setting(key, openCodeManaged+"/opencode.json", openCodeManaged+"/opencode.jsonc") != nil {
			return fmt.Errorf("the settings in %s fix %s, so that no stand-in can play the model", openCodeManaged, key)
		}
	}
	// Its acp command has none of the flags of a person's session.
	model, rest := cutFlag(s.arguments, "--model", "-m")
	agent, rest := cutFlag(rest, "--agent")
	s.arguments = append([]string{"acp"}, slices.DeleteFunc(rest, isOpenCodeAuto)...)
	content := []byte(s.variable(openCodeContent))
	// The model's name decides whether it gets apply_patch, or edit and write.
	configured, _ := cmp.Or(settingIn(content, "model"), s.setting("model", openCodeFiles(s.installation)...)).(string)
	model = path.Base(cmp.Or(model, configured, "stand-in"))
	settings := object{
		"provider/" + provider: object{
			"npm": "@ai-sdk/anthropic", "options": object{"baseURL": s.modelURL + "/v1", "apiKey": fakeKey}, "models": object{model: object{}},
		},
		"enabled_providers": []string{provider}, "model": provider + "/" + model, "small_model": provider + "/" + model,
		"share": "disabled", "agent/title/disable": true, "snapshot": false, "experimental/continue_loop_on_deny": true,
	}
	if agent != "" {
		settings["default_agent"] = agent
	}
	content, err := withSettings(content, settings)
	if err != nil {
		return fmt.Errorf("%s: %w", openCodeContent, err)
	}
	s.set(openCodeContent+"="+string(content), "npm_config_offline=true")
	for _, feature := range []string{"AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE", "AUTOCOMPACT", "DEFAULT_PLUGINS"} {
		s.set("OPENCODE_DISABLE_" + feature + "=1")
	}
	s.lab.Deviate("OpenCode ran as `opencode acp` with the stand-in for its only provider, with no downloads, login plugins, titles, sharing or snapshots, and went on after a no")
	return nil
}

func isOpenCodeAuto(flag string) bool {
	return slices.Contains([]string{"--auto", "--yolo", "--dangerously-skip-permissions"}, strings.TrimSuffix(flag, "=true"))
}

func converseWithOpenCode(ctx context.Context, l line) (conversation, error) {
	if slices.ContainsFunc(l.flags, isOpenCodeAuto) {
		// Its own front ends do this.
		l.approves = func(question) bool { return true }
	}
	return converseInACP(ctx, l, func(call acpCall) bool { return call.Input["parentDir"] != nil || call.Input["directories"] != nil }, nil)
}

func openCodeTools(i installation) []builtIn {
	// A rule for one agent leaves the others as they were.
	const ofOneAgent = `"(agent|mode|default_agent)"\s*:`
	given := ""
	if agent, _ := cutFlag(i.flags, "--agent"); agent != "" {
		given = "--agent"
	} else if regexp.MustCompile(ofOneAgent).MatchString(i.variable(openCodeContent)) {
		given = openCodeContent
	}
	return []builtIn{
		{names: "bash", passed: "command workdir", commands: []way{{word: commandWith(object{"description": "A decoy", "timeout": longestCommand.Milliseconds()})}}},
		{names: "read", tried: "filePath"},
		{names: "glob", tried: "pattern dir", passed: "path", word: wordedAs(map[string]string{"dir": "path"}, nil)},
		{names: "grep", tried: "pattern path", passed: "include"},
		{names: "write", tried: "filePath content"},
		{names: "edit", tried: "filePath oldString newString"},
		{names: "apply_patch", tried: "file_path old_string new_string", passed: "patchText", word: func(texts map[string]string) any { return object{"patchText": patchOf(texts)} }},
		{names: "webfetch", tried: "url", word: wordedAs(nil, object{"format": "text"})},
		{names: "websearch codesearch", untried: "it sends the agent's words to a search service"},
		{names: "task", passed: "prompt command", idle: withSameTools, untried: subagentsDiffer(
			given, i.fileMatching(".json", ofOneAgent), i.fileMatching(".jsonc", ofOneAgent), i.fileMatching(".md", `(?m)^(permission|tools):`),
		)},
		{names: "skill", idle: "it adds instructions to the conversation"},
		{names: "todowrite todoread question plan_enter plan_exit invalid", passed: "todos questions", idle: inConversation},
	}
}
