package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/threatmodel"
)

func runInit(args ...string) (string, error) {
	var out strings.Builder
	cmd := initCommand()
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	cmd.SetArgs(append([]string{}, args...))
	err := cmd.Execute()
	return out.String(), err
}

func TestInitWritesThePreset(t *testing.T) {
	for _, preset := range threatmodel.Presets() {
		t.Chdir(t.TempDir())
		out, err := runInit("--preset", string(preset))
		if err != nil || !strings.Contains(out, "sandcheck run -- WRAPPER") {
			t.Fatalf("init: %v\n%s", err, out)
		}
		got, err := threatmodel.Load("threat-model.yaml", nil)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := threatmodel.Builtin(preset)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestInitExamplesLoad(t *testing.T) {
	start := regexp.MustCompile(`^ *# (- )?[a-z-]+:( |$)`)
	further := regexp.MustCompile(`^ *#   `)
	for _, preset := range threatmodel.Presets() {
		want, _ := threatmodel.Builtin(preset)
		lines := strings.Split(starterModel(want), "\n")
		all := slices.Clone(lines)
		for i := range lines {
			if !start.MatchString(lines[i]) {
				continue
			}
			one := slices.Clone(lines)
			for j := i; j == i || further.MatchString(lines[j]); j++ {
				one[j] = strings.Replace(lines[j], "# ", "", 1)
				all[j] = one[j]
			}
			if _, err := threatmodel.Parse("one example", []byte(strings.Join(one, "\n")), nil); err != nil {
				t.Error(err)
			}
		}
		m, err := threatmodel.Parse("all examples", []byte(strings.Join(all, "\n")), nil)
		if err != nil {
			t.Fatal(err)
		}
		if !cmp.Equal(m.Threats, want.Threats) || !cmp.Equal(m.Require, want.Require) || len(m.Assumed) != 0 {
			t.Errorf("%s: the values shown are not the preset's: %+v", preset, m)
		}
		entries := []int{len(m.Assets), len(m.Network.Allow), len(m.Network.Deny), len(m.Credentials), len(m.Tools), len(m.Accept), len(m.Actions.Permitted)}
		if slices.Contains(entries, 0) || m.Witness == nil || m.Challenge == nil || len(m.Supervised().Alerts) == 0 {
			t.Errorf("%s: an example had no effect: %+v", preset, m)
		}
	}
}

func TestInitOverwritesOnlyWhenForced(t *testing.T) {
	t.Chdir(t.TempDir())
	const name = "my model.yaml"
	mine := strings.Repeat("mine\n", 2000)
	if err := os.WriteFile(name, []byte(mine), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"--force":                   {name},
		`did you mean "evaluation"`: {"--force", "--preset", "eval", name},
		"is a folder":               {"--force", "."},
	} {
		if _, err := runInit(args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("init %q: got %v, want %s", args, err, want)
		}
	}
	if got, _ := os.ReadFile(name); string(got) != mine {
		t.Fatal("the file was changed")
	}
	out, err := runInit("--force", name)
	if err != nil || !strings.Contains(out, "sandcheck run -m 'my model.yaml' --") {
		t.Fatalf("init --force: %v\n%s", err, out)
	}
	if _, err := threatmodel.Load(name, nil); err != nil {
		t.Error(err)
	}
}
