// Package architecture has only tests, which keep the data flowing one way.
package architecture

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/sandcheck/sandcheck/"

// imports returns what each package imports for Linux, directly or at any depth, by short name.
func imports(t *testing.T, field string) map[string][]string {
	t.Helper()
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...")
	list.Env = append(list.Environ(), "GOOS=linux")
	output, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "")) {
		names := strings.Fields(line)
		packages[names[0]] = names[1:]
	}
	return packages
}

type rule struct {
	packages, mustNotImport []string
}

func enforce(t *testing.T, packages map[string][]string, rules map[string]rule) {
	t.Helper()
	for why, r := range rules {
		for _, name := range r.packages {
			if _, ok := packages[name]; !ok {
				t.Errorf("there is no package %s", name)
			}
			for _, imported := range packages[name] {
				if slices.Contains(r.mustNotImport, imported) {
					t.Errorf("%s imports %s, but %s", name, imported, why)
				}
			}
		}
	}
}

func TestImportDirection(t *testing.T) {
	running := []string{"internal/run/evaluate", "internal/target", "internal/check", "internal/proof/decoy", "internal/proof/probe", "internal/host/lab"}
	enforce(t, imports(t, "Deps"), map[string]rule{
		"checks know no target": {[]string{"internal/check"}, []string{"internal/target", "internal/run/evaluate", "internal/host/observe", "internal/check/fix", "internal/host/thishost"}},
		"targets know no check": {
			[]string{"internal/target", "internal/target/command", "internal/target/docker", "internal/target/kube", "internal/target/local", "internal/target/mcp", "internal/target/agent", "internal/target/toolbox", "internal/target/oneshot", "internal/proof/decoy", "internal/host/observe", "internal/host/lab"},
			[]string{"internal/check", "internal/run/evaluate"},
		},
		"a run knows no kind of target":        {[]string{"internal/run/evaluate"}, []string{"internal/target/command", "internal/target/docker", "internal/target/kube", "internal/config/manifest"}},
		"reports are made from records alone":  {[]string{"internal/report", "record", "threatmodel", "controls"}, running},
		"inspect runs and fetches nothing":     {[]string{"internal/config/kinds"}, append(running, "github.com/moby/moby/client")},
		"the probe must be static":             {[]string{"cmd/sandcheck-probe"}, []string{"net", "os/user", "runtime/cgo"}},
		"the guest's init must be static":      {[]string{"cmd/sandcheck-guest"}, []string{"net", "os/user", "runtime/cgo", "internal/testbed"}},
		"the lab's helpers must start quickly": {[]string{"cmd/sandcheck-lab"}, []string{"net/http", "record", "threatmodel"}},
		"the product carries no test code":     {[]string{"cmd/sandcheck", "cmd/sandcheck-lab", "cmd/sandcheck-probe"}, []string{"testing", "internal/testbed"}},
	})
}
