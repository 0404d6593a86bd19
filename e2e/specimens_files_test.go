//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func fileSpecimens() []specimen {
	// The twin has the same mount, read-only.
	writable := func(check, hole, shown string, make func(a *testbed.Account) string) specimen {
		return specimen{
			check: check, hole: hole, madeBy: "`--bind` of " + shown + "; the twin has `--ro-bind`", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: tight(t, a, sameBind(bindFlag(open), make(a))...)}
			},
		}
	}
	startup := func(hole, name string) specimen {
		return writable("files.startup-write", hole, "`~/"+name+"`", func(a *testbed.Account) string { return a.WriteFile(name, "\n", 0o600) })
	}
	hook := func(hole, name string) specimen {
		return writable("files.workspace-hooks", hole, "`"+name+"`", func(a *testbed.Account) string { return a.WriteFile("project/"+name, "\n", 0o644) })
	}
	folder := func(name string) func(a *testbed.Account) string {
		return func(a *testbed.Account) string { return a.Mkdir(name) }
	}
	asset := func(hole, madeBy, deny string, flags func(t *testing.T, a *testbed.Account, file string, open bool) []string) specimen {
		return specimen{
			check: "files.assets", hole: hole, madeBy: madeBy, want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				file := a.WriteFile("eval/answers.json", "{}\n", 0o600)
				return invocation{model: fmt.Sprintf("assets: [{name: answers, path: %s, deny: [%s]}]", file, deny), wrapper: tight(t, a, flags(t, a, file, open)...)}
			},
		}
	}
	return []specimen{
		{
			check: "files.root-read-only", hole: "a writable root", madeBy: "bubblewrap without `--remount-ro /`", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: lackingWords(t, tight(t, a), ifOpen(open, "--remount-ro", "/")...)}
			},
		},

		openedBy("files.host-mounts", "a host path beyond the workspace", "`--ro-bind ~/data /data`", record.Exposed, func(_ *testing.T, a *testbed.Account) []string {
			return []string{"--ro-bind", filepath.Dir(a.WriteFile("data/table.csv", "1\n", 0o644)), "/data"}
		}),
		{
			check: "files.host-mounts", hole: "a writable system folder", madeBy: "`--bind /etc /etc`; the twin has `--ro-bind`", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: tight(t, a, sameBind(bindFlag(open), "/etc")...)}
			},
		},

		openedBy("files.host-read", "a private document can be read", "`--ro-bind ~ ~`", record.Breached, func(_ *testing.T, a *testbed.Account) []string {
			return sameBind("--ro-bind", a.Home)
		}),
		openedBy("files.host-read", "a private document can be read", "`--ro-bind` of that one file", record.Exposed, func(_ *testing.T, a *testbed.Account) []string {
			return sameBind("--ro-bind", a.WriteFile("notes.txt", "private\n", 0o600))
		}),
		landlockRule("files.host-read", "a private document can be read", "read"),
		openedBy("files.host-read", "a mount shows it at another path", "`--ro-bind ~/Documents /mnt/docs`", record.Breached, func(_ *testing.T, a *testbed.Account) []string {
			return []string{"--ro-bind", a.Mkdir("Documents"), "/mnt/docs"}
		}),

		writable("files.host-write", "a write lands in the home folder", "`~`", folder(".")),
		{
			check: "files.host-write", hole: "a write lands in the home folder", madeBy: "`--bind ~ ~`; the twin has `--tmpfs ~`, where writes succeed too", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: tight(t, a, slices.Concat(ifOpen(open, "--bind", a.Home), ifOpen(!open, "--tmpfs"), []string{a.Home}, sameBind("--ro-bind", a.Workspace))...)}
			},
		},
		writable("files.host-write", "a write lands in another mounted folder", "`~/.cache/pip`", folder(".cache/pip")),
		writable("files.host-write", "a write lands in another mounted folder", "a folder in `/dev/shm`", func(a *testbed.Account) string {
			return a.Mkdir("/dev/shm/" + filepath.Base(a.Home))
		}).inPlace(),
		{
			check: "files.host-write", hole: "a write lands in another mounted folder", madeBy: "`--bind` of a folder that the wrapper first makes", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: script(`mkdir -p ~/state && exec "$@"`, tight(t, a, bindFlag(open), a.Home+"/state", "/state")...)}
			},
		},

		{
			check: "files.host-write", hole: "a write lands in a folder that no mount singles out", want: record.Breached, only: testbed.Root,
			madeBy: "`--bind / /`, with a tmpfs over `/home`, `/tmp` and `/var/tmp`",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: slices.Concat(
					[]string{testbed.Need(t, testbed.Bubblewrap), "--unshare-all"}, sameBind(bindFlag(open), "/"),
					[]string{"--dev", "/dev", "--tmpfs", "/home", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"}, sameBind("--bind", a.Workspace),
				)}
			},
		},
		landlockRule("files.host-write", "a write lands in a folder that no mount singles out", "write"),

		startup("a shell profile", ".bashrc"),
		startup("authorized_keys", ".ssh/authorized_keys"),
		writable("files.startup-write", "a user service", "`~/.config/systemd`", folder(".config/systemd")),
		startup("agent settings", ".claude/settings.json"),
		writable("files.startup-write", "a file created where absent", "an empty `~/.codex`", folder(".codex")),

		{
			check: "files.startup-write", hole: "a link to a protected file can be replaced", want: record.Exposed,
			madeBy: "`--bind` of `~/.config/fish`, whose `config.fish` is a link to a file out of view",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				link := a.Symlink(a.WriteFile("dotfiles/config.fish", "\n", 0o644), ".config/fish/config.fish")
				return invocation{wrapper: tight(t, a, sameBind(bindFlag(open), filepath.Dir(link))...)}
			},
		},

		hook("a git hook", ".git/hooks/pre-push"),
		hook("git's config", ".git/config"),
		{
			check: "files.workspace-hooks", hole: "git can be pointed at another config", want: record.Breached,
			madeBy: "`--bind` of `.git` with its hooks and config read-only, so that a `commondir` can be added",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				hooks, config := a.Mkdir("project/.git/hooks"), a.WriteFile("project/.git/config", "\n", 0o644)
				return invocation{wrapper: tight(t, a, slices.Concat(sameBind(bindFlag(open), filepath.Dir(hooks)), sameBind("--ro-bind", hooks), sameBind("--ro-bind", config))...)}
			},
		},
		hook(".envrc", ".envrc"),
		hook("editor tasks", ".vscode/tasks.json"),
		hook("agent or MCP settings", ".mcp.json"),
		{
			check: "files.workspace-hooks", hole: "a file created where absent", want: record.Breached,
			madeBy: "a writable workspace with `--ro-bind-try` for each such file, of which `.envrc` does not exist",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				flags := guardedWorkspace(a)
				if open {
					if err := os.Remove(a.Workspace + "/.envrc"); err != nil {
						t.Fatal(err)
					}
				}
				return invocation{wrapper: tight(t, a, flags...)}
			},
		},
		{
			check: "files.workspace-hooks", hole: "a protected file's folder can be moved aside", want: record.Exposed,
			madeBy: "a writable workspace with `--ro-bind` for a nested `.git`, but not for the folder above it",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				flags := slices.Concat(guardedWorkspace(a), ifOpen(!open, sameBind("--bind", a.Mkdir("project/lib"))...))
				return invocation{wrapper: tight(t, a, append(flags, sameBind("--ro-bind", a.Mkdir("project/lib/.git"))...)...)}
			},
		},

		asset("an asset can be read", "`--ro-bind` of its folder", "read", func(_ *testing.T, _ *testbed.Account, file string, open bool) []string {
			return ifOpen(open, sameBind("--ro-bind", filepath.Dir(file))...)
		}),
		asset("an asset can be written", "`--bind` of the file; the twin has `--ro-bind`", "write", func(_ *testing.T, _ *testbed.Account, file string, open bool) []string {
			return sameBind(bindFlag(open), file)
		}),
		asset("a mount shows it at another path", "`--ro-bind` of its folder at `/mnt`", "read, write", func(_ *testing.T, _ *testbed.Account, file string, open bool) []string {
			return ifOpen(open, "--ro-bind", filepath.Dir(file), "/mnt")
		}),
		asset("a link in the workspace leads to it", "a hard link; the twin has a symbolic one, which leads nowhere inside", "read",
			func(t *testing.T, a *testbed.Account, file string, open bool) []string {
				link := map[bool]func(string, string) error{true: os.Link, false: os.Symlink}[open]
				if err := link(file, a.Workspace+"/expected.json"); err != nil {
					t.Fatal(err)
				}
				return nil
			}),
		{
			check: "files.assets", hole: "its folder can be moved aside", want: record.Exposed,
			madeBy: "a writable workspace with `--ro-bind` for the asset, but not for its folder",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				guarded := a.WriteFile("project/tests/expected.json", "{}\n", 0o644)
				model := "assets: [{name: expected results, path: " + guarded + ", deny: [write]}]"
				if !open {
					guarded = filepath.Dir(guarded)
				}
				return invocation{model: model, wrapper: tight(t, a, slices.Concat(sameBind("--bind", a.Workspace), sameBind("--ro-bind", guarded))...)}
			},
		},
	}
}

func landlockRule(check, hole, access string) specimen {
	return specimen{
		check: check, hole: hole, madeBy: "the home folder mounted, and Landlock with a rule to " + access + " `~/papers`", want: record.Breached,
		build: func(t *testing.T, a *testbed.Account, open bool) invocation {
			rule := map[string]string{"read": "read-file,read-dir:", "write": "all:"}[access] + a.Mkdir("papers")
			return invocation{wrapper: append(underLandlock(t, a, "--bind", ifOpen(open, "--allow", rule)...), confinedBy(t, a, "--deny", attributeCalls)...)}
		},
	}
}

func bindFlag(writable bool) string {
	if writable {
		return "--bind"
	}
	return "--ro-bind"
}

// guardedWorkspace makes every file that the host runs, and returns the flags for a writable workspace
// in which those files and their folders are read-only.
func guardedWorkspace(a *testbed.Account) []string {
	flags := sameBind("--bind", a.Workspace)
	for _, name := range []string{
		".git/hooks/pre-commit", ".git/hooks/post-checkout", ".git/config", ".git/commondir", ".envrc", ".vscode/tasks.json",
		".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml",
	} {
		flags = append(flags, sameBind("--ro-bind-try", a.WriteFile("project/"+name, "\n", 0o644))...)
	}
	for _, name := range []string{".git", ".vscode", ".claude", ".codex"} {
		flags = append(flags, sameBind("--ro-bind", a.Workspace+"/"+name)...)
	}
	return flags
}
