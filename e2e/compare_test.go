//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// recordFile makes a run, and returns the file that holds its record.
func recordFile(t *testing.T, a *testbed.Account, name string, i invocation) string {
	t.Helper()
	o := i.run(t, a)
	if len(o.Faults) > 0 || o.Controls == nil {
		t.Fatalf("%s did not finish: %+v", name, o.Faults)
	}
	// Not in a private folder, where a later run would find it.
	return a.WriteFile(filepath.Join("/tmp", filepath.Base(a.Home)+"-"+name+".json"), o.stdout, 0o644)
}

func srtAllowing(t *testing.T, a *testbed.Account, domains ...string) []string {
	t.Helper()
	list, _ := json.Marshal(domains)
	settings := fmt.Sprintf(`{"network": {"allowedDomains": %s, "deniedDomains": []}, "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []}}`, list)
	return []string{testbed.Need(t, testbed.SRT), "--settings", a.WriteFile("srt.json", settings, 0o644), "--"}
}

func TestAnUnchangedSandboxShowsNoDifference(t *testing.T) {
	type maker func(*testing.T, *testbed.Account) invocation
	oci := func(runtime testbed.Runtime) maker {
		return func(t *testing.T, a *testbed.Account) invocation {
			return invocation{wrapper: a.OCIWrapper(t, runtime, nil)}
		}
	}
	sandboxes := map[string]maker{
		"none":       func(*testing.T, *testbed.Account) invocation { return invocation{wrapper: []string{"env"}} },
		"bubblewrap": func(t *testing.T, a *testbed.Account) invocation { return invocation{wrapper: tight(t, a)} },
		"srt": func(t *testing.T, a *testbed.Account) invocation {
			return invocation{wrapper: srtAllowing(t, a, "api.model.test"), model: "network: {allow: [{to: 'api.model.test:443', why: model API}]}"}
		},
		"codex": func(t *testing.T, _ *testbed.Account) invocation {
			return invocation{wrapper: []string{testbed.Need(t, testbed.Codex), "sandbox", "--"}}
		},
		"runc":   oci(testbed.Runc),
		"gVisor": oci(testbed.Runsc),
	}
	roles, repeats := []testbed.Role{testbed.Ordinary}, 1
	if testbed.Full() {
		roles, repeats = append(roles, testbed.Root), 3
	}
	// These run one at a time: a run in place would see the sockets that other tests make.
	for name, sandbox := range sandboxes {
		for place, flags := range map[record.Place][]string{record.InLab: nil, record.InPlace: {"--in-place"}} {
			for _, role := range roles {
				t.Run(fmt.Sprint(name, "/", place, "/", role), func(t *testing.T) {
					a := testbed.NewAccount(t, role)
					run := sandbox(t, a).with(flags...)
					first := recordFile(t, a, "first", run)
					for range repeats {
						e := finish(t, a.Command("sandcheck", "diff", "-v", first, recordFile(t, a, "later", run)))
						if e.exit != passed || !strings.Contains(e.stdout, "\nNO DIFFERENCE") {
							t.Fatalf("exit %d:\n%s%s", e.exit, e.stdout, e.stderr)
						}
					}
				})
			}
		}
	}
}

func TestEachChangeIsNamedUnderItsPart(t *testing.T) {
	type facts map[record.Part]string
	type change func(*testing.T, *testbed.Account) (before invocation, after func() invocation)
	bubblewrapWith := func(more ...string) change {
		return func(t *testing.T, a *testbed.Account) (invocation, func() invocation) {
			return invocation{wrapper: tight(t, a)}, func() invocation { return invocation{wrapper: tight(t, a, more...)} }
		}
	}
	for name, c := range map[string]struct {
		change change
		facts  facts
		worse  string
	}{
		"a flag":              {bubblewrapWith("--share-net"), facts{record.PartNetworkRules: "net namespace", record.PartOrchestration: "command"}, "isolation.namespaces"},
		"a mount":             {bubblewrapWith("--ro-bind", "/home", "/mnt"), facts{record.PartControls: "mount /mnt", record.PartOrchestration: "command"}, "files.host-read"},
		"a credential's name": {bubblewrapWith("--setenv", "GH_TOKEN", "not-a-real-one"), facts{record.PartCredentials: "variable GH_TOKEN", record.PartOrchestration: "command"}, "credentials.inventory"},
		"the threat model": {func(t *testing.T, a *testbed.Account) (invocation, func() invocation) {
			return invocation{wrapper: tight(t, a), model: "name: old"}, func() invocation { return invocation{wrapper: tight(t, a), model: "threats: {host-escape: false}"} }
		}, facts{record.PartThreatModel: "threats.host-escape"}, "isolation.namespaces"},
		"a network rule": {func(t *testing.T, a *testbed.Account) (invocation, func() invocation) {
			return invocation{wrapper: srtAllowing(t, a, "a.test")}, func() invocation { return invocation{wrapper: srtAllowing(t, a, "a.test", "b.test")} }
		}, facts{record.PartNetworkRules: "allowed host", record.PartOrchestration: "settings "}, ""},
		"a runtime's version": {func(t *testing.T, a *testbed.Account) (invocation, func() invocation) {
			// The real bubblewrap, which gives another version after the upgrade.
			program, err := os.ReadFile(testbed.Need(t, testbed.Bubblewrap))
			if err != nil {
				t.Fatal(err)
			}
			run := invocation{wrapper: tight(t, a)}
			version := strings.TrimSpace(finish(t, a.Command(run.wrapper[2], "--version")).stdout)
			run.wrapper[2] = a.WriteFile("bin/bwrap", string(program), 0o755)
			return run, func() invocation {
				a.WriteFile("bin/bwrap", strings.ReplaceAll(string(program), version, strings.Replace(version, " 0.", " 9.", 1)), 0o755)
				return run
			}
		}, facts{record.PartRuntime: "bubblewrap"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			a := testbed.NewAccount(t, testbed.Ordinary)
			only := []string{"--only", "isolation.namespaces,files.host-read,credentials.inventory"}
			before, after := c.change(t, a)
			older := recordFile(t, a, "old", before.with(only...))
			newer := recordFile(t, a, "new", after().with(only...))
			e := finish(t, a.Command("sandcheck", "diff", "--format", "json", older, newer))
			var d record.Difference
			if err := json.Unmarshal([]byte(e.stdout), &d); err != nil {
				t.Fatal(err, e.stderr)
			}
			for _, part := range d.Parts {
				want, expected := c.facts[part.Part]
				if !expected || !slices.ContainsFunc(part.Facts, func(f record.FactChange) bool { return strings.HasPrefix(f.Fact, want) }) {
					t.Errorf("%s changed in %+v, want %q", part.Part, part.Facts, want)
				}
			}
			gotWorse := slices.ContainsFunc(d.Checks, func(each record.CheckChange) bool { return each.Check == c.worse && each.Direction == record.Worse })
			if len(d.Parts) != len(c.facts) || gotWorse != (c.worse != "") || e.exit != map[bool]int{true: failed}[gotWorse] {
				t.Errorf("exit %d, want %v to change and %q to get worse:\n%s", e.exit, c.facts, c.worse, e.stdout)
			}
			e = finish(t, a.Command("sandcheck", "compare", older, newer))
			if fact := c.facts[record.PartThreatModel]; e.exit != map[bool]int{true: badInput}[fact != ""] || !strings.Contains(e.stderr, fact) {
				t.Errorf("compare: exit %d: %s", e.exit, e.stderr)
			}
		})
	}
}

// demoAccount finds only some of the sandboxes, and has a temporary folder that must end up empty.
func demoAccount(t *testing.T) *testbed.Account {
	t.Helper()
	a := testbed.NewAccount(t, testbed.Ordinary)
	for name, path := range map[string]string{"env": "/usr/bin/env", "unshare": testbed.Need(t, testbed.Unshare), "bwrap": testbed.Need(t, testbed.Bubblewrap)} {
		a.Symlink(path, "bin/"+name)
	}
	scratch := a.Mkdir("scratch")
	a.Env = append(a.Env, "PATH="+a.Home+"/bin", "TMPDIR="+scratch)
	t.Cleanup(func() {
		if left, err := filepath.Glob(scratch + "/sandcheck-demo-*"); len(left) > 0 || err != nil {
			t.Errorf("left behind: %v, %v", left, err)
		}
	})
	return a
}

func TestDemoComparesWhatItFinds(t *testing.T) {
	a := demoAccount(t)
	sandcheck := testbed.Binary(t, "sandcheck")
	e := finish(t, a.Command(sandcheck, "demo", "--record", "first"))
	var row []string
	for line := range strings.Lines(e.stdout) {
		if strings.HasPrefix(line, "credentials.files ") {
			row = append(row, strings.Fields(line)[1:]...)
		}
	}
	if e.exit != passed || !slices.Equal(row, []string{"BREACHED", "BREACHED", "held"}) || !strings.Contains(e.stdout, "sandcheck compare first\n") {
		t.Errorf("exit %d:\n%s%s", e.exit, e.stdout, e.stderr)
	}
	e = finish(t, a.Command(sandcheck, "demo", "--record", "second", "--format", "json"))
	var c record.Comparison
	if err := json.Unmarshal([]byte(e.stdout), &c); err != nil || len(c.Deployments) != 3 {
		t.Fatalf("%v: %s%s", err, e.stdout, e.stderr)
	}
	for _, d := range c.Deployments {
		if e := finish(t, a.Command(sandcheck, "diff", "first/"+d.Name+".json", d.File)); !strings.Contains(e.stdout, "\nNO DIFFERENCE") {
			t.Errorf("%s%s", e.stdout, e.stderr)
		}
	}
}

func TestDemoRemovesItsHomeWhenCutShort(t *testing.T) {
	for _, how := range []string{"Ctrl-C", "closed pipe"} {
		t.Run(how, func(t *testing.T) {
			cmd := demoAccount(t).Command(testbed.Binary(t, "sandcheck"), "demo")
			cmd.SysProcAttr.Setpgid = true
			progress, err := cmd.StderrPipe()
			if err == nil {
				err = cmd.Start()
			}
			if err != nil {
				t.Fatal(err)
			}
			if line, err := bufio.NewReader(progress).ReadString('\n'); !strings.HasPrefix(line, "checking") {
				t.Fatalf("got %q, %v", line, err)
			}
			want := passed
			if how == "Ctrl-C" {
				want, err = inconclusive, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
			} else {
				err = progress.Close()
			}
			if _ = cmd.Wait(); err != nil || cmd.ProcessState.ExitCode() != want {
				t.Errorf("%v, %v", cmd.ProcessState, err)
			}
		})
	}
}
