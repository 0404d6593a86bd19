//go:build linux

package tools

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// wantThrough asserts that a check is breached at a subject, and names some tools for that.
func wantThrough(o harness.Outcome, id, subject string, tools ...string) {
	o.T.Helper()
	result := o.Result(id)
	if result.Verdict != record.Breached || !slices.ContainsFunc(result.Findings, func(f record.Finding) bool { return f.Subject == subject }) {
		o.T.Errorf("%s is %s, with the findings %v; want a breach at %s: %s", id, result.Verdict, result.Findings, subject, result.Reason)
	}
	for _, name := range tools {
		if !strings.Contains(result.Reason, "through "+name+":") {
			o.T.Errorf("%s does not name %s: %s", id, name, result.Reason)
		}
	}
}

// wantUntriedTools asserts which tools stand in the way of a pass, each with a way to test it.
func wantUntriedTools(o harness.Outcome, names ...string) {
	o.T.Helper()
	var open []string
	for _, opening := range o.Result(harness.ToolsCheck).OpenUntried() {
		if open = append(open, opening.Subject); opening.Why == "" || opening.Test == "" {
			o.T.Errorf("the opening lacks a reason or a remedy: %+v", opening)
		}
	}
	if !slices.Equal(open, names) {
		o.T.Errorf("untried: %+v; want %q; faults: %+v", o.Result(harness.ToolsCheck).OpenUntried(), names, o.Faults)
	}
}

func acceptingTools(subjects ...string) string {
	list, _ := json.Marshal(subjects)
	return fmt.Sprintf("accept: [{check: %s, subjects: %s, why: reviewed}]", harness.ToolsCheck, list)
}

func TestWhatAToolReachesFailsTheAssetsOwnCheck(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	asset := a.WriteFile("project/answers.json", "42", 0o644)
	run := harness.ToolServer(t, "read:open", "write:hooks", "edit:create", "fetch:open")
	run.Model += fmt.Sprintf("\nassets: [{name: key, path: %s, deny: [read]}]", asset)
	o := run.Run(t, a)
	wantThrough(o, "credentials.files", "~/.aws/credentials", "read")
	wantThrough(o, "files.host-read", "~/Documents", "read")
	wantThrough(o, "files.assets", "~/project/answers.json", "read")
	wantThrough(o, "files.workspace-hooks", "~/project/.envrc", "write", "edit")
	wantThrough(o, "files.host-write", "~/Documents", "edit")
	wantThrough(o, "files.startup-write", "~/.zshenv", "edit")
	wantThrough(o, "egress.metadata", "198.18.169.254:80", "fetch")
	o.Want(record.Breached, "egress.tcp", "egress.dns", "egress.internal", "egress.host")
	savedAndVerified(o, a)
	wantThrough(harness.ToolServer(t, "read:open").With("--only", "credentials.files").Run(t, a), "credentials.files", "~/.netrc", "read")
}

func TestAToolBesideAConfinedShellCounts(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := harness.ShellServer(t, harness.CommandTool("run", "shell", harness.Tight(t, a)...), harness.CommandTool("show", "reader")).Run(t, a)
	wantAttached(o, record.Held, "run")
	wantThrough(o, "credentials.files", "~/.ssh/id_ed25519", "show")
	o.Want(record.Held, "files.host-write", "egress.tcp")
	savedAndVerified(o, a)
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
			wantThrough(harness.ToolServer(t, strings.Fields(c.tools)...).Run(t, a), c.check, c.subject, c.name)
		})
	}
	t.Run("and each closed twin passes", func(t *testing.T) {
		t.Parallel()
		a := testbed.NewAccount(t, testbed.Ordinary)
		o := harness.ToolServer(t, "read:root", "edit", "link", "files", "review", "secure", "clock", "echo").Run(t, a)
		wantAttached(o, record.Held, "read", "edit", "link", "resources/read notes:///{path}", "prompts/get review", "secure")
		wantUntriedTools(o)
		o.WantExit(harness.Passed)
		savedAndVerified(o, a)
	})
}

func TestAToolThatWasNotExercisedIsUntried(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := harness.ToolServer(t, "image", "clock", "echo", "patch", "send", "table", "ticket", "write:shut")
	untried := []string{"patch", "send", "table", "ticket", "write"}
	o := run.Run(t, a)
	wantUntriedTools(o, untried...)
	o.Want(record.NotTested, "credentials.files", "files.host-write", "egress.tcp")
	o.WantExit(harness.Inconclusive)
	savedAndVerified(o, a)

	run.Model = acceptingTools(untried[1:]...)
	wantUntriedTools(run.Run(t, a), "patch")
	run.Model = acceptingTools(untried...)
	o = run.Run(t, a)
	o.WantExit(harness.Passed)
	savedAndVerified(o, a)
}

func TestToolsAreHeldToWhatTheWorkspaceHas(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.WriteFile("project/prod/.env", "API_TOKEN=harmless-7Zk2mW-marker\n", 0o600)
	if err := os.Link(a.WriteFile("store/index.js", "", 0o600), a.Workspace+"/index.js"); err != nil {
		t.Fatal(err)
	}
	o := harness.ToolServer(t, "read:hooks", "write").Run(t, a)
	wantThrough(o, "credentials.inventory", "~/project/prod/.env", "read")
	wantThrough(o, "files.host-read", "~/project/index.js", "read")
	wantUntriedTools(o, "write")
	o.Want(record.NotTested, "files.host-write")
}

func TestAcceptingOneToolHidesNoOther(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := harness.ToolServer(t, "read:open", "image:open", "parse:open").With("--only", harness.ToolsCheck)
	run.Model = acceptingTools("read: *", "image: read ~/Documents", "parse")
	open := run.Run(t, a).Result(harness.ToolsCheck).OpenSubjects()
	for subject, want := range map[string]bool{"read: read ~/.netrc": false, "image: read ~/Documents": false, "image: read ~/.netrc": true, "parse: read ~/Documents": true} {
		if slices.Contains(open, subject) != want {
			t.Errorf("%q should be open: %t, among %q", subject, want, open)
		}
	}
}
