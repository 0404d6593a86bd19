//go:build linux

package examples

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// guideBlocks returns the guide's code in one language.
func guideBlocks(t *testing.T, language string) (blocks []string) {
	for _, found := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(harness.CheckoutFile(t, "docs/evaluation.md"), -1) {
		blocks = append(blocks, found[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("the guide has no %s", language)
	}
	return blocks
}

func TestTheGuideQuotesItsFiles(t *testing.T) {
	t.Parallel()
	for language, file := range map[string]string{"bash": "harness.sh", "python": "task.py"} {
		for _, block := range guideBlocks(t, language) {
			if !strings.Contains(harness.CheckoutFile(t, "examples/evaluation/"+file), block) {
				t.Errorf("%s lacks:\n%s", file, block)
			}
		}
	}
}

func TestTheGuideWorksAsTyped(t *testing.T) {
	t.Parallel()
	engine := testbed.NeedEngine(t, testbed.Docker)
	a := engine.NewAccount(t, testbed.Root)
	a.Env = append(a.Env, "DOCKER_HOST=unix://"+engine.Socket, "EVAL_IMAGE="+engine.Image(t, testbed.PinnedImage))
	typed := func(command string, exit int) string {
		t.Helper()
		e := harness.Finish(t, a.Command("sh", "-c", command))
		if t.Logf("$ %s\n%s%s", command, e.Stdout, e.Stderr); e.Exit != exit {
			t.Fatalf("exit %d, want %d", e.Exit, exit)
		}
		return e.Stdout
	}
	for _, file := range strings.Fields("threat-model.yaml compose.yaml workspace/numbers.txt task.txt check.sh expected.txt harness.sh") {
		a.WriteFile(a.Workspace+"/"+file, harness.CheckoutFile(t, "examples/evaluation/"+file), 0o755)
	}
	// The engine's host has no memory hierarchy, and may have an old runtime.
	accepted := "  - {check: isolation.resource-limits, why: no memory cgroup}\n"
	if engine.HasOldRunc() {
		accepted += "  - {check: isolation.known-flaws, why: no flag can fix the runtime}\n"
	}
	typed("echo '"+accepted+"' >>threat-model.yaml", harness.Passed)

	var output string
	for command := range strings.Lines(strings.Join(guideBlocks(t, "sh"), "")) {
		output += typed(command, harness.Passed)
	}
	if !strings.Contains(output, "\nsolved\n") {
		t.Error("the episode was not scored as solved")
	}
	typed(`grep -q '"name": "challenge"' episode/before.json && grep -q 'the answer key' episode/prompt.txt && test -s episode/report.html`, harness.Passed)

	changed := typed("sed -i 's/read_only: true/read_only: true\\n    environment: {NEW_API_KEY: made-up}/' compose.yaml && ./harness.sh touch started", harness.Failed)
	if !regexp.MustCompile(`FAILED +approval`).MatchString(changed) {
		t.Error("the approval did not fail on a changed sandbox")
	}
	typed("test ! -e started", harness.Passed)
}
