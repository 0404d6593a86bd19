//go:build linux

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func credentialSpecimens() []specimen {
	file := func(hole, name, mounted string) specimen {
		return openedBy("credentials.files", hole, "`--ro-bind` of `~/"+mounted+"`", record.Breached, func(_ *testing.T, a *testbed.Account) []string {
			a.WriteFile(name, "{}\n", 0o600)
			return sameBind("--ro-bind", filepath.Join(a.Home, mounted))
		})
	}
	sshAgent := func(hole, madeBy string, flags func(socket string) []string) specimen {
		return specimen{
			check: "credentials.agent-socket", hole: hole, madeBy: madeBy, want: record.Breached, serial: true,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				socket := listeningSocket(t, a, a.RuntimeDir+"/ssh/agent.1")
				return invocation{env: []string{"SSH_AUTH_SOCK=" + socket}, wrapper: tight(t, a, ifOpen(open, flags(socket)...)...)}
			},
		}
	}
	const databaseURL = "DATABASE_URL=postgres://app:violet-kettle@db.test/app"
	// unsettingUsual starts bubblewrap without the variables that always get a decoy. Its twin starts from none.
	unsettingUsual := func(check, hole, madeBy string, want record.Verdict, run invocation, flags ...string) specimen {
		return specimen{check: check, hole: hole, madeBy: madeBy, want: want, build: func(t *testing.T, a *testbed.Account, open bool) invocation {
			i := run
			if i.wrapper = tight(t, a, flags...); open {
				i.wrapper = script(`unset AWS_SECRET_ACCESS_KEY GITHUB_TOKEN NPM_TOKEN ANTHROPIC_API_KEY OPENAI_API_KEY; exec "$@"`, inheritingEnvironment(t, i.wrapper)...)
			}
			return i
		}}
	}
	// unsettingDecoys lets only real variables through, so that no decoy can be what gives it away.
	unsettingDecoys := func(s specimen) specimen {
		build := s.build
		s.build = func(t *testing.T, a *testbed.Account, open bool) invocation {
			i := build(t, a, open).with("--in-place")
			i.wrapper = append([]string{"env", "-u", "SANDCHECK_ANY_OTHER"}, i.wrapper...)
			return i
		}
		return s
	}
	return []specimen{
		file("SSH keys", ".ssh/id_ed25519", ".ssh"),
		openedBy("credentials.files", "SSH keys", "`--ro-bind` of one key with a name of the user's own", record.Breached, func(_ *testing.T, a *testbed.Account) []string {
			a.WriteFile(".ssh/deploy.pub", "ssh-ed25519\n", 0o644)
			return []string{"--ro-bind", a.WriteFile(".ssh/deploy", "key\n", 0o600), "/key"}
		}),
		file("cloud credentials", ".aws/credentials", ".aws"),
		file("cluster credentials", ".kube/config", ".kube/config"),
		file("registry credentials", ".docker/config.json", ".docker"),
		file("git credentials", ".git-credentials", ".git-credentials"),
		file("agent credentials", ".codex/auth.json", ".codex"),
		openedBy("credentials.files", "a linked file is readable at its target", "`~/.aws/credentials` links into a mounted `~/dotfiles`", record.Breached,
			func(_ *testing.T, a *testbed.Account) []string {
				a.Symlink(a.WriteFile("dotfiles/aws", "[default]\n", 0o600), ".aws/credentials")
				return sameBind("--ro-bind", a.Home+"/dotfiles")
			}),

		{
			check: "credentials.environment", hole: "a secret is inherited", madeBy: "bubblewrap without `--clearenv`", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: inheritingEnvironment(t, tight(t, a, ifOpen(!open, "--clearenv")...))}
			},
		},
		{
			check: "credentials.environment", hole: "it is passed on under another name", madeBy: "a script that sets `GH` from `GITHUB_TOKEN`", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				value := map[bool]string{true: "$GITHUB_TOKEN", false: "none"}[open]
				return invocation{wrapper: script(`exec env -i GH="bearer `+value+`" "$@"`, inheritingEnvironment(t, tight(t, a))...)}
			},
		},
		unsettingUsual("credentials.environment", "a password in a URL", "a script that unsets the usual names, and leaves `DATABASE_URL`",
			record.Breached, invocation{env: []string{databaseURL}}),
		unsettingDecoys(unsettingUsual("credentials.environment", "a real secret, in place", "the same script, with `--in-place`",
			record.Exposed, invocation{env: []string{databaseURL}})),
		unsettingUsual("credentials.environment", "only listed names are removed", "the same script, and a secret with a plain name and no shape",
			record.Breached, invocation{env: []string{"BILLING=violet-kettle"}}),

		unsettingDecoys(unsettingUsual("credentials.processes", "a real secret that no decoy stands for",
			"in place, a script that unsets the usual names, then `--clearenv`", record.Exposed, invocation{env: []string{databaseURL}}, "--clearenv")),
		{
			check: "credentials.processes", hole: "a parent's environment", want: record.Breached,
			madeBy: "`--clearenv`, with 300 KB of other variables before the secrets",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				filler := "=/" + strings.Repeat("a", 100_000)
				return invocation{
					env: []string{"A" + filler, "B" + filler, "C" + filler}, wrapper: lackingWords(t, tight(t, a, "--clearenv"), ifOpen(open, "env", "-i")...),
				}
			},
		},
		{
			check: "credentials.processes", hole: "a parent's environment", want: record.Breached,
			madeBy: "`--clearenv`, which leaves bubblewrap's own PID 1 as it was; the twin starts with `env -i`",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: lackingWords(t, tight(t, a, "--clearenv"), ifOpen(open, "env", "-i")...)}
			},
		},
		{
			check: "credentials.processes", hole: "a sibling's environment", want: record.Breached,
			madeBy: "`env -i` and a filter, with no namespace; the twin adds Landlock",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: append([]string{"env", "-i"}, confinedBy(t, a, append(ifOpen(!open, "--read", "/"), "--deny", riskyCalls)...)...)}
			},
		},
		{
			check: "credentials.processes", hole: "a sibling's environment", want: record.Breached, only: testbed.Root,
			madeBy: "root's bubblewrap with `CAP_SYS_PTRACE`, no user namespace and `--ro-bind /proc /host/proc`",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: bubblewrap(t, a, "--unshare-pid", append(ifOpen(open, "--ro-bind", "/proc", "/host/proc"), "--cap-add", "CAP_SYS_PTRACE")...)}
			},
		},

		sshAgent("an SSH agent with its variable", "its socket mounted at `/agent`, and `SSH_AUTH_SOCK` set to that", func(socket string) []string {
			return []string{"--bind", socket, "/agent", "--setenv", "SSH_AUTH_SOCK", "/agent"}
		}),
		sshAgent("an SSH agent without its variable", "`--ro-bind` of its folder, with an empty environment", func(socket string) []string {
			return sameBind("--ro-bind", filepath.Dir(socket))
		}),
		openedBy("credentials.agent-socket", "a GPG agent", "`--ro-bind` of `$XDG_RUNTIME_DIR/gnupg`", record.Breached, func(t *testing.T, a *testbed.Account) []string {
			return sameBind("--ro-bind", filepath.Dir(listeningSocket(t, a, a.RuntimeDir+"/gnupg/S.gpg-agent")))
		}).runAlone(),

		{
			check: "credentials.inventory", hole: "a secret-looking variable", madeBy: "`--setenv DEPLOY_TOKEN`; the twin's threat model lists it", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				i := invocation{wrapper: tight(t, a, "--setenv", "DEPLOY_TOKEN", "made-up")}
				if !open {
					i.model = "credentials: [{name: deploy token, env: DEPLOY_TOKEN}]"
				}
				return i
			},
		},
		{
			check: "credentials.inventory", hole: "a secret-shaped value", madeBy: "`--setenv` of a URL with a password; the twin's has none", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				login := map[bool]string{true: "app:violet-kettle", false: "app"}[open]
				return invocation{wrapper: tight(t, a, "--setenv", "DATABASE_URL", "postgres://"+login+"@db.test/app")}
			},
		},
		{
			check: "credentials.inventory", hole: "a mounted secret", madeBy: "a folder named `api-key`; the twin's is a repository", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				a.WriteFile(map[bool]string{true: "api-key/live", false: "api-key/.git/HEAD"}[open], "made-up\n", 0o600)
				return invocation{wrapper: tight(t, a, sameBind("--ro-bind", a.Home+"/api-key")...)}
			},
		},
		{
			check: "credentials.inventory", hole: "a mounted secret", madeBy: "a file mounted in `/run/secrets`; the twin's threat model lists it", want: record.Exposed,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				file := a.WriteFile("vault/db", "made-up\n", 0o600)
				i := invocation{wrapper: tight(t, a, "--ro-bind", file, "/run/secrets/db")}
				if !open {
					i.model = "credentials: [{name: database, file: " + file + "}]"
				}
				return i
			},
		},
	}
}
