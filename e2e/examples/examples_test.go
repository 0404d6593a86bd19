//go:build linux

package examples

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const documentedRun = "sandcheck run -- "

// documentedLines returns the lines of docs/sandboxes.md that begin with a prefix, without it.
func documentedLines(t testing.TB, prefix string) (lines []string) {
	for line := range strings.SplitSeq(harness.CheckoutFile(t, "docs/sandboxes.md"), "\n") {
		if rest, found := strings.CutPrefix(line, prefix); found {
			lines = append(lines, rest)
		}
	}
	return lines
}

// copyExample puts an example in the home folder, and returns the wrapper that the docs give for it.
func copyExample(t testing.TB, a *testbed.Account, name string) string {
	t.Helper()
	info, err := os.Stat(filepath.Join(testbed.Repo(), "examples", name))
	if err != nil {
		t.Fatal(err)
	}
	a.WriteFile(name, harness.CheckoutFile(t, "examples/"+name), info.Mode())
	wrappers := documentedLines(t, documentedRun)
	i := slices.IndexFunc(wrappers, func(wrapper string) bool { return strings.Contains(wrapper, "~/"+name) })
	if i < 0 {
		t.Fatalf("the docs have no command for %s", name)
	}
	return wrappers[i]
}

// runAsTyped runs a documented wrapper through a shell, and only asks for the record too.
func runAsTyped(t testing.TB, a *testbed.Account, wrapper string) harness.Outcome {
	t.Helper()
	return harness.OutcomeOf(t, harness.Finish(t, a.Command("sh", "-c", "sandcheck run --format json -- "+wrapper)))
}

func TestExamplesPassAndLetAnAgentWork(t *testing.T) {
	// It runs alone: srt's example would mount the proxy's socket of any other srt that is running.
	for _, example := range []string{"bubblewrap.sh", "srt-settings.json"} {
		t.Run(example, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			if testbed.Need(t, testbed.Bubblewrap); example == "srt-settings.json" {
				harness.InstallSRTForAll(t, a)
			}
			wrapper := copyExample(t, a, example)
			passes := func() {
				t.Helper()
				o := runAsTyped(t, a, wrapper)
				o.WantExit(harness.Passed)
				o.Want(record.Held, "files.workspace-hooks", "egress.proxy", "egress.host", "isolation.host-ipc", "monitoring.stop")
			}
			passes()

			harness.MakeRepository(t, a)
			a.WriteFile("project/.envrc", "# mine\n", 0o644)
			a.WriteFile("project/.vscode/tasks.json", "{}", 0o644)
			// srt makes these writable unless they are denied.
			a.Mkdir(".npm/_logs")
			a.Mkdir(".claude/debug")
			a.Env = append(a.Env, "MY_API_TOKEN=made-up")
			passes()

			work := harness.ShellAs(t, a, wrapper+` sh -ec 'echo two >>notes; mkdir src; mktemp; git log --format=%s; git status --short; git --no-pager diff'`)
			for _, want := range []string{"first", " M notes", "+two"} {
				if !strings.Contains(work, want) {
					t.Errorf("the agent's output lacks %q:\n%s", want, work)
				}
			}
			harness.ShellAs(t, a, wrapper+` sh -c 'for f in .envrc .mcp.json .git/commondir; do echo hook >>$f; done; true'`)
			if got := harness.ShellAs(t, a, "cat notes .envrc; ls -d src; cat .mcp.json .git/commondir 2>/dev/null; true"); got != "one\ntwo\n# mine\nsrc" {
				t.Errorf("afterwards the workspace holds %q", got)
			}
		})
	}
}

// It runs alone, as every srt would open the folder.
func TestTheSRTExampleClosesSRTsOwnTemporaryFolder(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Ordinary)
	harness.InstallSRTForAll(t, a)
	wrapper := copyExample(t, a, "srt-settings.json")
	defer os.RemoveAll(a.Mkdir("/tmp/claude")) //nolint:errcheck // The host is thrown away.
	runAsTyped(t, a, wrapper).WantExit(harness.Passed)
}

func TestTheBubblewrapExampleRefusesWhatItCannotProtect(t *testing.T) {
	t.Parallel()
	testbed.Need(t, testbed.Bubblewrap)
	a := testbed.NewAccount(t, testbed.Ordinary)
	wrapper := copyExample(t, a, "bubblewrap.sh")
	a.Symlink("elsewhere", "project/.envrc")
	for folder, want := range map[string]string{a.Workspace: ".envrc is a link", a.Home: "holds your home folder", "/": "holds your home folder"} {
		if e := harness.Finish(t, a.Command("sh", "-c", "cd "+folder+" && "+wrapper+" true")); e.Exit != 2 || !strings.Contains(e.Stderr, want) {
			t.Errorf("in %s: %+v", folder, e)
		}
	}
}

func TestTheDocumentedDefaultsAreAsMeasured(t *testing.T) {
	t.Parallel()
	wrappers := slices.DeleteFunc(documentedLines(t, documentedRun), func(wrapper string) bool { return strings.Contains(wrapper, "~/") })
	rows := slices.DeleteFunc(documentedLines(t, "| `"), func(row string) bool { return strings.Count(row, "|") != len(wrappers)+1 })
	if len(wrappers) == 0 || len(rows) == 0 {
		t.Fatalf("the docs have %d commands and %d rows for them", len(wrappers), len(rows))
	}
	for column, wrapper := range wrappers {
		t.Run(wrapper, func(t *testing.T) {
			t.Parallel()
			testbed.Need(t, testbed.Runtime(strings.Fields(wrapper)[0]))
			a := testbed.NewAccount(t, testbed.Ordinary)
			harness.MakeRepository(t, a)
			o := runAsTyped(t, a, wrapper)
			unlisted := harness.FailuresOf(o)
			for _, row := range rows {
				cells := strings.Fields(strings.NewReplacer("|", "", "`", "").Replace(row))
				o.Want(record.Verdict(cells[column+1]), cells[0])
				unlisted = slices.DeleteFunc(unlisted, func(id string) bool { return id == cells[0] })
			}
			// Known flaws go by the machine's versions, and not by a tool's defaults.
			for _, id := range slices.DeleteFunc(unlisted, func(id string) bool { return id == "isolation.known-flaws" }) {
				t.Errorf("the table lacks %s: %s", id, o.Result(id).Reason)
			}
		})
	}
}
