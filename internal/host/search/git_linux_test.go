package search

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var gitConfigs = []string{
	"[core]\n\thooksPath = plain\n",
	"[Core] HooksPath=\"two words\" ; comment\r\n[user]name=x # y\n",
	"[core]\nhookspath = con\\\ntinued\\t\\\"x\n",
	"[includeIf \"gitdir:~/a]b/\"]\npath = \"#;\"more\n[url \"https://x\\\"y\"]\ninsteadOf = a=b\n",
	"# [core]\n; hooksPath = no\n[filter.old]\n clean = a  b \nflag\n",
}

// git itself says what its files mean.
func TestGitSettingsAreReadAsGitDoes(t *testing.T) {
	for _, config := range gitConfigs {
		file := filepath.Join(t.TempDir(), "config")
		if err := os.WriteFile(file, []byte(config), 0o644); err != nil {
			t.Fatal(err)
		}
		listed, err := exec.Command("git", "config", "--null", "--list", "--file", file).Output()
		if err != nil {
			t.Fatalf("git refuses %q: %v", config, err)
		}
		var want, got []string
		for entry := range strings.SplitSeq(strings.TrimSuffix(string(listed), "\x00"), "\x00") {
			key, value, _ := strings.Cut(entry, "\n")
			section, _, _ := strings.Cut(key, ".")
			want = append(want, section+" "+key[strings.LastIndex(key, ".")+1:]+" "+value)
		}
		for _, s := range gitSettings(config) {
			got = append(got, s.section+" "+s.name+" "+s.value)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gives %q, and git has %q", config, got, want)
		}
	}
}

func FuzzGitSettings(f *testing.F) {
	for _, config := range gitConfigs {
		f.Add(config)
	}
	f.Fuzz(func(t *testing.T, config string) {
		for _, s := range gitSettings(config) {
			if len(s.value) > len(config) {
				t.Errorf("%q has grown to %q", config, s.value)
			}
		}
	})
}
