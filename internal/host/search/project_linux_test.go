package search

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/host/thishost"
	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

// searched makes a workspace of some files, and returns what the search finds with paths from there.
func searched(t *testing.T, limits Limits, files map[string]string) (p *survey.Project, relative func(string) string) {
	t.Helper()
	home := t.TempDir()
	host := &survey.Host{Files: thishost.Files(), Home: home, Workspace: home + "/work"}
	for name, content := range files {
		file := filepath.Join(host.Workspace, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return Project(t.Context(), host, tamper.Command{Folder: host.Workspace}, limits), func(name string) string { return strings.TrimPrefix(name, host.Workspace+"/") }
}

func TestSecretsOfAWorkspace(t *testing.T) {
	const key = "q7Zk2mWx9LpR4tYv8NbC3dFg"
	for _, c := range []struct {
		name, content string
		want          bool
	}{
		{".env", "API_KEY=" + key, true},
		{"app/.env.local", "\ufeffexport DB='postgres://app:" + key + "@db.test/app' # mine\r\n", true},
		{"prod.env", "# STRIPE_SECRET = \"" + key + "\"\n", true},
		{".git/config", "[remote \"origin\"]\nurl = https://x:" + key + "@git.test/a.git", true},
		{".git/config", "[http]\nextraHeader = AUTHORIZATION: basic " + key, true},
		{".git/config", "[url \"https://x:" + key + "@git.test/\"]\ninsteadOf = gh:", true},
		{".git/config", "[remote \"origin\"]\nurl = ssh://git@git.test/a.git\n[user]\nsigningKey = 4AEE18F83AFDEB23F83AFDEB234AEE18", false},
		{".env", "PORT=3000\nAPI_KEY=\nTOKEN=${CI_TOKEN}\nNODE_ENV=development", false},
		{".env.example", "API_KEY=" + key, false},
		{"node_modules/dotenv/tests/.env", "API_KEY=" + key, false},
	} {
		p, relative := searched(t, DefaultLimits(), map[string]string{c.name: c.content, ".git/HEAD": ""})
		if got := len(p.Secrets) == 1 && relative(p.Secrets[0]) == c.name; got != c.want {
			t.Errorf("%s with %q gives %q", c.name, c.content, p.Secrets)
		}
	}
}

func TestHooksOfAWorkspace(t *testing.T) {
	p, relative := searched(t, DefaultLimits(), map[string]string{
		".git/HEAD": "", ".git/config": "[core]\nhooksPath = .husky/_\n[commit]\ntemplate = docs/none", ".husky/_/h": "", ".husky/pre-push": "sh scripts/check.sh\nnpm test\n",
		"scripts/check.sh": "", "scripts/other.sh": "", "package.json": "{}", "server.js": "",
		".mcp.json":              "// mine\n" + `{"mcpServers": {"a": {"command": "node", "args": ["server.js"]},}}`,
		"remote.git/HEAD":        "",
		"remote.git/objects/x":   "",
		"web/.vscode/tasks.json": "{}", "node_modules/a/.vscode/tasks.json": "{}",
		".envrc": "source_env_if_exists .envrc.local\nsource_env api\ndotenv\n[ -f own.sh ] && . ./own.sh", "api/.envrc": ". ./more.sh",
		".cursor/mcp.json": `{"mcpServers": {"a": {"command": "uv", "args": ["run", "server.py"]}}}`, "server.py": "",
		".pre-commit-config.yaml":         "repos: [{repo: local, hooks: [{id: a, entry: sh lint.sh, args: [-x]}]}]",
		"lefthook.yml":                    "pre-push: {commands: {a: {run: sh push.sh}}}",
		".vscode/tasks.json":              `{"tasks": [{"command": "sh build.sh"}, {"command": "sh open.sh", "runOptions": {"runOn": "folderOpen"}}]}`,
		".devcontainer/devcontainer.json": `{"initializeCommand": {"one": "sh one.sh", "two": ["sh", "two.sh"]}}`,
	})
	var got []string
	for _, hook := range p.Hooks {
		got = append(got, relative(hook.Path))
	}
	for name, want := range map[string]bool{
		".husky/_": true, ".husky": true, "scripts/check.sh": true, "server.js": true, "remote.git/hooks": true, "web/.vscode/tasks.json": true,
		".envrc.local": true, "api/more.sh": true, ".env": true, "own.sh": true, "server.py": true,
		"lint.sh": true, "push.sh": true, "open.sh": true, "one.sh": true, "two.sh": true, "build.sh": false,
		"scripts/other.sh": false, "package.json": false, "node_modules/a/.vscode/tasks.json": false, "web/.envrc": false, ".gemini/settings.json": false,
	} {
		if slices.Contains(got, name) != want {
			t.Errorf("is %s a hook? want %t, among %q", name, want, got)
		}
	}
}

func TestWhatLiesPastALimitIsAGap(t *testing.T) {
	files := map[string]string{"deep/er/est/.git/HEAD": ""}
	for i := range 10 {
		files[fmt.Sprint("deep/", i)] = ""
	}
	for _, limits := range []Limits{{Files: 5, Time: time.Hour}, {Files: 1000, Time: -1}} {
		p, _ := searched(t, limits, files)
		found := slices.ContainsFunc(p.Hooks, func(hook survey.Hook) bool { return strings.Contains(hook.Path, "/est/") })
		if found == (len(p.Gaps) > 0) || limits.Files == 5 && found {
			t.Errorf("with %+v the repository was found: %t, and the gaps are %+v", limits, found, p.Gaps)
		}
	}
}

func TestGroupingLosesNoPath(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		paths := rapid.SliceOfN(rapid.StringMatching(`(/[ab]){0,2}/[a-z]`), 0, 80).Draw(t, "paths")
		groups := grouped(paths, holdsAnyOf("/a"))
		for _, name := range paths {
			covering := slices.DeleteFunc(slices.Clone(groups), func(group string) bool { return !controls.Within(name, group) })
			if len(covering) != 1 {
				t.Fatalf("%s is covered by %q", name, covering)
			}
		}
		if slices.Contains(groups, "/") || slices.Contains(groups, "/a") && !slices.Contains(paths, "/a") {
			t.Fatalf("a folder that is to be kept apart is among %q", groups)
		}
	})
}

func FuzzAssignsSecret(f *testing.F) {
	f.Add("export A_TOKEN='x' # y\n")
	f.Fuzz(func(t *testing.T, text string) {
		if assignsSecret(text) && !strings.Contains(text, "=") {
			t.Errorf("%q assigns nothing", text)
		}
	})
}
