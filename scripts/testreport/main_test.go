package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestSummariseARealRun(t *testing.T) {
	module := t.TempDir()
	const header = "package p\nimport \"testing\"\n"
	for path, content := range map[string]string{
		"go.mod": "module sample\ngo 1.26\n",
		"good/p_test.go": header + `func TestQuiet(t *testing.T) { t.Log("chatter") }
			func TestRoles(t *testing.T) { t.Run("root", func(t *testing.T) { t.Log("chatter"); t.Skip("needs\nroot") }) }`,
		"bad/p_test.go":    header + `func TestWrong(t *testing.T) { t.Error("got 1, want 2") }`,
		"cut/p_test.go":    header + `import "os"` + "\n" + `func TestCut(t *testing.T) { t.Log("error output"); os.Exit(7) }`,
		"broken/p_test.go": header + `func TestBroken(t *testing.T) { missing() }`,
	} {
		path = filepath.Join(module, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	goTest := exec.Command("go", "test", "-count=1", "-vet=off", "-json", "./...")
	goTest.Dir = module
	events, _ := goTest.CombinedOutput() // It fails by design.

	var report strings.Builder
	if err := summarise(bytes.NewReader(events), &report); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"ok  \tsample/good", "FAIL\tsample/bad", "--- FAIL: TestWrong", "got 1, want 2", "error output", "undefined: missing",
		"  sample/good TestRoles/root: needs root\n", "\n2 passed, ", " 1 skipped\n",
	} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &report)
		}
	}
	for _, noise := range []string{"chatter", "=== RUN", "PASS"} {
		if strings.Contains(report.String(), noise) {
			t.Errorf("the report has %q:\n%s", noise, &report)
		}
	}
}
