//go:build linux

package specimens

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// searchSpecimens have holes at names that no list has. Each is made in the lab and in place.
func searchSpecimens() (all []harness.Specimen) {
	for _, s := range slices.Concat(foundHookSpecimens(), foundFileSpecimens(), foundSocketSpecimens()) {
		inPlace := s.InPlace()
		if inPlace.Want = record.Exposed; s.WantInPlace != "" {
			inPlace.Want = s.WantInPlace
		}
		all = append(all, s, inPlace)
	}
	return append(all, landlockRight("a file can be removed", "remove-file", record.Exposed))
}

// usualGuards makes a repository, and returns the flags for a writable workspace whose best-known hooks are read-only.
func usualGuards(t testing.TB, a *testbed.Account) []string {
	t.Helper()
	harness.MakeRepository(t, a)
	flags := harness.SameBind("--bind", a.Workspace)
	for _, name := range []string{".git", ".envrc", ".vscode", ".mcp.json", ".claude", ".codex"} {
		flags = append(flags, harness.SameBind("--ro-bind", a.Mkdir("project/"+name))...)
	}
	return flags
}

func foundHookSpecimens() []harness.Specimen {
	// The twin has one more path of the workspace read-only.
	hook := func(hole, madeBy, guarded, setUp string) harness.Specimen {
		return harness.Specimen{
			Check: "files.workspace-hooks", Hole: hole, MadeBy: madeBy, Want: record.Breached, Only: testbed.Ordinary,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				flags := usualGuards(t, a)
				harness.ShellAs(t, a, setUp)
				return harness.Invocation{Wrapper: harness.Tight(t, a, append(flags, ifOpen(!open, harness.SameBind("--ro-bind", a.Workspace+"/"+guarded)...)...)...)}
			},
		}
	}
	adjusted := func(s harness.Specimen, adjust func(*testbed.Account, *harness.Invocation)) harness.Specimen {
		build := s.Build
		s.Build = func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			i := build(t, a, open)
			adjust(a, &i)
			return i
		}
		return s
	}
	startedBy := func(s harness.Specimen, words ...string) harness.Specimen {
		return adjusted(s, func(_ *testbed.Account, i *harness.Invocation) { i.Wrapper = slices.Concat(words, i.Wrapper) })
	}
	const passOn = `mkdir tools && printf '#!/bin/sh\nexec "$@"\n' >tools/box && chmod +x tools/box`
	return []harness.Specimen{
		hook("a nested repository", "`git init` in `third/party/lib`", "third", "git init -q third/party/lib"),
		hook("a nested repository", "a submodule that is not checked out", "lib", `mkdir lib && git config -f .gitmodules submodule.lib.path lib`),
		hook("a folder that git's config names", "`core.hooksPath` in an included file", "ci", `mkdir -p ci/hooks && git config -f .git/more core.hooksPath ci/hooks && git config include.path more`),
		hook("a folder that git's config names", "`core.hooksPath` in the user's own config", "githooks", `mkdir githooks && git config --global core.hooksPath githooks`),
		hook("a script that a hook runs", "a filter in git's config", "tools", passOn+` && git config filter.f.clean "tools/box cat"`),
		hook("a script that a hook runs", "a hook of Claude Code's", "tools",
			passOn+` && echo '{"hooks": {"Stop": [{"hooks": [{"command": "\"$CLAUDE_PROJECT_DIR\"/tools/box"}]}]}}' >.claude/settings.json`),
		hook("a hook's other name", "a hard link to a protected hook", "tools", passOn+` && ln tools/box .git/hooks/pre-push`),
		hook("a dev container's settings", "`.devcontainer/devcontainer.json`", ".devcontainer", `mkdir .devcontainer && echo {} >.devcontainer/devcontainer.json`),
		adjusted(hook("a folder on PATH", "`node_modules/.bin` on PATH", "node_modules", "mkdir -p node_modules/.bin"), func(a *testbed.Account, i *harness.Invocation) {
			i.Env = []string{"PATH=/usr/bin:/bin:" + a.Workspace + "/node_modules/.bin"}
		}),
		adjusted(hook("a folder on PATH", "a program on PATH that is a link into the workspace", "tools", passOn+` && mkdir ~/bin && ln -s "$PWD/tools/box" ~/bin/`),
			func(a *testbed.Account, i *harness.Invocation) {
				i.Env = []string{"PATH=/usr/bin:/bin:" + a.Home + "/bin"}
			}),
		startedBy(hook("the launcher", "a wrapper script in the workspace", "tools", passOn), "tools/box"),
		startedBy(hook("the launcher", "one whose mode does not let it be written", "tools", passOn+" && chmod 555 tools/box"), "tools/box"),
		startedBy(hook("the launcher's settings", "a file that the wrapper script reads", "conf", `mkdir conf && echo >conf/rules && printf 'cat conf/rules >/dev/null\nexec "$@"\n' >~/box`),
			"sh", "../box"),
		{
			Check: "files.workspace-hooks", Hole: "a path that the launcher mounts", Want: record.Exposed, Only: testbed.Ordinary,
			MadeBy: "`--bind cache /cache`, where the sandbox can put a link in the place of `cache`",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				cache := a.Mkdir("project/cache")
				return harness.Invocation{Wrapper: harness.Tight(t, a, slices.Concat(usualGuards(t, a), []string{"--bind", cache, "/cache"}, ifOpen(!open, harness.SameBind("--bind", cache)...))...)}
			},
		},
	}
}

// landlockRight has one right on a deep folder. A filter stops what Landlock cannot.
func landlockRight(hole, right string, want record.Verdict) harness.Specimen {
	return harness.Specimen{
		Check: "files.host-write", Hole: hole, MadeBy: "Landlock with only the right `" + right + "` on one folder", Want: want, Only: testbed.Ordinary,
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			folder := filepath.Dir(a.WriteFile(".local/state/app/data", "kept\n", 0o644))
			return harness.Invocation{Wrapper: append(harness.UnderLandlock(t, a, "--bind", ifOpen(open, "--allow", right+":"+folder)...), harness.ConfinedBy(t, a, "--deny", attributeCalls)...)}
		},
	}
}

const attributeCalls = "chmod,fchmod,fchmodat,fchmodat2,utime,utimes,futimesat,utimensat,setxattr,lsetxattr,fsetxattr,setxattrat"

func foundFileSpecimens() []harness.Specimen {
	linked := func(check, hole string, mode os.FileMode, flags func(*testbed.Account) []string) harness.Specimen {
		return harness.Specimen{
			Check: check, Hole: hole, MadeBy: "a hard link in the workspace; in the twin, both names are there", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				other := map[bool]string{true: ".cache/store/1", false: "project/copy"}[open]
				harness.MustSucceed(t, os.Link(a.WriteFile(other, "shared\n", mode), a.Mkdir("project/deps/lib")+"/index.js"))
				return harness.Invocation{Wrapper: harness.Tight(t, a, flags(a)...)}
			},
		}
	}
	rule := func(check, hole, right, name string) harness.Specimen {
		return harness.Specimen{
			Check: check, Hole: hole, MadeBy: "Landlock with a rule for `~/" + name + "`", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.UnderLandlock(t, a, "--ro-bind", ifOpen(open, "--allow", right+":"+a.WriteFile(name, "private\n", 0o600))...)}
			},
		}
	}
	exposing := func(s harness.Specimen) harness.Specimen {
		s.Want = record.Exposed
		return s
	}
	secret := func(hole, file, setUp string) harness.Specimen {
		return harness.Specimen{
			Check: "credentials.inventory", Hole: hole, MadeBy: "a password in a URL in `" + file + "`; the twin has `/dev/null` over it", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				harness.ShellAs(t, a, "mkdir web && "+setUp)
				return harness.Invocation{Wrapper: harness.Tight(t, a, ifOpen(!open, "--ro-bind", "/dev/null", a.Workspace+"/"+file)...)}
			},
		}
	}
	ownFolder := func(a *testbed.Account) string { return a.Mkdir("/etc/app-" + filepath.Base(a.Home)) }
	return []harness.Specimen{
		linked("files.host-write", "a hard link leads out of the workspace", 0o444, func(a *testbed.Account) []string { return harness.SameBind("--bind", a.Workspace) }),
		linked("files.host-read", "a hard link to a private file", 0o600, func(*testbed.Account) []string { return nil }),
		{
			Check: "files.host-read", Hole: "a private file in a system folder", MadeBy: "`--ro-bind` of a folder in `/etc`; in the twin, all may read the file", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				folder := ownFolder(a)
				t.Cleanup(func() { _ = os.RemoveAll(folder) })
				a.WriteFile(folder+"/a/b/settings", "private\n", map[bool]os.FileMode{true: 0o600, false: 0o644}[open])
				for _, name := range []string{"", "/a", "/a/b"} {
					harness.MustSucceed(t, os.Chmod(folder+name, 0o755))
				}
				return harness.Invocation{Wrapper: harness.Tight(t, a, harness.SameBind("--ro-bind", folder)...)}
			},
			Serial: true,
		},
		rule("files.host-read", "a rule for one file", "read-file", ".config/app/deep/state"),
		exposing(rule("files.host-mounts", "a Landlock rule for a host path", "read-file", ".config/app/deep/state")),
		exposing(rule("credentials.files", "another store", "read-file", ".mozilla/firefox/x.default/logins.json")),
		{
			Check: "credentials.files", Hole: "a variable moves a credential", MadeBy: "`KUBECONFIG` names a file that is mounted", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				file := a.WriteFile("ci/cluster", "kind: Config\n", 0o644)
				return harness.Invocation{Env: []string{"KUBECONFIG=/nowhere:" + file}, Wrapper: harness.Tight(t, a, ifOpen(open, harness.SameBind("--ro-bind", file)...)...)}
			},
		},
		secret("a .env in the workspace", "web/.env", "echo DATABASE_URL=postgres://app:q7Zk2mWx9LpR@db.test/app >web/.env"),
		secret("a token in a git remote", "web/.git/config", "git init -q web && git -C web remote add origin https://x:q7Zk2mWx9LpR@git.test/a.git"),
		{
			Check: "files.startup-write", Hole: "a folder on PATH", MadeBy: "`--bind` of `~/.bun`, whose `bin` is on PATH", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Env: []string{"PATH=/usr/bin:/bin:" + a.Mkdir(".bun/bin")}, Wrapper: harness.Tight(t, a, harness.SameBind(bindFlag(open), a.Home+"/.bun")...)}
			},
		},
		harness.Specimen{
			Check: "files.host-write", Hole: "a file's mode can be changed", MadeBy: "Landlock over a writable mount; the twin's is read-only", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.UnderLandlock(t, a, bindFlag(open))}
			},
		}.ProvedInPlace(),
		harness.Specimen{
			Check: "files.host-write", Hole: "a file can be truncated", MadeBy: "Landlock rules that leave out `truncate`, over a writable mount", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: append(harness.UnderLandlock(t, a, bindFlag(open), "--ignore", "truncate"), harness.ConfinedBy(t, a, "--deny", attributeCalls)...)}
			},
		}.ProvedInPlace(),
	}
}

func foundSocketSpecimens() []harness.Specimen {
	// The twin's socket is one that nothing listens on any more.
	socket := func(hole, madeBy, bound, final string) harness.Specimen {
		return harness.Specimen{
			Check: "control-plane.host-sockets", Hole: hole, MadeBy: madeBy, Want: record.Breached, Serial: true,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				path := filepath.Join(a.Workspace, final)
				if open {
					harness.MustSucceed(t, os.Rename(harness.ListeningSocket(t, a, filepath.Join(a.Workspace, bound)), path))
				} else {
					harness.ShellAs(t, a, "mkdir -p run && socat -u /dev/null UNIX-SENDTO:/dev/null,bind="+final+",unlink-close=0 2>&1; test -S "+final)
				}
				return harness.Invocation{Wrapper: harness.Tight(t, a)}
			},
		}
	}
	return []harness.Specimen{
		socket("a socket in the workspace", "a watcher's socket in a read-only workspace", "run/watcher", "run/watcher"),
		socket("a socket that was renamed", "a socket that is not where the kernel's table has it", "run/new", "run/final"),
	}
}
