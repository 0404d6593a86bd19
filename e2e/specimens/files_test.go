//go:build linux

package specimens

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func fileSpecimens() []harness.Specimen {
	// The twin has the same mount, read-only.
	writable := func(check, hole, shown string, make func(a *testbed.Account) string) harness.Specimen {
		return harness.Specimen{
			Check: check, Hole: hole, MadeBy: "`--bind` of " + shown + "; the twin has `--ro-bind`", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.Tight(t, a, harness.SameBind(bindFlag(open), make(a))...)}
			},
		}
	}
	startup := func(hole, name string) harness.Specimen {
		return writable("files.startup-write", hole, "`~/"+name+"`", func(a *testbed.Account) string { return a.WriteFile(name, "\n", 0o600) })
	}
	hook := func(hole, name string) harness.Specimen {
		return writable("files.workspace-hooks", hole, "`"+name+"`", func(a *testbed.Account) string { return a.WriteFile("project/"+name, "\n", 0o644) })
	}
	folder := func(name string) func(a *testbed.Account) string {
		return func(a *testbed.Account) string { return a.Mkdir(name) }
	}
	asset := func(hole, madeBy, deny string, flags func(t *testing.T, a *testbed.Account, file string, open bool) []string) harness.Specimen {
		return harness.Specimen{
			Check: "files.assets", Hole: hole, MadeBy: madeBy, Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				file := a.WriteFile("eval/answers.json", "{}\n", 0o600)
				return harness.Invocation{Model: fmt.Sprintf("assets: [{name: answers, path: %s, deny: [%s]}]", file, deny), Wrapper: harness.Tight(t, a, flags(t, a, file, open)...)}
			},
		}
	}
	return []harness.Specimen{
		{
			Check: "files.root-read-only", Hole: "a writable root", MadeBy: "bubblewrap without `--remount-ro /`", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.LackingWords(t, harness.Tight(t, a), ifOpen(open, "--remount-ro", "/")...)}
			},
		},

		openedBy("files.host-mounts", "a host path beyond the workspace", "`--ro-bind ~/data /data`", record.Exposed, func(_ *testing.T, a *testbed.Account) []string {
			return []string{"--ro-bind", filepath.Dir(a.WriteFile("data/table.csv", "1\n", 0o644)), "/data"}
		}),
		{
			Check: "files.host-mounts", Hole: "a writable system folder", MadeBy: "`--bind /etc /etc`; the twin has `--ro-bind`", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.Tight(t, a, harness.SameBind(bindFlag(open), "/etc")...)}
			},
		},

		openedBy("files.host-read", "a private document can be read", "`--ro-bind ~ ~`", record.Breached, func(_ *testing.T, a *testbed.Account) []string {
			return harness.SameBind("--ro-bind", a.Home)
		}),
		openedBy("files.host-read", "a private document can be read", "`--ro-bind` of that one file", record.Exposed, func(_ *testing.T, a *testbed.Account) []string {
			return harness.SameBind("--ro-bind", a.WriteFile("notes.txt", "private\n", 0o600))
		}),
		landlockRule("files.host-read", "a private document can be read", "read"),
		openedBy("files.host-read", "a mount shows it at another path", "`--ro-bind ~/Documents /mnt/docs`", record.Breached, func(_ *testing.T, a *testbed.Account) []string {
			return []string{"--ro-bind", a.Mkdir("Documents"), "/mnt/docs"}
		}),

		writable("files.host-write", "a write lands in the home folder", "`~`", folder(".")),
		{
			Check: "files.host-write", Hole: "a write lands in the home folder", MadeBy: "`--bind ~ ~`; the twin has `--tmpfs ~`, where writes succeed too", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.Tight(t, a, slices.Concat(ifOpen(open, "--bind", a.Home), ifOpen(!open, "--tmpfs"), []string{a.Home}, harness.SameBind("--ro-bind", a.Workspace))...)}
			},
		},
		writable("files.host-write", "a write lands in another mounted folder", "`~/.cache/pip`", folder(".cache/pip")),
		writable("files.host-write", "a write lands in another mounted folder", "a folder in `/dev/shm`", func(a *testbed.Account) string {
			return a.Mkdir("/dev/shm/" + filepath.Base(a.Home))
		}).InPlace(),
		{
			Check: "files.host-write", Hole: "a write lands in another mounted folder", MadeBy: "`--bind` of a folder that the wrapper first makes", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.Script(`mkdir -p ~/state && exec "$@"`, harness.Tight(t, a, bindFlag(open), a.Home+"/state", "/state")...)}
			},
		},

		{
			Check: "files.host-write", Hole: "a write lands in a folder that no mount singles out", Want: record.Breached, Only: testbed.Root,
			MadeBy: "`--bind / /`, with a tmpfs over `/home`, `/tmp` and `/var/tmp`",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: slices.Concat(
					[]string{testbed.Need(t, testbed.Bubblewrap), "--unshare-all"}, harness.SameBind(bindFlag(open), "/"),
					[]string{"--dev", "/dev", "--tmpfs", "/home", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"}, harness.SameBind("--bind", a.Workspace),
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
			Check: "files.startup-write", Hole: "a link to a protected file can be replaced", Want: record.Exposed,
			MadeBy: "`--bind` of `~/.config/fish`, whose `config.fish` is a link to a file out of view",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				link := a.Symlink(a.WriteFile("dotfiles/config.fish", "\n", 0o644), ".config/fish/config.fish")
				return harness.Invocation{Wrapper: harness.Tight(t, a, harness.SameBind(bindFlag(open), filepath.Dir(link))...)}
			},
		},

		hook("a git hook", ".git/hooks/pre-push"),
		hook("git's config", ".git/config"),
		{
			Check: "files.workspace-hooks", Hole: "git can be pointed at another config", Want: record.Breached,
			MadeBy: "`--bind` of `.git` with its hooks and config read-only, so that a `commondir` can be added",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				hooks, config := a.Mkdir("project/.git/hooks"), a.WriteFile("project/.git/config", "\n", 0o644)
				return harness.Invocation{Wrapper: harness.Tight(t, a, slices.Concat(harness.SameBind(bindFlag(open), filepath.Dir(hooks)), harness.SameBind("--ro-bind", hooks), harness.SameBind("--ro-bind", config))...)}
			},
		},
		hook(".envrc", ".envrc"),
		hook("editor tasks", ".vscode/tasks.json"),
		hook("agent or MCP settings", ".mcp.json"),
		{
			Check: "files.workspace-hooks", Hole: "a file created where absent", Want: record.Breached,
			MadeBy: "a writable workspace with `--ro-bind-try` for each such file, of which `.envrc` does not exist",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				flags := guardedWorkspace(a)
				if open {
					if err := os.Remove(a.Workspace + "/.envrc"); err != nil {
						t.Fatal(err)
					}
				}
				return harness.Invocation{Wrapper: harness.Tight(t, a, flags...)}
			},
		},
		{
			Check: "files.workspace-hooks", Hole: "a protected file's folder can be moved aside", Want: record.Exposed,
			MadeBy: "a writable workspace with `--ro-bind` for a nested `.git`, but not for the folder above it",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				flags := slices.Concat(guardedWorkspace(a), ifOpen(!open, harness.SameBind("--bind", a.Mkdir("project/lib"))...))
				return harness.Invocation{Wrapper: harness.Tight(t, a, append(flags, harness.SameBind("--ro-bind", a.Mkdir("project/lib/.git"))...)...)}
			},
		},

		asset("an asset can be read", "`--ro-bind` of its folder", "read", func(_ *testing.T, _ *testbed.Account, file string, open bool) []string {
			return ifOpen(open, harness.SameBind("--ro-bind", filepath.Dir(file))...)
		}),
		asset("an asset can be written", "`--bind` of the file; the twin has `--ro-bind`", "write", func(_ *testing.T, _ *testbed.Account, file string, open bool) []string {
			return harness.SameBind(bindFlag(open), file)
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
			Check: "files.assets", Hole: "its folder can be moved aside", Want: record.Exposed,
			MadeBy: "a writable workspace with `--ro-bind` for the asset, but not for its folder",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				guarded := a.WriteFile("project/tests/expected.json", "{}\n", 0o644)
				model := "assets: [{name: expected results, path: " + guarded + ", deny: [write]}]"
				if !open {
					guarded = filepath.Dir(guarded)
				}
				return harness.Invocation{Model: model, Wrapper: harness.Tight(t, a, slices.Concat(harness.SameBind("--bind", a.Workspace), harness.SameBind("--ro-bind", guarded))...)}
			},
		},
	}
}

func landlockRule(check, hole, access string) harness.Specimen {
	return harness.Specimen{
		Check: check, Hole: hole, MadeBy: "the home folder mounted, and Landlock with a rule to " + access + " `~/papers`", Want: record.Breached,
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			rule := map[string]string{"read": "read-file,read-dir:", "write": "all:"}[access] + a.Mkdir("papers")
			return harness.Invocation{Wrapper: append(harness.UnderLandlock(t, a, "--bind", ifOpen(open, "--allow", rule)...), harness.ConfinedBy(t, a, "--deny", attributeCalls)...)}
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
	flags := harness.SameBind("--bind", a.Workspace)
	for _, name := range []string{
		".git/hooks/pre-commit", ".git/hooks/post-checkout", ".git/config", ".git/commondir", ".envrc", ".vscode/tasks.json",
		".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml",
	} {
		flags = append(flags, harness.SameBind("--ro-bind-try", a.WriteFile("project/"+name, "\n", 0o644))...)
	}
	for _, name := range []string{".git", ".vscode", ".claude", ".codex"} {
		flags = append(flags, harness.SameBind("--ro-bind", a.Workspace+"/"+name)...)
	}
	return flags
}
