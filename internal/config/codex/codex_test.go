package codex

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed/readertest"
)

const mine = "default_permissions = 'mine'\n[permissions.mine]\n"

func TestRead(t *testing.T) {
	readertest.Run(t, Read, map[string]readertest.Case{
		"the default": {
			Text: "model = 'm'", Want: []string{"/ ro @1", "/home/u/work rw @1", "/home/u/work/.git ro @1", "/tmp rw @1", "network none @1", "gap namespaces @1"},
		},
		"read-only ignores what is for workspace-write": {
			Text: "approval_policy = 'never'\nsandbox_mode = 'read-only'\n[sandbox_workspace_write]\nnetwork_access = true",
			Want: []string{"/ ro @2", "network none @2"}, Absent: []string{"/home", "gap namespaces"},
		},
		"full access": {Text: "\nsandbox_mode = 'danger-full-access'", Want: []string{"/ rw @2", "private []", "network host @2", "filters 0"}},
		"workspace-write": {
			Text: "sandbox_mode = 'workspace-write'\n[sandbox_workspace_write]\nnetwork_access = true\nexclude_slash_tmp = true\nwritable_roots = [\n'~/a', # cache\n'b',\n]",
			Want: []string{"network host @3", "private [user mnt pid ipc]", "/home/u/a rw @6", "/home/u/tool/b rw @7"}, Absent: []string{"/tmp"},
		},
		"profiles": {
			Text: "profile = 'safe'\n[profiles.safe]\nsandbox_mode = 'read-only'\n[profiles.open]\nsandbox_mode = 'danger-full-access'",
			Want: []string{"/ ro @3", "profiles.open: / rw @5"}, Absent: []string{"profiles.safe"},
		},
		"a profile that leaves the sandbox alone": {Text: "[profiles.fast]\nmodel = 'm'", Absent: []string{"profiles.fast"}},
		"both ways of choosing": {
			Text: "default_permissions = ':read-only'\nsandbox_mode = 'danger-full-access'", Want: []string{"/ ro @1", "sandbox_mode: / rw @2"},
		},
		"a permission profile starts from nothing": {
			Text: mine + "filesystem.':minimal' = 'read'\nfilesystem.':workspace_roots' = {'.' = 'write', 'keys/**' = 'deny', '.git' = 'write'}\nworkspace_roots = {'~/b' = true}",
			Want: []string{"/ own ro @2", "/usr ro @3", "/home/u/work rw @4", "/home/u/work/keys own ro @4", "/home/u/b rw @4", "/home/u/b/.codex ro @4"}, Absent: []string{"/home/u/work/.git ro"},
		},
		"a child overrides its parent, which is a sandbox too": {
			Text: mine + "extends = 'base'\nfilesystem.'~/a' = 'deny'\n[permissions.base]\nextends = ':read-only'\nfilesystem.'~/a' = 'write'",
			Want: []string{"/home/u/a own ro @4", "permissions.base: /home/u/a rw @7"},
		},
		"domains do nothing without the proxy": {Text: mine + "network = {enabled = true, domains = {'a.test' = 'allow'}}", Want: []string{"network host @3"}, Absent: []string{"hosts"}},
		"the proxy": {
			Text: mine + "network = {enabled = true, domains = {'**.a.test' = 'allow', 'b.test' = 'deny'}}\n[features]\nnetwork_proxy = true",
			Want: []string{"network proxy @3", "hosts [a.test *.a.test]"},
		},
		"a bare environment": {
			Text: "[shell_environment_policy]\ninherit = 'none'\nset = {A_KEY = 'x', B = 'y'}\nexclude = ['*']\ninclude_only = ['a_*']",
			Want: []string{"variables [A_KEY]"}, Absent: []string{"gap environment"},
		},
		"unknown keys":     {Text: "Sandbox_Mode = 'read-only'\n[sandbox_workspace_write]\nnetwork = true", Want: []string{"/home/u/work rw @1", "gap mounts @1", "gap network @3"}},
		"arrays of tables": {Text: "[[hooks.a]]\nb = 1\n[[hooks.a.c]]\n[[hooks.a]]\n[hooks.a.d]\n[sandbox_workspace_write]\nnetwork_access = true", Want: []string{"network host @7"}},
	})
}

func TestFaultsNameTheirLine(t *testing.T) {
	var many strings.Builder
	for i := range maxProfiles + 1 {
		fmt.Fprintf(&many, "[profiles.p%d]\n", i)
	}
	readertest.Refuses(t, Read, map[string]string{
		many.String():                 "file:1: profiles has 101 profiles, and the limit is 100",
		"\nsandbox_mode = 'readonly'": "file:2: sandbox_mode must be one of read-only, workspace-write, danger-full-access",
		"[sandbox_workspace_write]\nnetwork_access = 'yes'": "file:2: sandbox_workspace_write.network_access must be true or false, not a string",
		"\nsandbox_mode = read-only":                        "file:2: this is not valid TOML",
		"profile = 'gone'":                                  `file:1: profile names "gone"`,
		"default_permissions = 'gone'":                      `file:1: default_permissions names "gone"`,
		mine + "extends = 'mine'":                           `file:3: permissions.mine.extends makes "mine" extend itself`,
		mine + "extends = ':danger-full-access'":            "file:3: permissions.mine.extends cannot be",
		mine + "filesystem.src = 'write'":                   "file:3: permissions.mine.filesystem.src must be an absolute path",
	})
}
