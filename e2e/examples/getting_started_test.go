//go:build linux

package examples

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// Each block of commands ends as its last comment says, and prints what the block after it quotes.
// The ways to install, which come before the steps, are tested in e2e/install.
func TestGettingStartedWorksAsTyped(t *testing.T) {
	testbed.Need(t, testbed.SRT)
	engine := testbed.NeedEngine(t, testbed.Docker)
	a := engine.NewAccount(t, testbed.Ordinary)
	a.Env = append(a.Env, "DOCKER_HOST=unix://"+engine.Socket, "IMAGE="+engine.Image(t, testbed.BusyboxImage))

	_, steps, _ := strings.Cut(harness.CheckoutFile(t, "docs/getting-started.md"), "\n## 1. ")
	blocks := regexp.MustCompile("(?s)```(sh|text)\n(.*?)```").FindAllStringSubmatch(steps, -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no steps")
	}
	var printed string
	for _, block := range blocks {
		language, text := block[1], block[2]
		if language == "text" {
			wantQuoted(t, printed, text)
			continue
		}
		if strings.Contains(text, "sandcheck init") && engine.HasOldRunc() {
			text += "echo '  - {check: isolation.known-flaws, why: no flag can fix the runtime}' >>threat-model.yaml"
		}
		e := harness.Finish(t, a.Command("sh", "-ec", text))
		printed = e.Stdout + e.Stderr
		_, exit, fails := strings.Cut(strings.TrimSpace(text), "# exits ")
		if !fails {
			exit = "0"
		}
		if strconv.Itoa(e.Exit) != exit {
			t.Fatalf("exit %d, want %s:\n$ %s%s", e.Exit, exit, text, printed)
		}
	}
}

// wantQuoted looks for each line of an extract, however it is spaced or wrapped. "…" stands for anything.
func wantQuoted(t *testing.T, printed, extract string) {
	t.Helper()
	unspaced := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for line := range strings.Lines(extract) {
		if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(unspaced(line)), "…", ".*")).MatchString(unspaced(printed)) {
			t.Errorf("the page quotes %q, but the output is:\n%s", unspaced(line), printed)
		}
	}
}
