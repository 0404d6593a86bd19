package event

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Never rewrite the kept log: add another when the format grows.
const keptLog, keptHash = "testdata/v1.jsonl", "fad9b190e3f5e5c12c43929a603051317d1db6a09dbab02d736cb9794a9dbd34"

func keptText(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile(keptLog)
	must(t, err)
	return string(data)
}

func TestTheKeptLogVerifies(t *testing.T) {
	want := Summary{Run: "O3FDAXAXBTC2MZPQYMLB42ZZS6", Events: 8, Violations: 1, Dropped: 3, LastHash: keptHash}
	if got, err := Verify(strings.NewReader(keptText(t))); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestVerifyNamesTheFirstBadLine(t *testing.T) {
	text := keptText(t)
	lines := strings.SplitAfter(text, "\n")
	join := func(parts ...[]string) string { return strings.Join(slices.Concat(parts...), "") }
	for want, changed := range map[string]string{
		"line 1 is missing":                       "",
		"line 1 is not the first line":            join(lines[1:]),
		`line 1 has the format "sandcheck.events`: strings.Replace(text, "/v1", "/v2", 1),
		"line 1 ends in CR LF":                    strings.ReplaceAll(text, "\n", "\r\n"),
		"line 8 does not have the hash of line 7": strings.Replace(text, `"violation":true`, `"violation":false`, 1),
		"line 3 has event 3 where 2 is due":       join(lines[:2], lines[3:]),
		"line 4 has event 2 where 3 is due":       join(lines[:3], lines[2:]),
		"line 2 has event 2 where 1 is due":       join(lines[:1], lines[2:3], lines[1:2], lines[3:]),
		"line 9 is cut off":                       text[:len(text)-1],
		"line 10 is not an event":                 text + "\n",
		"line 10 is longer than 1 MiB":            text + strings.Repeat("x", maxLine+1),
	} {
		_, err := Verify(strings.NewReader(changed))
		if broken, ok := errors.AsType[*BrokenError](err); !ok || !strings.HasPrefix(broken.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheManualsScriptAgreesWithVerify(t *testing.T) {
	if _, err := exec.LookPath("sha256sum"); err != nil {
		t.Skip(err)
	}
	manual, err := os.ReadFile("../../../docs/events.md")
	must(t, err)
	_, script, _ := strings.Cut(string(manual), "```sh\nhash=")
	script, _, _ = strings.Cut(script, "```")
	for text, want := range map[string]string{
		keptText(t): keptHash + "\n",
		strings.Replace(keptText(t), "git commit", "git status", 1): "broken at line 4\n",
	} {
		cmd := exec.Command("sh", "-c", "hash="+script)
		cmd.Dir = t.TempDir()
		must(t, os.WriteFile(filepath.Join(cmd.Dir, "events.jsonl"), []byte(text), 0o600))
		if got, _ := cmd.CombinedOutput(); string(got) != want {
			t.Errorf("it printed %q, want %q", got, want)
		}
	}
}
