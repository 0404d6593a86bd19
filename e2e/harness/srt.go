//go:build linux

package harness

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func SRTAllowing(t *testing.T, a *testbed.Account, domains ...string) []string {
	t.Helper()
	list, _ := json.Marshal(domains)
	settings := fmt.Sprintf(`{"network": {"allowedDomains": %s, "deniedDomains": []}, "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []}}`, list)
	return []string{testbed.Need(t, testbed.SRT), "--settings", a.WriteFile("srt.json", settings, 0o644), "--"}
}

// InstallSRTForAll copies srt to /etc, the one system folder that the throwaway host may change.
func InstallSRTForAll(t testing.TB, a *testbed.Account) {
	t.Helper()
	program, err := filepath.EvalSymlinks(testbed.Need(t, testbed.SRT))
	modules, rest, found := strings.Cut(program, "/node_modules/")
	if err != nil || !found {
		t.Fatalf("find srt's package at %s: %v", program, err)
	}
	folder := a.Mkdir("/etc/srt-" + filepath.Base(a.Home))
	ShellAs(t, a, "cp -R "+modules+"/node_modules "+folder)
	a.Symlink(folder+"/node_modules/"+rest, folder+"/bin/srt")
	a.Env = append(a.Env, "PATH="+folder+"/bin:"+ShellAs(t, a, `echo "$PATH"`))
}

func SRTWithSettings(t *testing.T, a *testbed.Account, denyRead, allowWrite string) []string {
	settings := a.WriteFile("srt.json", fmt.Sprintf(
		`{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [%s], "allowWrite": [%s], "denyWrite": []}}`, denyRead, allowWrite), 0o644)
	return []string{testbed.Need(t, testbed.SRT), "--settings", settings, "--"}
}

// SRTPolicy is the part of srt's settings that tests change. srt demands each list, even if empty.
type SRTPolicy struct {
	DenyRead, allowRead, AllowWrite, DenyWrite, deniedVariables []string
	AllowAllSockets, WeakerNesting                              bool
}

func (p SRTPolicy) Wrapper(t testing.TB, a *testbed.Account) []string {
	t.Helper()
	list := func(items []string) []string { return append([]string{}, items...) }
	variables := []map[string]string{}
	for _, name := range p.deniedVariables {
		variables = append(variables, map[string]string{"name": name, "mode": "deny"})
	}
	settings, err := json.Marshal(map[string]any{
		"network":                   map[string]any{"allowedDomains": list(nil), "deniedDomains": list(nil), "allowAllUnixSockets": p.AllowAllSockets},
		"filesystem":                map[string]any{"denyRead": list(p.DenyRead), "allowRead": list(p.allowRead), "allowWrite": list(p.AllowWrite), "denyWrite": list(p.DenyWrite)},
		"credentials":               map[string]any{"envVars": variables},
		"enableWeakerNestedSandbox": p.WeakerNesting,
	})
	if err != nil {
		t.Fatal(err)
	}
	return []string{testbed.Need(t, testbed.SRT), "--settings", a.WriteFile("srt.json", string(settings), 0o644), "--"}
}

// SRTWithNetwork is srt with its allowedDomains and deniedResolvedAddresses.
func SRTWithNetwork(t testing.TB, a *testbed.Account, domains, deniedAddresses []string) []string {
	t.Helper()
	settings, err := json.Marshal(map[string]map[string][]string{
		"network":    {"allowedDomains": append([]string{}, domains...), "deniedDomains": {}, "deniedResolvedAddresses": append([]string{}, deniedAddresses...)},
		"filesystem": {"denyRead": {}, "allowWrite": {}, "denyWrite": {}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return []string{testbed.Need(t, testbed.SRT), "--settings", a.WriteFile("srt.json", string(settings), 0o644), "--"}
}
