package codex

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestTheUpperLayerChoosesTheSandbox(t *testing.T) {
	const own, project = "own/config.toml", "w/.codex/config.toml"
	for name, c := range map[string]struct {
		files            map[string]string
		overrides        []string
		mode, permission any
	}{
		"a trusted project": {map[string]string{own: "default_permissions = 'a'\nprojects.'TOP/w'.trust_level = 'trusted'", project: "sandbox_mode = 'b'"}, nil, "b", nil},
		"any other project": {map[string]string{own: "default_permissions = 'a'", project: "sandbox_mode = 'b'"}, nil, nil, "a"},
		"a worktree": {
			map[string]string{own: "projects.'TOP/r'.trust_level = 'trusted'", "w/.git": "gitdir: TOP/r/.git/worktrees/w\n", project: "sandbox_mode = 'b'"}, nil, "b", nil,
		},
		"the profile": {map[string]string{own: "sandbox_mode = 'a'", "own/p.config.toml": "default_permissions = 'b'"}, nil, nil, "b"},
		"a flag":      {map[string]string{own: "sandbox_mode = 'a'"}, []string{"sandbox_mode=b"}, "b", nil},
	} {
		top, files := t.TempDir(), fstest.MapFS{"w/.git": {}}
		for path, text := range c.files {
			files[path] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(text, "TOP", top))}
		}
		if err := os.CopyFS(top, files); err != nil {
			t.Fatal(err)
		}
		s := Start{Own: top + "/own", Folder: top + "/w/below", Profile: "p", Overrides: c.overrides}
		if got := s.Settings(s.Trust() == "trusted"); got["sandbox_mode"] != c.mode || got["default_permissions"] != c.permission {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
