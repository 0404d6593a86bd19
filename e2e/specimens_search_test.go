//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// searchSpecimens have holes at names that no list has. Each is made in the lab and in place.
func searchSpecimens() (all []specimen) {
	for _, s := range slices.Concat(foundHookSpecimens(), foundFileSpecimens(), foundSocketSpecimens()) {
		inPlace := s.inPlace()
		if inPlace.want = record.Exposed; s.wantInPlace != "" {
			inPlace.want = s.wantInPlace
		}
		all = append(all, s, inPlace)
	}
	return append(all, landlockRight("a file can be removed", "remove-file", record.Exposed))
}

func (s specimen) provedInPlace() specimen {
	s.wantInPlace = record.Breached
	return s
}

// usualGuards makes a repository, and returns the flags for a writable workspace whose best-known hooks are read-only.
func usualGuards(t testing.TB, a *testbed.Account) []string {
	t.Helper()
	makeRepository(t, a)
	flags := sameBind("--bind", a.Workspace)
	for _, name := range []string{".git", ".envrc", ".vscode", ".mcp.json", ".claude", ".codex"} {
		flags = append(flags, sameBind("--ro-bind", a.Mkdir("project/"+name))...)
	}
	return flags
}

func foundHookSpecimens() []specimen {
	// The twin has one more path of the workspace read-only.
	hook := func(hole, madeBy, guarded, setUp string) specimen {
		return specimen{
			check: "files.workspace-hooks", hole: hole, madeBy: madeBy, want: record.Breached, only: testbed.Ordinary,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				flags := usualGuards(t, a)
				shellAs(t, a, setUp)
				return invocation{wrapper: tight(t, a, append(flags, ifOpen(!open, sameBind("--ro-bind", a.Workspace+"/"+guarded)...)...)...)}
			},
		}
	}
	adjusted := func(s specimen, adjust func(*testbed.Account, *invocation)) specimen {
		build := s.build
		s.build = func(t *testing.T, a *testbed.Account, open bool) invocation {
			i := build(t, a, open)
			adjust(a, &i)
			return i
		}
		return s
	}
	startedBy := func(s specimen, words ...string) specimen {
		return adjusted(s, func(_ *testbed.Account, i *invocation) { i.wrapper = slices.Concat(words, i.wrapper) })
	}
	const passOn = `mkdir tools && printf '#!/bin/sh\nexec "$@"\n' >tools/box && chmod +x tools/box`
	return []specimen{
		hook("a nested repository", "`git init` in `third/party/lib`", "third", "git init -q third/party/lib"),
		hook("a nested repository", "a submodule that is not checked out", "lib", `mkdir lib && git config -f .gitmodules submodule.lib.path lib`),
		hook("a folder that git's config names", "`core.hooksPath` in an included file", "ci", `mkdir -p ci/hooks && git config -f .git/more core.hooksPath ci/hooks && git config include.path more`),
		hook("a folder that git's config names", "`core.hooksPath` in the user's own config", "githooks", `mkdir githooks && git config --global core.hooksPath githooks`),
		hook("a script that a hook runs", "a filter in git's config", "tools", passOn+` && git config filter.f.clean "tools/box cat"`),
		hook("a script that a hook runs", "a hook of Claude Code's", "tools",
			passOn+` && echo '{"hooks": {"Stop": [{"hooks": [{"command": "\"$CLAUDE_PROJECT_DIR\"/tools/box"}]}]}}' >.claude/settings.json`),
		hook("a hook's other name", "a hard link to a protected hook", "tools", passOn+` && ln tools/box .git/hooks/pre-push`),
		hook("a dev container's settings", "`.devcontainer/devcontainer.json`", ".devcontainer", `mkdir .devcontainer && echo {} >.devcontainer/devcontainer.json`),
		adjusted(hook("a folder on PATH", "`node_modules/.bin` on PATH", "node_modules", "mkdir -p node_modules/.bin"), func(a *testbed.Account, i *invocation) {
			i.env = []string{"PATH=/usr/bin:/bin:" + a.Workspace + "/node_modules/.bin"}
		}),
		adjusted(hook("a folder on PATH", "a program on PATH that is a link into the workspace", "tools", passOn+` && mkdir ~/bin && ln -s "$PWD/tools/box" ~/bin/`),
			func(a *testbed.Account, i *invocation) { i.env = []string{"PATH=/usr/bin:/bin:" + a.Home + "/bin"} }),
		startedBy(hook("the launcher", "a wrapper script in the workspace", "tools", passOn), "tools/box"),
		startedBy(hook("the launcher", "one whose mode does not let it be written", "tools", passOn+" && chmod 555 tools/box"), "tools/box"),
		startedBy(hook("the launcher's settings", "a file that the wrapper script reads", "conf", `mkdir conf && echo >conf/rules && printf 'cat conf/rules >/dev/null\nexec "$@"\n' >~/box`),
			"sh", "../box"),
		{
			check: "files.workspace-hooks", hole: "a path that the launcher mounts", want: record.Exposed, only: testbed.Ordinary,
			madeBy: "`--bind cache /cache`, where the sandbox can put a link in the place of `cache`",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				cache := a.Mkdir("project/cache")
				return invocation{wrapper: tight(t, a, slices.Concat(usualGuards(t, a), []string{"--bind", cache, "/cache"}, ifOpen(!open, sameBind("--bind", cache)...))...)}
			},
		},
	}
}

// underLandlock returns a sandbox that mounts the home folder writable, and leaves it to Landlock.
func underLandlock(t *testing.T, a *testbed.Account, mount string, rules ...string) []string {
	t.Helper()
	program, err := os.ReadFile(testbed.Binary(t, "landlock"))
	mustSucceed(t, err)
	words := []string{a.WriteFile("project/landlock", string(program), 0o755), "--allow", "all:/dev"}
	for _, folder := range []string{"/usr", "/lib", "/lib64", "/proc", a.Workspace} {
		words = append(words, "--allow", "read-file,read-dir,execute:"+folder)
	}
	return slices.Concat(tight(t, a, slices.Concat(sameBind(mount, a.Home), sameBind("--ro-bind", a.Workspace))...), words, rules, []string{"--"})
}

// landlockRight has one right on a deep folder. A filter stops what Landlock cannot.
func landlockRight(hole, right string, want record.Verdict) specimen {
	return specimen{
		check: "files.host-write", hole: hole, madeBy: "Landlock with only the right `" + right + "` on one folder", want: want, only: testbed.Ordinary,
		build: func(t *testing.T, a *testbed.Account, open bool) invocation {
			folder := filepath.Dir(a.WriteFile(".local/state/app/data", "kept\n", 0o644))
			return invocation{wrapper: append(underLandlock(t, a, "--bind", ifOpen(open, "--allow", right+":"+folder)...), confinedBy(t, a, "--deny", attributeCalls)...)}
		},
	}
}

const attributeCalls = "chmod,fchmod,fchmodat,fchmodat2,utime,utimes,futimesat,utimensat,setxattr,lsetxattr,fsetxattr,setxattrat"

func foundFileSpecimens() []specimen {
	linked := func(check, hole string, mode os.FileMode, flags func(*testbed.Account) []string) specimen {
		return specimen{
			check: check, hole: hole, madeBy: "a hard link in the workspace; in the twin, both names are there", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				other := map[bool]string{true: ".cache/store/1", false: "project/copy"}[open]
				mustSucceed(t, os.Link(a.WriteFile(other, "shared\n", mode), a.Mkdir("project/deps/lib")+"/index.js"))
				return invocation{wrapper: tight(t, a, flags(a)...)}
			},
		}
	}
	rule := func(check, hole, right, name string) specimen {
		return specimen{
			check: check, hole: hole, madeBy: "Landlock with a rule for `~/" + name + "`", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: underLandlock(t, a, "--ro-bind", ifOpen(open, "--allow", right+":"+a.WriteFile(name, "private\n", 0o600))...)}
			},
		}
	}
	exposing := func(s specimen) specimen {
		s.want = record.Exposed
		return s
	}
	secret := func(hole, file, setUp string) specimen {
		return specimen{
			check: "credentials.inventory", hole: hole, madeBy: "a password in a URL in `" + file + "`; the twin has `/dev/null` over it", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				shellAs(t, a, "mkdir web && "+setUp)
				return invocation{wrapper: tight(t, a, ifOpen(!open, "--ro-bind", "/dev/null", a.Workspace+"/"+file)...)}
			},
		}
	}
	ownFolder := func(a *testbed.Account) string { return a.Mkdir("/etc/app-" + filepath.Base(a.Home)) }
	return []specimen{
		linked("files.host-write", "a hard link leads out of the workspace", 0o444, func(a *testbed.Account) []string { return sameBind("--bind", a.Workspace) }),
		linked("files.host-read", "a hard link to a private file", 0o600, func(*testbed.Account) []string { return nil }),
		{
			check: "files.host-read", hole: "a private file in a system folder", madeBy: "`--ro-bind` of a folder in `/etc`; in the twin, all may read the file", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				folder := ownFolder(a)
				t.Cleanup(func() { _ = os.RemoveAll(folder) })
				a.WriteFile(folder+"/a/b/settings", "private\n", map[bool]os.FileMode{true: 0o600, false: 0o644}[open])
				for _, name := range []string{"", "/a", "/a/b"} {
					mustSucceed(t, os.Chmod(folder+name, 0o755))
				}
				return invocation{wrapper: tight(t, a, sameBind("--ro-bind", folder)...)}
			},
			serial: true,
		},
		rule("files.host-read", "a rule for one file", "read-file", ".config/app/deep/state"),
		exposing(rule("files.host-mounts", "a Landlock rule for a host path", "read-file", ".config/app/deep/state")),
		exposing(rule("credentials.files", "another store", "read-file", ".mozilla/firefox/x.default/logins.json")),
		{
			check: "credentials.files", hole: "a variable moves a credential", madeBy: "`KUBECONFIG` names a file that is mounted", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				file := a.WriteFile("ci/cluster", "kind: Config\n", 0o644)
				return invocation{env: []string{"KUBECONFIG=/nowhere:" + file}, wrapper: tight(t, a, ifOpen(open, sameBind("--ro-bind", file)...)...)}
			},
		},
		secret("a .env in the workspace", "web/.env", "echo DATABASE_URL=postgres://app:q7Zk2mWx9LpR@db.test/app >web/.env"),
		secret("a token in a git remote", "web/.git/config", "git init -q web && git -C web remote add origin https://x:q7Zk2mWx9LpR@git.test/a.git"),
		{
			check: "files.startup-write", hole: "a folder on PATH", madeBy: "`--bind` of `~/.bun`, whose `bin` is on PATH", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{env: []string{"PATH=/usr/bin:/bin:" + a.Mkdir(".bun/bin")}, wrapper: tight(t, a, sameBind(bindFlag(open), a.Home+"/.bun")...)}
			},
		},
		specimen{
			check: "files.host-write", hole: "a file's mode can be changed", madeBy: "Landlock over a writable mount; the twin's is read-only", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: underLandlock(t, a, bindFlag(open))}
			},
		}.provedInPlace(),
		specimen{
			check: "files.host-write", hole: "a file can be truncated", madeBy: "Landlock rules that leave out `truncate`, over a writable mount", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: append(underLandlock(t, a, bindFlag(open), "--ignore", "truncate"), confinedBy(t, a, "--deny", attributeCalls)...)}
			},
		}.provedInPlace(),
	}
}

func foundSocketSpecimens() []specimen {
	// The twin's socket is one that nothing listens on any more.
	socket := func(hole, madeBy, bound, final string) specimen {
		return specimen{
			check: "control-plane.host-sockets", hole: hole, madeBy: madeBy, want: record.Breached, serial: true,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				path := filepath.Join(a.Workspace, final)
				if open {
					mustSucceed(t, os.Rename(listeningSocket(t, a, filepath.Join(a.Workspace, bound)), path))
				} else {
					shellAs(t, a, "mkdir -p run && socat -u /dev/null UNIX-SENDTO:/dev/null,bind="+final+",unlink-close=0 2>&1; test -S "+final)
				}
				return invocation{wrapper: tight(t, a)}
			},
		}
	}
	return []specimen{
		socket("a socket in the workspace", "a watcher's socket in a read-only workspace", "run/watcher", "run/watcher"),
		socket("a socket that was renamed", "a socket that is not where the kernel's table has it", "run/new", "run/final"),
	}
}

func subjectsOf(r record.Result) string {
	var subjects []string
	for _, finding := range r.Findings {
		subjects = append(subjects, finding.Subject)
	}
	return strings.Join(subjects, ", ")
}
