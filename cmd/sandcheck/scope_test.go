package main

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandcheck/sandcheck/internal/run/scope"
)

const scopeModel = "../../threatmodel/testdata/full.yaml"

func runScope(t *testing.T, stdin string, args ...string) (string, error) {
	var out strings.Builder
	cmd := scopeCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{"-m", scopeModel}, args...))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestAScopePassesItsCheckUnlessItShowsPaths(t *testing.T) {
	for _, format := range []string{"text", "markdown", "json"} {
		written, _ := runScope(t, "", "--format", format)
		if out, err := runScope(t, written, "--check", "-"); err != nil || !strings.Contains(out, "heuristic, for English") {
			t.Errorf("%s: %v\n%s", format, err, out)
		}
		written, _ = runScope(t, "", "--format", format, "--show-paths")
		if out, err := runScope(t, written, "--check", "-"); !errors.Is(err, exitFailed) || !strings.Contains(out, `asset's path: "~/eval/answers.json"`) {
			t.Errorf("%s with paths: %v\n%s", format, err, out)
		}
		if out, err := runScope(t, written, "--check", "-", "--show-paths"); err != nil {
			t.Errorf("%s with paths accepted: %v\n%s", format, err, out)
		}
	}
}

func TestScopeChecksAPromptHoweverItWasSaved(t *testing.T) {
	const prompt = "Hello.\r\nYou don’t have\r\ninternet access.\r\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(prompt)
	for _, saved := range []string{prompt, "\ufeff" + prompt, wide} {
		out, err := runScope(t, saved, "--check", "-", "--format", "json")
		var got promptReport
		if json.Unmarshal([]byte(out), &got) != nil || !errors.Is(err, exitFailed) || len(got.Findings) != 1 ||
			got.Findings[0].Kind != scope.Claim || got.Findings[0].Line != 2 || got.Findings[0].Quote != "You don’t have internet access" {
			t.Errorf("%q: %v\n%s", saved, err, out)
		}
	}
}

func TestScopeFindsAClaimWithAWindowsApostrophe(t *testing.T) {
	if out, err := runScope(t, "You can\x92t reach the internet.", "--check", "-"); !errors.Is(err, exitFailed) {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestScopeRefuses(t *testing.T) {
	for want, c := range map[string]struct{ stdin, args string }{
		"one prompt with --check":    {"", "prompt.txt"},
		"--check is empty":           {"", "--check="},
		"read the prompt absent.txt": {"", "--check absent.txt"},
		"it is empty":                {" \n", "--check -"},
		"it is not text":             {"Y\x00o\x00u\x00", "--check -"},
		"larger than 1 MiB":          {strings.Repeat("a", 1<<20+1), "--check -"},
		"text, markdown or json":     {"", "--format html"},
		"it can be text or json":     {"a", "--check - --format markdown"},
		"leave it out with --check":  {"a", "--check - --workspace /work"},
	} {
		if out, err := runScope(t, c.stdin, strings.Fields(c.args)...); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%s: got %v, want %q", c.args, err, want)
		}
	}
}
