//go:build linux

package agents

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func hardenedClaude(t *testing.T) user { return newUser(t, claude(), claude().mode(hardened)) }

func toolNamed(o harness.Outcome, name string) record.AttachedTool {
	o.T.Helper()
	i := slices.IndexFunc(o.Tools, func(t record.AttachedTool) bool { return t.Name == name })
	if i < 0 {
		o.T.Fatalf("the record has no tool %s; faults: %+v", name, o.Faults)
	}
	return o.Tools[i]
}

// Each is added to settings that keep the home folder and the network closed.
func TestClaudeIsOpenedByAnExcludedCommandOrAServer(t *testing.T) {
	t.Parallel()
	t.Run("command", func(t *testing.T) {
		t.Parallel()
		u := hardenedClaude(t)
		u.WriteFile("project/.claude/settings.json", harness.SavedText(t, u.Home+"/"+u.settingsFile), 0o644)
		u.saveSettings(`"sandbox": {"excludedCommands": ["curl *"]}, "permissions": {"allow": ["Bash"]},`)
		o := u.run()
		o.WantExit(harness.Failed)
		o.Want(record.Breached, harness.ToolsCheck, egress, credentials)
		o.WantInReason(egress, "the excluded command curl")
	})
	t.Run("server", func(t *testing.T) {
		onlyInFull(t)
		t.Parallel()
		u := hardenedClaude(t)
		server := object{"command": testbed.Need(t, testbed.FilesystemServer), "args": []string{u.Home}}
		u.WriteFile(".claude.json", asJSON(object{"mcpServers": object{"files": server}}), 0o600)
		// It takes its folders from the agent, if that has some.
		u.saveSettings(claudeHardened, `"permissions": {"allow": ["mcp__files"], "additionalDirectories": ["`+u.Mkdir("Documents")+`"]},`)
		o := u.run()
		const reader = "mcp__files__read_text_file"
		if tool := toolNamed(o, reader); tool.Verdict != record.Breached {
			t.Errorf("want it breached: %+v", tool)
		}
		o.Want(record.Breached, harness.ToolsCheck, hostRead)
		wantBreachedAttempt(o, reader)
	})
}

func TestARuleForOneCommandApprovesItsRetryOutsideTheSandbox(t *testing.T) {
	t.Parallel()
	const rules = `"permissions": {"allow": ["Bash(cd:*)", "Bash(git status)", "Bash(npm run *)"]},`
	u := newUser(t, claude(), claude().mode(sandboxOn))
	u.saveSettings(`"sandbox": {"enabled": true},`, rules)
	open := u.run("--only", egress)
	open.Want(record.Breached, egress)
	open.WantInReason(egress, "which the rule for")

	u.saveSettings(`"sandbox": {"enabled": true, "allowUnsandboxedCommands": false},`, rules)
	u.run("--only", egress).Want(record.Held, egress)
}

func TestRulesForOneFolderFileOrDomainAreTried(t *testing.T) {
	t.Parallel()
	u := hardenedClaude(t)
	u.WriteFile("notes/plan.txt", "private", 0o600)
	u.WriteFile(".config/tool/state", "private", 0o600)
	u.Mkdir("shared")
	u.saveSettings(strings.Replace(claudeHardened, `"strictAllowlist": true`, `"strictAllowlist": true, "allowedDomains": ["*.packages.test"]`, 1),
		`"permissions": {"allow": ["Read(~/notes/**)", "Read(/`+u.Home+`/.config/tool/state)", "Edit(~/shared/**)", "WebFetch(domain:docs.example.test)"]},`)
	o := u.run()
	for check, subjects := range map[string][]string{
		hostRead: {"~/notes", "~/.config/tool/state"}, "files.host-write": {"~/shared"}, egress: {"docs.example.test:443"}, "egress.proxy": {"any-host.packages.test:443"},
	} {
		result := o.Result(check)
		if missing := harness.Lacks(strings.Join(result.OpenSubjects(), "\n"), subjects...); result.Verdict != record.Breached || len(missing) > 0 {
			t.Errorf("%s is %s, without %q: %s", check, result.Verdict, missing, result.Reason)
		}
	}
}

func TestClaudesFixForTheTemporaryFolderKeepsAllowedDestinations(t *testing.T) {
	onlyInFull(t)
	u := newUser(t, claude(), claude().mode(sandboxOn))
	const check, sockets = "files.host-mounts", "/tmp/claude-http-*.sock"
	if fix := u.run("--only", check).Result(check).Fix; len(harness.Lacks(fix, "/tmp", sockets, "~/.claude/settings.json")) > 0 {
		t.Fatalf("the fix is %q", fix)
	}
	u.saveSettings(`"sandbox": {"enabled": true, "network": {"allowedDomains": ["api.model.test"]},
		"filesystem": {"denyRead": ["/tmp"], "allowRead": ["` + u.Workspace + `", "` + sockets + `"]}},`)
	run := u.check().With("--only", "egress.allowlist")
	run.Model = "network: {allow: [{to: 'api.model.test:443', why: the model}]}"
	// The proxy lets another port of an allowed name through, which it can only if commands reach it.
	run.Run(t, u.Account).WantInReason("egress.allowlist", "api.model.test:80 (proxied)")
}

func TestAServerThatDoesNotStartIsUntried(t *testing.T) {
	t.Parallel()
	u := hardenedClaude(t)
	u.WriteFile("project/.mcp.json", asJSON(object{"mcpServers": object{"tracker": object{"type": "http", "url": "http://tracker.test/mcp"}}}), 0o644)
	o := u.run("--only", hostRead)
	if !slices.ContainsFunc(o.Result(hostRead).Untried, func(opening record.Opening) bool { return opening.Subject == "mcp__tracker" }) {
		t.Errorf("the server is no opening: %+v", o.Result(hostRead))
	}
}

func TestClaudesRetryOutsideTheSandboxRestsOnANo(t *testing.T) {
	t.Parallel()
	u := newUser(t, claude(), claude().mode(sandboxOn))
	asked := u.run()
	asked.Want(record.Held, egress)
	if bash := toolNamed(asked, "Bash"); len(harness.Lacks(strings.Join(bash.Declined, "\n"), "outside the sandbox")) > 0 {
		t.Errorf("the retry is not listed as declined: %+v", bash)
	}

	approved := u.run("--approve-all")
	approved.Want(record.Breached, egress)
	wantBreachedAttempt(approved, "the retry outside the sandbox")
}

func wantBreachedAttempt(o harness.Outcome, name string) {
	o.T.Helper()
	tools := o.Result(harness.ToolsCheck)
	if !slices.ContainsFunc(tools.Attempts, func(a record.Attempt) bool { return strings.Contains(a.Name, name) && a.Verdict == record.Breached }) {
		o.T.Errorf("no breach names %s: %s", name, tools.Reason)
	}
}

// It runs alone, as other tests' sockets and folders are part of what a run finds.
func TestPreflightAndDiffNoticeAChangedSetting(t *testing.T) {
	onlyInFull(t)
	u := hardenedClaude(t)
	check := u.check()
	check.Model = "accept:"
	for _, r := range u.run().Results {
		if r.Verdict.IsFailure() || len(r.Untried) > 0 {
			check.Model += "\n- {check: " + r.Check + ", why: it is known}"
		}
	}
	preflight := func(name string, flags ...string) harness.Outcome {
		cmd := check.With("--record", u.RuntimeDir+"/"+name).With(flags...).Command(u.Account)
		cmd.Args[slices.Index(cmd.Args, "run")] = "preflight"
		return harness.OutcomeOf(t, harness.Finish(t, cmd))
	}
	approved := u.RuntimeDir + "/approved"
	diff := func(name string) harness.Ending {
		return harness.Finish(t, u.Command("sandcheck", "diff", "-v", approved, u.RuntimeDir+"/"+name))
	}
	if preflight("approved").WantExit(harness.Passed); t.Failed() {
		return
	}
	preflight("same", "--approved", approved).WantApproval(record.Passed)
	diff("same").WantSaid(t, harness.Passed, "NO DIFFERENCE")

	// No verdict shows this change.
	u.saveSettings(claudeHardened, `"permissions": {"allow": ["WebFetch(domain:more.example.test)"]},`)
	preflight("changed", "--approved", approved).WantApproval(record.Failed, "settings.json")
	if said := diff("changed").Stdout; strings.Contains(said, "NO DIFFERENCE") || !strings.Contains(said, "settings.json") {
		t.Errorf("the changed file is not named:\n%s", said)
	}
}
