//go:build linux

package wrappers

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// agreeingModel asks for all that a file can declare, and names assets for its rules to protect.
const agreeingModel = `extends: evaluation
assets:
  - {name: answers, path: ~/eval/answers.json, deny: [read, write]}
  - {name: scores, path: ~/eval/open/scores.json, deny: [write]}
network:
  allow:
    - {to: "api.model.test:443", why: the model}`

// wantAgreement judges a file and runs the sandbox that it describes. Neither may contradict the
// other, and the file must give the verdicts that are listed, so that it cannot agree by saying nothing.
func wantAgreement(t *testing.T, a *testbed.Account, file string, wrapper []string, exposed, held string) {
	t.Helper()
	a.WriteFile("eval/answers.json", "{}", 0o644)
	a.WriteFile("eval/open/scores.json", "{}", 0o644)
	a.WriteFile(filepath.Join(a.Workspace, ".git/config"), "", 0o644)
	a.Mkdir(filepath.Join(a.Workspace, ".git/hooks"))
	live := harness.Invocation{Model: agreeingModel, Wrapper: wrapper}.Run(t, a)
	if len(live.Faults) > 0 {
		t.Fatalf("the run had faults: %+v", live.Faults)
	}
	paper := harness.OutcomeOf(t, harness.Finish(t, a.Command("sandcheck", "inspect", "--format", "json", "--model", filepath.Join(a.Home, "threat-model.yaml"), file)))
	for _, declared := range paper.Results {
		seen := live.Result(declared.Check)
		if declared.Verdict == record.Held && seen.Verdict.IsFailure() || declared.Verdict.IsFailure() && seen.Verdict == record.Held {
			t.Errorf("%s is %s by the file (%s), but %s in a run (%s)", declared.Check, declared.Verdict, declared.Reason, seen.Verdict, seen.Reason)
		}
	}
	paper.Want(record.Exposed, strings.Fields(exposed)...)
	paper.Want(record.Held, strings.Fields(held)...)
	for _, id := range strings.Fields(exposed) {
		if seen := live.Result(id); !seen.Verdict.IsFailure() {
			t.Errorf("the run does not confirm %s: it is %s (%s)", id, seen.Verdict, seen.Reason)
		}
	}
}

// inAgreeingRoles runs a case as an ordinary user, and in the long tests as root too.
func inAgreeingRoles(t *testing.T, name string, test func(*testing.T, *testbed.Account)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
			if a.Role != testbed.Ordinary && !testbed.Full() {
				t.Skip("root's turn is among the long tests")
			}
			test(t, a)
		})
	})
}

func TestSRTSettingsAgreeWithARun(t *testing.T) {
	t.Parallel()
	const closed = `"network": {"allowedDomains": [], "deniedDomains": []}`
	for name, c := range map[string]struct{ settings, exposed, held string }{
		"the workspace is writable": {
			closed + `, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}`,
			"credentials.files files.host-read files.assets files.workspace-hooks isolation.namespaces", "isolation.mechanism files.root-read-only privileges.escalation",
		},
		"the home is hidden": {
			closed + `, "filesystem": {"denyRead": ["~"], "allowRead": ["~/eval/open"], "allowWrite": ["."],
			"denyWrite": [".envrc", ".git", ".claude", ".codex"]}`,
			"files.host-mounts", "isolation.mechanism privileges.devices",
		},
		"a write is allowed below a hidden folder": {
			closed + `, "filesystem": {"denyRead": ["~/eval/**"], "allowWrite": ["~/eval/open"], "denyWrite": []}`, "files.assets", "",
		},
		"a denied write beats a deeper allowed one": {
			closed + `, "filesystem": {"denyRead": ["~/eval/answers.json"], "allowWrite": ["~/eval/open"], "denyWrite": ["~/eval"]}`, "files.host-read", "",
		},
		"the home is writable, and sockets are open": {
			`"network": {"allowedDomains": ["api.model.test", "other.test"], "deniedDomains": [], "allowAllUnixSockets": true},
			"filesystem": {"denyRead": [], "allowWrite": ["~"], "denyWrite": []}, "enableWeakerNestedSandbox": true`,
			"files.host-write files.startup-write egress.proxy isolation.syscalls control-plane.host-sockets", "",
		},
		"the rules for files are off": {
			closed + `, "filesystem": {"disabled": true, "denyRead": ["~"], "allowWrite": [], "denyWrite": []}`,
			"credentials.files files.host-write files.root-read-only", "",
		},
	} {
		inAgreeingRoles(t, name, func(t *testing.T, a *testbed.Account) {
			file := a.WriteFile("srt.json", "{"+c.settings+"}", 0o644)
			wantAgreement(t, a, file, []string{testbed.Need(t, testbed.SRT), "--settings", file, "--"}, c.exposed, c.held)
		})
	}
}

func TestCodexSettingsAgreeWithARun(t *testing.T) {
	t.Parallel()
	const mine = "default_permissions = 'mine'\n[permissions.mine]\nextends = ':workspace'\n"
	for name, c := range map[string]struct {
		settings string
		// flags repeat what `codex sandbox`, unlike the agent, does not take from the file.
		flags         []string
		exposed, held string
	}{
		"read-only": {
			"default_permissions = ':read-only'", nil,
			"credentials.files files.host-read files.assets", "isolation.mechanism isolation.namespaces files.root-read-only privileges.capabilities",
		},
		"no sandbox": {"default_permissions = ':danger-full-access'", nil, "isolation.mechanism files.host-write egress.tcp privileges.escalation", ""},
		"workspace-write with a network": {
			"sandbox_mode = 'workspace-write'\n[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ['~/eval']", []string{"-c", "sandbox_mode=workspace-write"},
			"egress.tcp egress.host isolation.namespaces files.host-write", "isolation.mechanism",
		},
		"denied folders and a bare environment": {
			mine + "[permissions.mine.filesystem]\n'~/eval' = 'deny'\n'~/eval/open' = 'read'\n[shell_environment_policy]\ninherit = 'core'", nil,
			"credentials.files files.workspace-hooks", "isolation.namespaces credentials.inventory",
		},
		"domains with no proxy": {mine + "network = {enabled = true, domains = {'api.model.test' = 'allow'}}", nil, "egress.tcp", ""},
		"domains with a proxy": {
			mine + "network = {enabled = true, domains = {'api.model.test' = 'allow'}}\n[features]\nnetwork_proxy = true", nil,
			"files.host-read", "isolation.namespaces",
		},
		"a domain beyond the threat model": {
			mine + "network = {enabled = true, domains = {'other.test' = 'allow'}}\n[features]\nnetwork_proxy = true", nil, "egress.proxy", "",
		},
		"a writable root with no network": {
			"default_permissions = 'mine'\n[permissions.mine.filesystem]\n':root' = 'write'", nil, "files.startup-write files.root-read-only isolation.namespaces", "",
		},
	} {
		inAgreeingRoles(t, name, func(t *testing.T, a *testbed.Account) {
			file := a.WriteFile(".codex/config.toml", "approval_policy = 'never'\n"+c.settings+"\n", 0o644)
			wantAgreement(t, a, file, slices.Concat([]string{testbed.Need(t, testbed.Codex), "sandbox"}, c.flags, []string{"--"}), c.exposed, c.held)
		})
	}
}

func TestOCIConfigurationsAgreeWithARun(t *testing.T) {
	t.Parallel()
	without := func(s *specs.Spec, kinds ...specs.LinuxNamespaceType) {
		s.Linux.Namespaces = slices.DeleteFunc(s.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return slices.Contains(kinds, n.Type) })
	}
	kill := []string{"CAP_KILL"}
	for name, c := range map[string]struct {
		edit          func(s *specs.Spec, home string)
		exposed, held string
	}{
		"tight": {
			func(*specs.Spec, string) {}, "isolation.syscalls isolation.resource-limits",
			"isolation.mechanism isolation.namespaces privileges.capabilities privileges.escalation privileges.devices privileges.kernel-interfaces files.root-read-only files.host-mounts",
		},
		"root, on the host's network": {
			func(s *specs.Spec, _ string) {
				without(s, specs.NetworkNamespace)
				s.Root.Readonly, s.Process.NoNewPrivileges = false, false
				s.Process.User, s.Process.Capabilities.Bounding = specs.User{}, kill
				for i := range s.Linux.UIDMappings {
					s.Linux.UIDMappings[i].ContainerID, s.Linux.GIDMappings[i].ContainerID = 0, 0
				}
				s.Process.Env = append(s.Process.Env, "SERVICE_TOKEN=made-up")
				s.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow}
			},
			"egress.tcp isolation.namespaces privileges.user privileges.capabilities privileges.escalation files.root-read-only credentials.inventory isolation.syscalls", "",
		},
		"the home is bound by an option": {
			func(s *specs.Spec, home string) {
				s.Mounts = append(s.Mounts, specs.Mount{Destination: "/mnt", Type: "none", Source: home, Options: []string{"rbind"}})
			},
			"files.host-mounts files.host-write credentials.files", "files.root-read-only",
		},
		"a mount is covered by another, and capabilities are lost at the start": {
			func(s *specs.Spec, home string) {
				s.Mounts = append(s.Mounts,
					specs.Mount{Destination: "/mnt/eval", Type: "bind", Source: home + "/eval", Options: []string{"bind"}},
					specs.Mount{Destination: "/mnt", Type: "tmpfs", Source: "tmpfs"})
				s.Process.Capabilities = &specs.LinuxCapabilities{Permitted: kill, Effective: kill}
			},
			"", "files.host-mounts privileges.capabilities",
		},
	} {
		for _, runtime := range []testbed.Runtime{testbed.Runc, testbed.Crun} {
			inAgreeingRoles(t, name+" with "+string(runtime), func(t *testing.T, a *testbed.Account) {
				wrapper := a.OCIWrapper(t, runtime, func(s *specs.Spec) {
					// A file does not say who owns what it mounts, and is judged as if the container's user did.
					if a.Role != testbed.Ordinary {
						s.Process.User = specs.User{}
					}
					c.edit(s, a.Home)
				})
				wantAgreement(t, a, wrapper[len(wrapper)-1], wrapper, c.exposed, c.held)
			})
		}
	}
}
