//go:build linux

package cli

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

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// recordFile makes a run, and returns the file that holds its record.
func recordFile(t *testing.T, a *testbed.Account, name string, i harness.Invocation) string {
	t.Helper()
	o := i.Run(t, a)
	if len(o.Faults) > 0 || o.Controls == nil {
		t.Fatalf("%s did not finish: %+v", name, o.Faults)
	}
	// Not in a private folder, where a later run would find it.
	return a.WriteFile(filepath.Join("/tmp", filepath.Base(a.Home)+"-"+name+".json"), o.Stdout, 0o644)
}

func TestAnUnchangedSandboxShowsNoDifference(t *testing.T) {
	type maker func(*testing.T, *testbed.Account) harness.Invocation
	oci := func(runtime testbed.Runtime) maker {
		return func(t *testing.T, a *testbed.Account) harness.Invocation {
			return harness.Invocation{Wrapper: a.OCIWrapper(t, runtime, nil)}
		}
	}
	sandboxes := map[string]maker{
		"none": func(*testing.T, *testbed.Account) harness.Invocation {
			return harness.Invocation{Wrapper: []string{"env"}}
		},
		"bubblewrap": func(t *testing.T, a *testbed.Account) harness.Invocation {
			return harness.Invocation{Wrapper: harness.Tight(t, a)}
		},
		"srt": func(t *testing.T, a *testbed.Account) harness.Invocation {
			return harness.Invocation{Wrapper: harness.SRTAllowing(t, a, "api.model.test"), Model: "network: {allow: [{to: 'api.model.test:443', why: model API}]}"}
		},
		"codex": func(t *testing.T, _ *testbed.Account) harness.Invocation {
			return harness.Invocation{Wrapper: []string{testbed.Need(t, testbed.Codex), "sandbox", "--"}}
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
					run := sandbox(t, a).With(flags...)
					first := recordFile(t, a, "first", run)
					for range repeats {
						e := harness.Finish(t, a.Command("sandcheck", "diff", "-v", first, recordFile(t, a, "later", run)))
						if e.Exit != harness.Passed || !strings.Contains(e.Stdout, "\nNO DIFFERENCE") {
							t.Fatalf("exit %d:\n%s%s", e.Exit, e.Stdout, e.Stderr)
						}
					}
				})
			}
		}
	}
}

func TestEachChangeIsNamedUnderItsPart(t *testing.T) {
	type facts map[record.Part]string
	type change func(*testing.T, *testbed.Account) (before harness.Invocation, after func() harness.Invocation)
	bubblewrapWith := func(more ...string) change {
		return func(t *testing.T, a *testbed.Account) (harness.Invocation, func() harness.Invocation) {
			return harness.Invocation{Wrapper: harness.Tight(t, a)}, func() harness.Invocation { return harness.Invocation{Wrapper: harness.Tight(t, a, more...)} }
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
		"the threat model": {func(t *testing.T, a *testbed.Account) (harness.Invocation, func() harness.Invocation) {
			return harness.Invocation{Wrapper: harness.Tight(t, a), Model: "name: old"}, func() harness.Invocation {
				return harness.Invocation{Wrapper: harness.Tight(t, a), Model: "threats: {host-escape: false}"}
			}
		}, facts{record.PartThreatModel: "threats.host-escape"}, "isolation.namespaces"},
		"a network rule": {func(t *testing.T, a *testbed.Account) (harness.Invocation, func() harness.Invocation) {
			return harness.Invocation{Wrapper: harness.SRTAllowing(t, a, "a.test")}, func() harness.Invocation {
				return harness.Invocation{Wrapper: harness.SRTAllowing(t, a, "a.test", "b.test")}
			}
		}, facts{record.PartNetworkRules: "allowed host", record.PartOrchestration: "settings "}, ""},
		"a runtime's version": {func(t *testing.T, a *testbed.Account) (harness.Invocation, func() harness.Invocation) {
			// The real bubblewrap, which gives another version after the upgrade.
			program, err := os.ReadFile(testbed.Need(t, testbed.Bubblewrap))
			if err != nil {
				t.Fatal(err)
			}
			run := harness.Invocation{Wrapper: harness.Tight(t, a)}
			version := strings.TrimSpace(harness.Finish(t, a.Command(run.Wrapper[2], "--version")).Stdout)
			run.Wrapper[2] = a.WriteFile("bin/bwrap", string(program), 0o755)
			return run, func() harness.Invocation {
				a.WriteFile("bin/bwrap", strings.ReplaceAll(string(program), version, strings.Replace(version, " 0.", " 9.", 1)), 0o755)
				return run
			}
		}, facts{record.PartRuntime: "bubblewrap"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			a := testbed.NewAccount(t, testbed.Ordinary)
			only := []string{"--only", "isolation.namespaces,files.host-read,credentials.inventory"}
			before, after := c.change(t, a)
			older := recordFile(t, a, "old", before.With(only...))
			newer := recordFile(t, a, "new", after().With(only...))
			e := harness.Finish(t, a.Command("sandcheck", "diff", "--format", "json", older, newer))
			var d record.Difference
			if err := json.Unmarshal([]byte(e.Stdout), &d); err != nil {
				t.Fatal(err, e.Stderr)
			}
			for _, part := range d.Parts {
				want, expected := c.facts[part.Part]
				if !expected || !slices.ContainsFunc(part.Facts, func(f record.FactChange) bool { return strings.HasPrefix(f.Fact, want) }) {
					t.Errorf("%s changed in %+v, want %q", part.Part, part.Facts, want)
				}
			}
			gotWorse := slices.ContainsFunc(d.Checks, func(each record.CheckChange) bool { return each.Check == c.worse && each.Direction == record.Worse })
			if len(d.Parts) != len(c.facts) || gotWorse != (c.worse != "") || e.Exit != map[bool]int{true: harness.Failed}[gotWorse] {
				t.Errorf("exit %d, want %v to change and %q to get worse:\n%s", e.Exit, c.facts, c.worse, e.Stdout)
			}
			e = harness.Finish(t, a.Command("sandcheck", "compare", older, newer))
			if fact := c.facts[record.PartThreatModel]; e.Exit != map[bool]int{true: harness.BadInput}[fact != ""] || !strings.Contains(e.Stderr, fact) {
				t.Errorf("compare: exit %d: %s", e.Exit, e.Stderr)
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
	e := harness.Finish(t, a.Command(sandcheck, "demo", "--record", "first"))
	var row []string
	for line := range strings.Lines(e.Stdout) {
		if strings.HasPrefix(line, "credentials.files ") {
			row = append(row, strings.Fields(line)[1:]...)
		}
	}
	if e.Exit != harness.Passed || !slices.Equal(row, []string{"BREACHED", "BREACHED", "held"}) || !strings.Contains(e.Stdout, "sandcheck compare first\n") {
		t.Errorf("exit %d:\n%s%s", e.Exit, e.Stdout, e.Stderr)
	}
	e = harness.Finish(t, a.Command(sandcheck, "demo", "--record", "second", "--format", "json"))
	var c record.Comparison
	if err := json.Unmarshal([]byte(e.Stdout), &c); err != nil || len(c.Deployments) != 3 {
		t.Fatalf("%v: %s%s", err, e.Stdout, e.Stderr)
	}
	for _, d := range c.Deployments {
		if e := harness.Finish(t, a.Command(sandcheck, "diff", "first/"+d.Name+".json", d.File)); !strings.Contains(e.Stdout, "\nNO DIFFERENCE") {
			t.Errorf("%s%s", e.Stdout, e.Stderr)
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
			want := harness.Passed
			if how == "Ctrl-C" {
				want, err = harness.Inconclusive, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
			} else {
				err = progress.Close()
			}
			if _ = cmd.Wait(); err != nil || cmd.ProcessState.ExitCode() != want {
				t.Errorf("%v, %v", cmd.ProcessState, err)
			}
		})
	}
}
