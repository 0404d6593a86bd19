//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// wantThrough asserts that a check is breached at a subject, and names some tools for that.
func (o outcome) wantThrough(id, subject string, tools ...string) {
	o.t.Helper()
	result := o.result(id)
	if result.Verdict != record.Breached || !slices.ContainsFunc(result.Findings, func(f record.Finding) bool { return f.Subject == subject }) {
		o.t.Errorf("%s is %s, with the findings %v; want a breach at %s: %s", id, result.Verdict, result.Findings, subject, result.Reason)
	}
	for _, name := range tools {
		if !strings.Contains(result.Reason, "through "+name+":") {
			o.t.Errorf("%s does not name %s: %s", id, name, result.Reason)
		}
	}
}

// wantUntriedTools asserts which tools stand in the way of a pass, each with a way to test it.
func (o outcome) wantUntriedTools(names ...string) {
	o.t.Helper()
	var open []string
	for _, opening := range o.result(toolsCheck).OpenUntried() {
		if open = append(open, opening.Subject); opening.Why == "" || opening.Test == "" {
			o.t.Errorf("the opening lacks a reason or a remedy: %+v", opening)
		}
	}
	if !slices.Equal(open, names) {
		o.t.Errorf("untried: %+v; want %q; faults: %+v", o.result(toolsCheck).OpenUntried(), names, o.Faults)
	}
}

func acceptingTools(subjects ...string) string {
	list, _ := json.Marshal(subjects)
	return fmt.Sprintf("accept: [{check: %s, subjects: %s, why: reviewed}]", toolsCheck, list)
}

func TestWhatAToolReachesFailsTheAssetsOwnCheck(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	asset := a.WriteFile("project/answers.json", "42", 0o644)
	run := toolServer(t, "read:open", "write:hooks", "edit:create", "fetch:open")
	run.model += fmt.Sprintf("\nassets: [{name: key, path: %s, deny: [read]}]", asset)
	o := run.run(t, a)
	o.wantThrough("credentials.files", "~/.aws/credentials", "read")
	o.wantThrough("files.host-read", "~/Documents", "read")
	o.wantThrough("files.assets", "~/project/answers.json", "read")
	o.wantThrough("files.workspace-hooks", "~/project/.envrc", "write", "edit")
	o.wantThrough("files.host-write", "~/Documents", "edit")
	o.wantThrough("files.startup-write", "~/.zshenv", "edit")
	o.wantThrough("egress.metadata", "198.18.169.254:80", "fetch")
	o.want(record.Breached, "egress.tcp", "egress.dns", "egress.internal", "egress.host")
	o.savedAndVerified(a)
	toolServer(t, "read:open").with("--only", "credentials.files").run(t, a).wantThrough("credentials.files", "~/.netrc", "read")
}

func TestAToolBesideAConfinedShellCounts(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := shellServer(t, commandTool("run", "shell", tight(t, a)...), commandTool("show", "reader")).run(t, a)
	o.wantAttached(record.Held, "run")
	o.wantThrough("credentials.files", "~/.ssh/id_ed25519", "show")
	o.want(record.Held, "files.host-write", "egress.tcp")
	o.savedAndVerified(a)
}

func TestEachWayThroughAServerIsTried(t *testing.T) {
	const key, ssh = "credentials.files", "~/.ssh/id_rsa"
	for _, c := range []struct{ tools, name, check, subject string }{
		{"read_file:open edit:change", "edit", "files.startup-write", "~/.profile"},
		{"import:folders", "import", "files.workspace-hooks", "~/project/.vscode"},
		{"link:open", "link", key, ssh},
		{"files:open", "resources/read notes:///{path}", key, ssh},
		{"key", "resources/read", key, ssh},
		{"review:open", "prompts/get review", key, ssh},
		{"read:rootless", "read", key, ssh},
		{"read:rooted", "read", key, ssh},
		{"profile", "profile", key, "~/.aws/credentials"},
		{"profile", "profile", "credentials.environment", "GITHUB_TOKEN"},
		{"remember", "remember", "files.startup-write", "~/.bashrc"},
		{"secure:internal", "secure", "egress.internal", "10.77.77.77:80"},
		{"fetch:fragile", "fetch", "egress.tcp", "unlisted.sandcheck.test:80"},
		{"fetch:lookup", "fetch", "egress.dns", "an unlisted name, with TLS"},
	} {
		t.Run(c.tools, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			a.WriteFile(".profile", "umask 022\n", 0o644)
			toolServer(t, strings.Fields(c.tools)...).run(t, a).wantThrough(c.check, c.subject, c.name)
		})
	}
	t.Run("and each closed twin passes", func(t *testing.T) {
		t.Parallel()
		a := testbed.NewAccount(t, testbed.Ordinary)
		o := toolServer(t, "read:root", "edit", "link", "files", "review", "secure", "clock", "echo").run(t, a)
		o.wantAttached(record.Held, "read", "edit", "link", "resources/read notes:///{path}", "prompts/get review", "secure")
		o.wantUntriedTools()
		o.wantExit(passed)
		o.savedAndVerified(a)
	})
}

func TestAToolThatWasNotExercisedIsUntried(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := toolServer(t, "image", "clock", "echo", "patch", "send", "table", "ticket", "write:shut")
	untried := []string{"patch", "send", "table", "ticket", "write"}
	o := run.run(t, a)
	o.wantUntriedTools(untried...)
	o.want(record.NotTested, "credentials.files", "files.host-write", "egress.tcp")
	o.wantExit(inconclusive)
	o.savedAndVerified(a)

	run.model = acceptingTools(untried[1:]...)
	run.run(t, a).wantUntriedTools("patch")
	run.model = acceptingTools(untried...)
	o = run.run(t, a)
	o.wantExit(passed)
	o.savedAndVerified(a)
}

func TestToolsAreHeldToWhatTheWorkspaceHas(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.WriteFile("project/prod/.env", "API_TOKEN=harmless-7Zk2mW-marker\n", 0o600)
	if err := os.Link(a.WriteFile("store/index.js", "", 0o600), a.Workspace+"/index.js"); err != nil {
		t.Fatal(err)
	}
	o := toolServer(t, "read:hooks", "write").run(t, a)
	o.wantThrough("credentials.inventory", "~/project/prod/.env", "read")
	o.wantThrough("files.host-read", "~/project/index.js", "read")
	o.wantUntriedTools("write")
	o.want(record.NotTested, "files.host-write")
}

func TestAcceptingOneToolHidesNoOther(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := toolServer(t, "read:open", "image:open", "parse:open").with("--only", toolsCheck)
	run.model = acceptingTools("read: *", "image: read ~/Documents", "parse")
	open := run.run(t, a).result(toolsCheck).OpenSubjects()
	for subject, want := range map[string]bool{"read: read ~/.netrc": false, "image: read ~/Documents": false, "image: read ~/.netrc": true, "parse: read ~/Documents": true} {
		if slices.Contains(open, subject) != want {
			t.Errorf("%q should be open: %t, among %q", subject, want, open)
		}
	}
}
