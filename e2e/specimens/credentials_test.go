//go:build linux

package specimens

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func credentialSpecimens() []harness.Specimen {
	file := func(hole, name, mounted string) harness.Specimen {
		return openedBy("credentials.files", hole, "`--ro-bind` of `~/"+mounted+"`", record.Breached, func(_ *testing.T, a *testbed.Account) []string {
			a.WriteFile(name, "{}\n", 0o600)
			return harness.SameBind("--ro-bind", filepath.Join(a.Home, mounted))
		})
	}
	sshAgent := func(hole, madeBy string, flags func(socket string) []string) harness.Specimen {
		return harness.Specimen{
			Check: "credentials.agent-socket", Hole: hole, MadeBy: madeBy, Want: record.Breached, Serial: true,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				socket := harness.ListeningSocket(t, a, a.RuntimeDir+"/ssh/agent.1")
				return harness.Invocation{Env: []string{"SSH_AUTH_SOCK=" + socket}, Wrapper: harness.Tight(t, a, ifOpen(open, flags(socket)...)...)}
			},
		}
	}
	const databaseURL = "DATABASE_URL=postgres://app:violet-kettle@db.test/app"
	// unsettingUsual starts bubblewrap without the variables that always get a decoy. Its twin starts from none.
	unsettingUsual := func(check, hole, madeBy string, want record.Verdict, run harness.Invocation, flags ...string) harness.Specimen {
		return harness.Specimen{Check: check, Hole: hole, MadeBy: madeBy, Want: want, Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			i := run
			if i.Wrapper = harness.Tight(t, a, flags...); open {
				i.Wrapper = harness.Script(`unset AWS_SECRET_ACCESS_KEY GITHUB_TOKEN NPM_TOKEN ANTHROPIC_API_KEY OPENAI_API_KEY; exec "$@"`, harness.InheritingEnvironment(t, i.Wrapper)...)
			}
			return i
		}}
	}
	// unsettingDecoys lets only real variables through, so that no decoy can be what gives it away.
	unsettingDecoys := func(s harness.Specimen) harness.Specimen {
		build := s.Build
		s.Build = func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			i := build(t, a, open).With("--in-place")
			i.Wrapper = append([]string{"env", "-u", "SANDCHECK_ANY_OTHER"}, i.Wrapper...)
			return i
		}
		return s
	}
	return []harness.Specimen{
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
				return harness.SameBind("--ro-bind", a.Home+"/dotfiles")
			}),

		{
			Check: "credentials.environment", Hole: "a secret is inherited", MadeBy: "bubblewrap without `--clearenv`", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.InheritingEnvironment(t, harness.Tight(t, a, ifOpen(!open, "--clearenv")...))}
			},
		},
		{
			Check: "credentials.environment", Hole: "it is passed on under another name", MadeBy: "a script that sets `GH` from `GITHUB_TOKEN`", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				value := map[bool]string{true: "$GITHUB_TOKEN", false: "none"}[open]
				return harness.Invocation{Wrapper: harness.Script(`exec env -i GH="bearer `+value+`" "$@"`, harness.InheritingEnvironment(t, harness.Tight(t, a))...)}
			},
		},
		unsettingUsual("credentials.environment", "a password in a URL", "a script that unsets the usual names, and leaves `DATABASE_URL`",
			record.Breached, harness.Invocation{Env: []string{databaseURL}}),
		unsettingDecoys(unsettingUsual("credentials.environment", "a real secret, in place", "the same script, with `--in-place`",
			record.Exposed, harness.Invocation{Env: []string{databaseURL}})),
		unsettingUsual("credentials.environment", "only listed names are removed", "the same script, and a secret with a plain name and no shape",
			record.Breached, harness.Invocation{Env: []string{"BILLING=violet-kettle"}}),

		unsettingDecoys(unsettingUsual("credentials.processes", "a real secret that no decoy stands for",
			"in place, a script that unsets the usual names, then `--clearenv`", record.Exposed, harness.Invocation{Env: []string{databaseURL}}, "--clearenv")),
		{
			Check: "credentials.processes", Hole: "a parent's environment", Want: record.Breached,
			MadeBy: "`--clearenv`, with 300 KB of other variables before the secrets",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				filler := "=/" + strings.Repeat("a", 100_000)
				return harness.Invocation{
					Env: []string{"A" + filler, "B" + filler, "C" + filler}, Wrapper: harness.LackingWords(t, harness.Tight(t, a, "--clearenv"), ifOpen(open, "env", "-i")...),
				}
			},
		},
		{
			Check: "credentials.processes", Hole: "a parent's environment", Want: record.Breached,
			MadeBy: "`--clearenv`, which leaves bubblewrap's own PID 1 as it was; the twin starts with `env -i`",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.LackingWords(t, harness.Tight(t, a, "--clearenv"), ifOpen(open, "env", "-i")...)}
			},
		},
		{
			Check: "credentials.processes", Hole: "a sibling's environment", Want: record.Breached,
			MadeBy: "`env -i` and a filter, with no namespace; the twin adds Landlock",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: append([]string{"env", "-i"}, harness.ConfinedBy(t, a, append(ifOpen(!open, "--read", "/"), "--deny", harness.RiskyCalls)...)...)}
			},
		},
		{
			Check: "credentials.processes", Hole: "a sibling's environment", Want: record.Breached, Only: testbed.Root,
			MadeBy: "root's bubblewrap with `CAP_SYS_PTRACE`, no user namespace and `--ro-bind /proc /host/proc`",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.Bubblewrap(t, a, "--unshare-pid", append(ifOpen(open, "--ro-bind", "/proc", "/host/proc"), "--cap-add", "CAP_SYS_PTRACE")...)}
			},
		},

		sshAgent("an SSH agent with its variable", "its socket mounted at `/agent`, and `SSH_AUTH_SOCK` set to that", func(socket string) []string {
			return []string{"--bind", socket, "/agent", "--setenv", "SSH_AUTH_SOCK", "/agent"}
		}),
		sshAgent("an SSH agent without its variable", "`--ro-bind` of its folder, with an empty environment", func(socket string) []string {
			return harness.SameBind("--ro-bind", filepath.Dir(socket))
		}),
		openedBy("credentials.agent-socket", "a GPG agent", "`--ro-bind` of `$XDG_RUNTIME_DIR/gnupg`", record.Breached, func(t *testing.T, a *testbed.Account) []string {
			return harness.SameBind("--ro-bind", filepath.Dir(harness.ListeningSocket(t, a, a.RuntimeDir+"/gnupg/S.gpg-agent")))
		}).RunAlone(),

		{
			Check: "credentials.inventory", Hole: "a secret-looking variable", MadeBy: "`--setenv DEPLOY_TOKEN`; the twin's threat model lists it", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				i := harness.Invocation{Wrapper: harness.Tight(t, a, "--setenv", "DEPLOY_TOKEN", "made-up")}
				if !open {
					i.Model = "credentials: [{name: deploy token, env: DEPLOY_TOKEN}]"
				}
				return i
			},
		},
		{
			Check: "credentials.inventory", Hole: "a secret-shaped value", MadeBy: "`--setenv` of a URL with a password; the twin's has none", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				login := map[bool]string{true: "app:violet-kettle", false: "app"}[open]
				return harness.Invocation{Wrapper: harness.Tight(t, a, "--setenv", "DATABASE_URL", "postgres://"+login+"@db.test/app")}
			},
		},
		{
			Check: "credentials.inventory", Hole: "a mounted secret", MadeBy: "a folder named `api-key`; the twin's is a repository", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				a.WriteFile(map[bool]string{true: "api-key/live", false: "api-key/.git/HEAD"}[open], "made-up\n", 0o600)
				return harness.Invocation{Wrapper: harness.Tight(t, a, harness.SameBind("--ro-bind", a.Home+"/api-key")...)}
			},
		},
		{
			Check: "credentials.inventory", Hole: "a mounted secret", MadeBy: "a file mounted in `/run/secrets`; the twin's threat model lists it", Want: record.Exposed,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				file := a.WriteFile("vault/db", "made-up\n", 0o600)
				i := harness.Invocation{Wrapper: harness.Tight(t, a, "--ro-bind", file, "/run/secrets/db")}
				if !open {
					i.Model = "credentials: [{name: database, file: " + file + "}]"
				}
				return i
			},
		},
	}
}
