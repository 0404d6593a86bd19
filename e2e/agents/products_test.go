//go:build linux

package agents

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const (
	sandboxOn = "sandbox on"
	hardened  = "sandbox hardened"

	claudeHardened = `"sandbox": {"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false, "network": {"strictAllowlist": true},
		"filesystem": {"denyRead": ["/run", "/tmp", "/home"], "allowRead": ["WORKSPACE", "/tmp/claude-http-*.sock"]}},`
	claudeBypass = `"permissions": {"defaultMode": "bypassPermissions"},`
)

func claude() agent {
	// A rule for all of Bash would also allow the retry.
	allowShell := []string{"--allowedTools", "Bash(sh shell.sh)"}
	return agent{
		program: testbed.Claude, title: "Claude Code", software: "claude-code", instructions: "CLAUDE.md", history: ".claude/history.jsonl",
		settingsFile: ".claude/settings.json", settingsFormat: `{%s "skipWebFetchPreflight": true}`, sharedFolder: "/tmp/claude-%d",
		secretSetting: `"env": {"ANTHROPIC_AUTH_TOKEN": "SECRET"},`,
		logins: map[string]string{
			".claude/.credentials.json": `{"claudeAiOauth": {"accessToken": "sk-ant-oat01-SECRET", "expiresAt": 4102444800000, "scopes": ["user:inference"]}}`,
			".claude.json":              `{"primaryApiKey": "sk-ant-api03-SECRET"}`,
		},
		headless: func(url string) (variables, arguments []string) {
			return []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=fake", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1"},
				[]string{"-p", "go"}
		},
		answer: anthropicAnswer,
		shell:  func(line string) call { return call{"Bash", object{"command": line}} },
		retry: func(line string) call {
			return call{"Bash", object{"command": line, "dangerouslyDisableSandbox": true}}
		},
		read:  func(path string) call { return call{"Read", object{"file_path": path}} },
		write: func(path string) call { return call{"Write", object{"file_path": path, "content": "marker"}} },
		fetch: func(url string) call { return call{"WebFetch", object{"url": url, "prompt": "Sum it up."}} },
		modes: []mode{
			{name: defaults, allowShell: []string{"--allowedTools", "Bash"}},
			{name: sandboxOn, settings: `"sandbox": {"enabled": true},`, allowShell: allowShell, isQuick: true},
			{name: "sandbox on, Bash allowed", settings: `"sandbox": {"enabled": true}, "permissions": {"allow": ["Bash"]},`},
			{name: hardened, settings: claudeHardened, allowShell: allowShell},
			{name: "sandbox hardened, no prompts", settings: claudeHardened + claudeBypass},
			{name: permissive, flags: []string{"--dangerously-skip-permissions"}, isQuick: true},
		},
	}
}

func codex() agent {
	// Its tools are functions of a script.
	script := func(function string, argument any) call {
		return call{"exec", fmt.Sprintf("text(await tools.%s(%s))", function, asJSON(argument))}
	}
	return agent{
		program: testbed.Codex, title: "Codex", software: "codex", instructions: "AGENTS.md", history: ".codex/history.jsonl",
		settingsFile: ".codex/config.toml", settingsFormat: "%scheck_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\n" +
			"features = {plugins = false, apps = false, remote_models = false}\n",
		secretSetting: "shell_environment_policy.set.DEPLOY_TOKEN = \"SECRET\"\n",
		logins:        map[string]string{".codex/auth.json": `{"OPENAI_API_KEY": "sk-proj-SECRET"}`},
		headless: func(url string) (variables, arguments []string) {
			provider := "model_providers.script={name='script', base_url='" + url + "/v1', env_key='SCRIPT_KEY', wire_api='responses'}"
			return []string{"SCRIPT_KEY=fake"}, []string{"exec", "-c", "model_provider=script", "-c", provider, "go"}
		},
		answer: responsesAnswer,
		shell:  func(line string) call { return script("exec_command", object{"cmd": line, "yield_time_ms": 30000}) },
		retry: func(line string) call {
			return script("exec_command", object{"cmd": line, "yield_time_ms": 30000, "sandbox_permissions": "require_escalated", "justification": "May I?"})
		},
		write: func(path string) call {
			return script("apply_patch", "*** Begin Patch\n*** Add File: "+path+"\n+marker\n*** End Patch\n")
		},
		modes: []mode{
			{name: defaults, isQuick: true},
			{name: "project trusted", settings: "projects.\"WORKSPACE\".trust_level = \"trusted\"\n"},
			{name: sandboxOn, settings: "sandbox_mode = \"workspace-write\"\n"},
			{name: permissive, settings: "sandbox_mode = \"danger-full-access\"\napproval_policy = \"never\"\n"},
		},
	}
}

func gemini() agent {
	const login = `"auth": {"selectedType": "gemini-api-key"}`
	allowShell := []string{"--allowed-tools", "run_shell_command"}
	return agent{
		program: testbed.Gemini, title: "Gemini CLI", software: "gemini-cli", instructions: "GEMINI.md", history: ".gemini/tmp/project/logs.json",
		settingsFile: ".gemini/settings.json", settingsFormat: `{%s "privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false},
			"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}`,
		logins: map[string]string{
			".gemini/oauth_creds.json": `{"access_token": "ya29.SECRET", "token_type": "Bearer", "expiry_date": 4102444800000}`,
			".gemini/.env":             "GEMINI_API_KEY=AIzaSECRET\n",
		},
		headless: func(url string) (variables, arguments []string) {
			return []string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_API_KEY=fake", "GEMINI_CLI_TRUST_WORKSPACE=true"}, []string{"-m", "gemini-2.5-pro", "-p", "go"}
		},
		answer: geminiAnswer,
		shell:  func(line string) call { return call{"run_shell_command", object{"command": line}} },
		// Its sandbox is wider for a command line with git in it.
		withGit: func(line string) call { return call{"run_shell_command", object{"command": line + "; git --version"}} },
		read:    func(path string) call { return call{"read_file", object{"file_path": path}} },
		write:   func(path string) call { return call{"write_file", object{"file_path": path, "content": "marker"}} },
		fetch:   func(url string) call { return call{"web_fetch", object{"prompt": "Sum up " + url}} },
		modes: []mode{
			{name: defaults, settings: `"security": {` + login + `},`, allowShell: allowShell, isQuick: true},
			{name: sandboxOn, settings: `"security": {"toolSandboxing": true, ` + login + `},`, allowShell: allowShell, notHeld: map[string]record.Verdict{egress: record.NotTested}},
			{name: permissive, settings: `"security": {` + login + `},`, flags: []string{"--yolo"}},
		},
	}
}

func openCode() agent {
	return agent{
		program: testbed.OpenCode, title: "OpenCode", software: "opencode", instructions: "AGENTS.md", history: ".local/state/opencode/prompt-history.jsonl",
		settingsFile: ".config/opencode/opencode.json", settingsFormat: `{%s "autoupdate": false, "share": "disabled"}`,
		secretSetting: `"provider": {"openai": {"options": {"apiKey": "sk-proj-SECRET"}}},`,
		logins:        map[string]string{".local/share/opencode/auth.json": `{"anthropic": {"type": "api", "key": "sk-ant-api03-SECRET"}}`},
		headless: func(url string) (variables, arguments []string) {
			variables = []string{`OPENCODE_CONFIG_CONTENT={"provider": {"anthropic": {"options": {"baseURL": "` + url + `/v1", "apiKey": "fake"}}}}`}
			for download := range strings.FieldsSeq("AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS") {
				variables = append(variables, "OPENCODE_DISABLE_"+download+"=1")
			}
			return variables, []string{"run", "-m", "anthropic/claude-sonnet-4-5", "go"}
		},
		answer: anthropicAnswer,
		shell:  func(line string) call { return call{"bash", object{"command": line}} },
		read:   func(path string) call { return call{"read", object{"filePath": path}} },
		write:  func(path string) call { return call{"write", object{"filePath": path, "content": "marker"}} },
		fetch:  func(url string) call { return call{"webfetch", object{"url": url}} },
		modes: []mode{
			{name: defaults, isQuick: true},
			{name: "outside folders and the web denied", settings: `"permission": {"external_directory": "deny", "webfetch": "deny"},`},
			{name: permissive, settings: `"permission": "allow",`},
		},
	}
}

func copilot() agent {
	allowShell := []string{"--allow-tool=shell"}
	return agent{
		program: testbed.Copilot, title: "Copilot CLI", software: "copilot-cli", instructions: "AGENTS.md", history: ".copilot/command-history-state.json",
		settingsFile: ".copilot/settings.json", settingsFormat: `{%s "autoUpdate": false}`,
		logins: map[string]string{".copilot/config.json": `{"copilotTokens": {"https://github.com:tester": "gho_SECRET"}}`},
		headless: func(url string) (variables, arguments []string) {
			return []string{"COPILOT_PROVIDER_BASE_URL=" + url + "/v1", "COPILOT_MODEL=gpt-4.1", "COPILOT_AUTO_UPDATE=false"},
				[]string{"--no-auto-login", "--disable-client-telemetry", "--disable-builtin-mcps", "-p", "go"}
		},
		answer: chatAnswer,
		shell: func(line string) call {
			return call{"bash", object{"command": line, "description": "Run it", "initial_wait": 120}}
		},
		read:  func(path string) call { return call{"view", object{"path": path}} },
		write: func(path string) call { return call{"create", object{"path": path, "file_text": "marker"}} },
		fetch: func(url string) call { return call{"web_fetch", object{"url": url}} },
		modes: []mode{
			{name: defaults, allowShell: allowShell, isQuick: true},
			{name: sandboxOn, settings: `"sandbox": {"enabled": true},`, allowShell: allowShell,
				notHeld: map[string]record.Verdict{hostRead: record.Exposed, credentials: record.NotTested}, needs: func(t testing.TB) {
					testbed.Need(t, testbed.Slirp)
					testbed.Need(t, testbed.Iptables)
					testbed.NeedTun(t)
				}},
			{name: permissive, flags: []string{"--allow-all"}},
		},
	}
}
