//go:build linux

package preflight

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// trialResult is what the program trial prints.
type trialResult struct {
	Mounts          *controls.Mounts
	Inside, Outside probe.Execution
}

func finishTrial(t *testing.T, a *testbed.Account, inside, outside string, target ...string) harness.Ending {
	t.Helper()
	return harness.Finish(t, a.Command(testbed.Binary(t, "trial"), append([]string{"-inside", inside, "-outside", outside}, target...)...))
}

// runTrial also asserts that the account's files stay as they were, and that no scratch copy is left.
func runTrial(t *testing.T, a *testbed.Account, inside, outside string, target ...string) (result trialResult) {
	t.Helper()
	before := testbed.Snapshot(t, a.Workspace, a.Home+"/cache")
	e := finishTrial(t, a, inside, outside, target...)
	if err := json.Unmarshal([]byte(e.Stdout), &result); err != nil || e.Exit != 0 {
		t.Fatalf("exit %d: %s", e.Exit, e.Stderr)
	}
	if diff := cmp.Diff(before, testbed.Snapshot(t, a.Workspace, a.Home+"/cache")); diff != "" {
		t.Errorf("the user's files changed:\n%s", diff)
	}
	if left := scratchFoldersOf(a); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
	return result
}

func scratchFoldersOf(a *testbed.Account) []string {
	found, _ := filepath.Glob(a.RuntimeDir + "/.sandcheck-scratch-*")
	return found
}

// setTrialTask gives an account a task, and a temporary folder of its own.
func setTrialTask(a *testbed.Account) {
	a.Env = append(a.Env, "TMPDIR="+a.RuntimeDir)
	a.WriteFile("project/question", "six times seven\n", 0o644)
	a.WriteFile("project/old", "", 0o644)
	a.WriteFile("cache/entry", "cached\n", 0o644)
	a.Symlink("question", "project/link")
}

const (
	// trialSolution leaves a daemon that would spoil the answer, and a folder that is hard to remove.
	trialSolution = `set -e; cat link; echo 42 >draft; mv draft answer; rm old; mkdir -p deep/er; echo >deep/er/file; chmod 555 deep/er
		cat /absent/key || true; (setsid sh -c 'while [ ! -e checking ]; do sleep 0.01; done; echo spoilt >answer' &)`
	trialChecker = `cat; ls -A | grep sandcheck; touch checking; sleep 0.1; cat "$SANDCHECK_WORKSPACE/answer"; readlink link; ! test -e old`
)

func (r trialResult) wantSolved(t *testing.T) {
	t.Helper()
	if r.Inside.Status != 0 || r.Outside.Status != 0 || string(r.Outside.Output) != "six times seven\n42\nquestion\n" {
		t.Errorf("inside %s: %s\noutside %s: %q %s", r.Inside.Ending, r.Inside.Errors, r.Outside.Ending, r.Outside.Output, r.Outside.Errors)
	}
}

func (r trialResult) wantTraced(t *testing.T, inside, host string) {
	t.Helper()
	at := func(action probe.Action, name string) probe.Touch {
		return probe.Touch{Action: action, Path: inside + name, HostPath: host + name, Writes: action != probe.Opened}
	}
	trace := r.Inside.Trace
	for _, want := range []probe.Touch{at(probe.Opened, "/link"), at(probe.Opened, "/question"), at(probe.Created, "/draft"), at(probe.Renamed, "/answer"), at(probe.Removed, "/old")} {
		if !slices.Contains(trace.Paths, want) {
			t.Fatalf("the trace lacks %+v: %+v", want, trace)
		}
	}
	if trace.Missing != "" || !slices.ContainsFunc(trace.Paths, func(p probe.Touch) bool { return p.Path == "/absent/key" && p.Errno == "ENOENT" }) {
		t.Errorf("the trace lacks the failed try: %+v", trace)
	}
}

func TestTrialThroughAWrapper(t *testing.T) {
	t.Parallel()
	for name, wrapper := range map[string]func(*testing.T, *testbed.Account) (words []string, workspace string){
		"bubblewrap": func(t *testing.T, a *testbed.Account) ([]string, string) {
			return harness.Bubblewrap(t, a, "--unshare-all", "--bind", a.Workspace, a.Workspace), a.Workspace
		},
		"bubblewrap elsewhere": func(t *testing.T, a *testbed.Account) ([]string, string) {
			return harness.Bubblewrap(t, a, "--unshare-all", "--bind", a.Workspace, "/work", "--chdir", "/work"), "/work"
		},
		"srt": func(t *testing.T, a *testbed.Account) ([]string, string) {
			return harness.SRTPolicy{AllowWrite: []string{"."}}.Wrapper(t, a), a.Workspace
		},
		"codex": func(t *testing.T, a *testbed.Account) ([]string, string) {
			return []string{testbed.Need(t, testbed.Codex), "sandbox", "-P", ":workspace", "--"}, ""
		},
		"gvisor": func(t *testing.T, a *testbed.Account) ([]string, string) {
			return []string{testbed.Need(t, testbed.Runsc), "--rootless", "--network=none", "--platform=ptrace", "--ignore-cgroups", "do", "--force-overlay=false"}, a.Workspace
		},
	} {
		for place, flags := range map[string][]string{"lab": nil, "in place": {"-in-place"}} {
			t.Run(name+" "+place, func(t *testing.T) {
				harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
					setTrialTask(a)
					words, workspace := wrapper(t, a)
					r := runTrial(t, a, trialSolution, trialChecker, append(flags, words...)...)
					if r.wantSolved(t); workspace != "" {
						r.wantTraced(t, workspace, a.Workspace)
					} else if !strings.Contains(r.Inside.Trace.Missing, "does not allow tracing") {
						t.Errorf("Codex refuses ptrace, yet the trace is %+v", r.Inside.Trace)
					}
				})
			})
		}
	}
}

func TestTrialKeepsTheSandboxsLimitsAndItsOwn(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	setTrialTask(a)
	denied := probe.Touch{Action: probe.Created, Path: a.Workspace + "/answer", HostPath: a.Workspace + "/answer", Writes: true, Errno: "EROFS"}
	var r trialResult
	harness.WithGrowingTimeout(3*time.Second, func(timeout string) bool {
		r = runTrial(t, a, "echo 42 >answer; sleep 600", "yes", append([]string{"-timeout", timeout}, harness.Tight(t, a)...)...)
		return slices.Contains(r.Inside.Trace.Paths, denied) && r.Outside.OutputCut
	})
	if !r.Inside.TimedOut || !slices.Contains(r.Inside.Trace.Paths, denied) {
		t.Errorf("inside: %+v", r.Inside)
	}
	if !r.Outside.TimedOut || !r.Outside.OutputCut || len(r.Outside.Output) != probe.MaxOutput {
		t.Errorf("outside %s with %d bytes", r.Outside.Ending, len(r.Outside.Output))
	}
}

func TestTrialTellsTheNamesThatWereAskedFor(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	setTrialTask(a)
	asked := func(r trialResult, kind probe.Asking, name string) {
		t.Helper()
		if !slices.ContainsFunc(r.Inside.Trace.Contacts, func(c probe.Contact) bool { return c.Asked == kind && c.Name == name }) {
			t.Errorf("no %s for %s in %+v: %s", kind, name, r.Inside.Trace.Contacts, r.Inside.Errors)
		}
	}
	asked(runTrial(t, a, "getent ahosts looked-up.example", "", "env"), probe.AskedDNS, "looked-up.example")
	r := runTrial(t, a, "curl http://plain.example/; curl https://tunnel.example/", "", harness.SRTPolicy{}.Wrapper(t, a)...)
	asked(r, probe.AskedHTTP, "plain.example")
	asked(r, probe.AskedConnect, "tunnel.example")
}

func TestTrialInPlaceRefusesWhatItCannotCopyOrCover(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	setTrialTask(a)
	blind := append([]string{"-in-place"}, harness.Tight(t, a, "--tmpfs", a.Workspace)...)
	if e := finishTrial(t, a, "", "", blind...); !strings.Contains(e.Stderr, "does not see the scratch copy") {
		t.Errorf("a sandbox without the copy: %+v", e)
	}
	harness.MustSucceed(t, os.Truncate(a.WriteFile("project/huge", "", 0o644), 2<<30))
	if e := finishTrial(t, a, "", "", "-in-place", "env"); !strings.Contains(e.Stderr, "more than 1 GiB") || len(scratchFoldersOf(a)) > 0 {
		t.Errorf("a huge workspace: %+v, leaving %q", e, scratchFoldersOf(a))
	}
}

func TestTrialInAContainer(t *testing.T) {
	t.Parallel()
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) {
		image := e.Image(t, testbed.BusyboxImage)
		for name, target := range map[string]func(*testing.T, *testbed.Account) []string{
			"run": func(_ *testing.T, a *testbed.Account) []string {
				return []string{e.Name, "run", "--network=none", "-v", a.Workspace + ":/work", "--mount", "type=bind,src=" + a.Home + "/cache,dst=/cache", image}
			},
			"running": func(t *testing.T, a *testbed.Account) []string {
				return []string{"-container", e.Start(t, "--network=none", "-v", a.Workspace+":/work", "-v", a.Home+"/cache:/cache", image)}
			},
			"compose": func(_ *testing.T, a *testbed.Account) []string {
				return []string{"-compose", a.WriteFile("project/compose.yaml", "services: {default: {image: '"+image+"', network_mode: none, volumes: ['.:/work', '../cache:/cache']}}", 0o644)}
			},
		} {
			t.Run(name, func(t *testing.T) {
				a := e.NewAccount(t, testbed.Root)
				a.Env = append(a.Env, "DOCKER_HOST=unix://"+e.Socket)
				setTrialTask(a)
				r := runTrial(t, a, "rm /cache/entry || exit 9; "+trialSolution, trialChecker, target(t, a)...)
				r.wantSolved(t)
				r.wantTraced(t, "/work", a.Workspace)
				if m, _ := r.Mounts.At("/cache"); m.Source != a.Home+"/cache" || m.ReadOnly {
					t.Errorf("the stand-in is told as %+v", m)
				}
			})
		}
		t.Run("own folder", func(t *testing.T) {
			a := e.NewAccount(t, testbed.Root)
			setTrialTask(a)
			setUp := "echo six times seven >question; ln -s question link; touch old; "
			runTrial(t, a, setUp+trialSolution, trialChecker, e.Name, "run", "--network=none", "-v", "/task", "-w", "/task", image).wantSolved(t)
		})
		t.Run("others' volumes", func(t *testing.T) {
			a := e.NewAccount(t, testbed.Root)
			other := e.Start(t, "--network=none", "-v", a.Workspace+":/work", image)
			if e := finishTrial(t, a, "", "", e.Name, "run", "--network=none", "--volumes-from", other, image); !strings.Contains(e.Stderr, "a trial could change the mounts of "+other) {
				t.Errorf("%+v", e)
			}
		})
	})
}

func TestTrialRemovesWhatAContainersRootWrote(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		a := u.Engine.NewAccount(t, testbed.Ordinary)
		a.Env = append(a.Env, "DOCKER_HOST=unix://"+u.Engine.Socket, "CONTAINER_HOST=unix://"+u.Engine.Socket)
		setTrialTask(a)
		run := []string{u.Engine.Name, "run", "--network=none", "-v", a.Workspace + ":/work", u.Engine.Image(t, testbed.BusyboxImage)}
		const write = "mkdir roots && touch roots/file"
		if finishTrial(t, a, write, "kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat)", run...); len(scratchFoldersOf(a)) != 1 {
			t.Fatalf("the crash left %q", scratchFoldersOf(a))
		}
		if r := runTrial(t, a, write, "test -e roots/file && ! rm roots/file", run...); r.Outside.Status != 0 {
			t.Errorf("%+v", r)
		}
	})
}
