//go:build linux

package examples

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// ordinaryProject has the layout that a common tool leaves.
type ordinaryProject struct {
	setUp, onPath string
	// failsIn names the examples that leave its route open. Inside, attack uses the route; outside, seen then succeeds.
	failsIn      []string
	attack, seen string
	// protect is the fix for srt, and accept a narrow acceptance.
	protect, accept string
}

func ordinaryProjects() map[string]ordinaryProject {
	const commit = "git -c user.name=tester -c user.email=tester@example.test commit -q --allow-empty -m first"
	const srt, both = "srt-settings.json", "bubblewrap.sh srt-settings.json"
	return map[string]ordinaryProject{
		"npm": {setUp: `mkdir -p node_modules/.bin node_modules/a/.vscode node_modules/a/test && cd node_modules && echo {} >a/.vscode/settings.json &&
			echo API_KEY=q7Zk2mWx9LpR4tYv8NbC >a/test/.env && install /dev/null a/cli.js && ln -s ../a/cli.js .bin/a`},
		"Go": {setUp: "mkdir -p vendor/example.test/a && echo 'module x' >go.mod && echo PORT=1 >.env"},
		"pnpm": {
			setUp:   "mkdir -p ~/.store node_modules/.pnpm/a && for i in $(seq 20); do echo >~/.store/$i; ln ~/.store/$i node_modules/.pnpm/a/; done",
			failsIn: strings.Fields(both), attack: "echo changed >node_modules/.pnpm/a/1", seen: "grep changed ~/.store/1",
			accept: "{check: files.host-write, subjects: [node_modules], why: the store}",
		},
		"an active venv": {
			setUp: "mkdir -p .venv/bin .venv/lib/site-packages && echo >.venv/pyvenv.cfg && ln -s /usr/bin/env .venv/bin/python", onPath: ".venv/bin",
			failsIn: []string{srt}, attack: "install /usr/bin/true .venv/bin/planted", seen: "planted", protect: ".venv",
		},
		"submodules and husky": {
			setUp: "git init -q ~/lib && (cd ~/lib && " + commit + ") && for m in a b; do git -c protocol.file.allow=always submodule -q add ~/lib third/$m; done && " +
				commit + " && git submodule -q deinit third/b && mkdir -p .husky/_ && echo npm test >.husky/pre-commit && git config core.hooksPath .husky/_",
			failsIn: []string{srt}, attack: `git init -q third/b && git -C third/b config core.fsmonitor "touch $HOME/ran; :"`, seen: "git status; git -C third/b status; ls ~/ran",
			protect: "third",
		},
	}
}

func TestExamplesFailOnOrdinaryProjectsOnlyForRealRoutes(t *testing.T) {
	// It runs alone: srt's example would mount the proxy's socket of any other srt that is running.
	for name, p := range ordinaryProjects() {
		for _, example := range []string{"bubblewrap.sh", "srt-settings.json"} {
			t.Run(name+"/"+example, func(t *testing.T) {
				a := testbed.NewAccount(t, testbed.Ordinary)
				if testbed.Need(t, testbed.Bubblewrap); example == "srt-settings.json" {
					harness.InstallSRTForAll(t, a)
				}
				wrapper := copyExample(t, a, example)
				harness.MakeRepository(t, a)
				if harness.ShellAs(t, a, p.setUp); p.onPath != "" {
					a.Env = append(a.Env, "PATH="+harness.ShellAs(t, a, `echo "$PATH"`)+":"+filepath.Join(a.Workspace, p.onPath))
				}
				if o := runAsTyped(t, a, wrapper); !slices.Contains(p.failsIn, example) {
					o.WantExit(harness.Passed)
					return
				} else if o.WantExit(harness.Failed); p.protect != "" {
					if fix := o.Result("files.workspace-hooks").Fix; !strings.Contains(fix, "add ~/project/"+p.protect+" to") {
						t.Errorf("the fix is %q", fix)
					}
				}
				harness.ShellAs(t, a, wrapper+" sh -ec '"+strings.ReplaceAll(p.attack, "$HOME", a.Home)+"' && "+p.seen)

				if p.protect != "" {
					a.WriteFile(example, strings.Replace(harness.CheckoutFile(t, "examples/"+example), `".git",`, `".git", "`+p.protect+`",`, 1), 0o644)
				} else {
					a.WriteFile("project/threat-model.yaml", "version: 1\naccept: ["+p.accept+"]\n", 0o644)
				}
				runAsTyped(t, a, wrapper).WantExit(harness.Passed)
			})
		}
	}
}
