package claude

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/testbed/readertest"
)

// strict is a sandbox with no way round it on line 1, with more of its keys on line 2 and permissions on line 3.
func strict(sandbox, permissions string) string {
	return `{"sandbox": {"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false,` + "\n" + sandbox + "},\n" + `"permissions": {` + permissions + "}}"
}

func TestRead(t *testing.T) {
	readertest.Run(t, Read, map[string]readertest.Case{
		"no sandbox": {
			Text: `{"permissions": {"deny": ["Read(~/.ssh/**)"]}, "env": {"A_TOKEN": "x", "N": 1, "EMPTY": ""}}`,
			Want: []string{"/ rw @1", "private []", "network host @1", "variables [A_TOKEN N]", "gap environment @1"}, Absent: []string{"/home"},
		},
		"switched off": {Text: strict(`"enabled": false, "excludedCommands": ["git"]`, ""), Want: []string{"/ rw @2"}, Absent: []string{"excludedCommands"}},
		"strict": {
			Text: strict(`"network": {"strictAllowlist": true}`, ""), Want: []string{"/home/u/work rw @1", "/home/u/work/.claude/settings.json ro @1", "network proxy @2"},
			Absent: []string{"gap namespaces", "gap allow_list", "gap mounts", "gap network"},
		},
		"it may fail open":       {Text: strict(`"failIfUnavailable": false`, ""), Want: []string{"gap namespaces @2"}},
		"a retry needs approval": {Text: strict(`"allowUnsandboxedCommands": true`, ""), Want: []string{"gap namespaces @2"}, Absent: []string{"allowUnsandboxedCommands"}},
		"a retry needs none": {
			Text: strict(`"allowUnsandboxedCommands": true`, `"defaultMode": "bypassPermissions"`), Want: []string{"allowUnsandboxedCommands: / rw @2"},
		},
		"excluded commands run outside": {Text: strict(`"excludedCommands": ["docker *"]`, ""), Want: []string{"excludedCommands: network host @2", "network proxy @1"}},
		"the two kinds of path": {
			Text: strict(`"filesystem": {"allowWrite": ["/a", "//b"], "denyRead": ["secrets"]}`,
				`"allow": ["Edit(//c/**)"], "deny": ["Read(/key)", "Read(~/.ssh/**)", "Edit(./locked)"], "additionalDirectories": ["../docs"]`),
			Want: []string{
				"/a rw @2", "/b rw @2", "/home/u/work/secrets own ro @2", "/c rw @3", "/home/u/work/key own ro @3", "/home/u/.ssh own ro @3",
				"/home/u/work/locked ro @3", "/home/u/docs rw @3",
			},
		},
		"the long form of paths": {
			Text: strict(`"filesystem": {"allow": [{"path": "/a"}], "deny": ["/a/b", {"path": "/a/c", "access": "write"}]}`, ""),
			Want: []string{"/a rw @2", "/a/b own ro @2", "/a/c ro @2"},
		},
		"reads are blocked": {Text: strict("", `"blockReadsOutsideWorkingDirectories": true`), Want: []string{"/home own ro @3", "/home/u/work rw @1"}},
		"domains come from three places": {
			Text: strict(`"network": {"allowedDomains": ["a.test", "x.test"], "allow": [{"domain": ["b.test"]}], "deny": [{"domain": "a.test", "path": "/p"}]}`,
				`"allow": ["WebFetch(domain:c.test)"], "deny": ["WebFetch(domain:x.test)"]`),
			Want: []string{"hosts [a.test b.test c.test]", "gap allow_list @2"},
		},
		"an unknown key": {Text: strict(`"allowEverything": true`, ""), Want: []string{"gap namespaces @2", "gap mounts @2", "gap network @2"}},
	})
}

func TestTheUsersSettingsStartFromTheirOwnFolder(t *testing.T) {
	readertest.Run(t, func(source manifest.Source) ([]manifest.Sandbox, error) {
		source.Folder = "/home/u/.claude"
		return Read(source)
	}, map[string]readertest.Case{"paths": {
		Text: strict(`"filesystem": {"denyRead": ["./a"]}`, `"deny": ["Read(/b)", "Read(c)"]`),
		Want: []string{"/home/u/.claude/a own ro @2", "/home/u/.claude/b own ro @3", "/home/u/work/c own ro @3"},
	}})
}

func TestFaultsNameTheirLine(t *testing.T) {
	readertest.Refuses(t, Read, map[string]string{
		strict(`"enabled": "true"`, ""):          "file:2: sandbox.enabled must be true or false, not a string",
		strict(`"excludedCommands": "git"`, ""):  "file:2: sandbox.excludedCommands must be a list",
		strict("", `"deny": [{"Read": "~/.a"}]`): "file:3: an entry of permissions.deny must be a string, not a mapping",
		`{"sandbox": true}`:                      "file:1: sandbox must be a mapping",
	})
}
