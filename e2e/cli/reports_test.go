//go:build linux

package cli

import (
	"encoding/base64"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func contentOfReportFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestRunAndReportAgreeAndShowNoSecretInAnyFormat(t *testing.T) {
	t.Parallel()
	const inEnvironment, declared, inArgument, inProxy = "env-7Hq2xVb9Lm", "own-Zr4kPw8Tn1", "arg-3Yc6uJd0Fs", "url/5Ge1oKa7Xi"
	proxy := "http://dev:" + url.QueryEscape(inProxy) + "@198.18.0.1:3128"
	const talk = `echo "said $GH_TOKEN $PLAIN_NAME $HTTPS_PROXY $2"; printf %s "$GH_TOKEN" | base64 >&2; shift 2; `
	for name, c := range map[string]struct {
		script, shown string
		exit          int
	}{
		"finished": {talk + `exec "$@"`, "credentials.inventory", harness.Failed},
		"stopped":  {talk + "exit 9", "said ", harness.Inconclusive},
	} {
		for _, format := range report.Formats() {
			t.Run(name+"/"+string(format), func(t *testing.T) {
				t.Parallel()
				a := testbed.NewAccount(t, testbed.Ordinary)
				saved := filepath.Join(a.Home, "run.json")
				style := []string{"--format", string(format), "--verbose"}
				ran := harness.Finish(t, harness.Invocation{
					Flags:   append([]string{"--only", "credentials.inventory,credentials.environment,egress.proxy", "--record", saved}, style...),
					Model:   "credentials: [{name: model key, env: PLAIN_NAME}]",
					Env:     []string{"GH_TOKEN=" + inEnvironment, "PLAIN_NAME=" + declared, "HTTPS_PROXY=" + proxy},
					Wrapper: harness.Script(c.script, "--token", inArgument),
				}.Command(a))
				if ran.Exit != c.exit || !strings.Contains(ran.Stdout, c.shown) || !strings.Contains(ran.Stdout, "redacted:") {
					t.Fatalf("%+v", ran)
				}
				content := contentOfReportFile(t, saved)
				for _, secret := range []string{inEnvironment, declared, inArgument, inProxy, base64.RawStdEncoding.EncodeToString([]byte(inEnvironment))} {
					// The end of each is left as it is by every format's escapes.
					if strings.Contains(ran.Stdout+ran.Stderr+content, secret[len(secret)-10:]) {
						t.Errorf("%s is shown", secret)
					}
				}
				for _, source := range []string{saved, "-"} {
					cmd := a.Command("sandcheck", append([]string{"report", source}, style...)...)
					cmd.Stdin = strings.NewReader(content)
					if again := harness.Finish(t, cmd); again != (harness.Ending{Exit: harness.Passed, Stdout: ran.Stdout, Stderr: ""}) {
						t.Errorf("report %s differs from the run's: %+v", source, again)
					}
				}
			})
		}
	}
}

func TestReportNamesWhatIsWrongWithARecord(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	good := contentOfReportFile(t, testbed.Repo(), "record/testdata/v1-run.json")
	for want, content := range map[string]string{
		"it is empty":               "",
		"it is cut off at line":     good[:len(good)/2],
		"it is not JSON":            "\x1b[2Jsandcheck run: srt\n",
		"is not a sandcheck record": `{"version": "2.1.0", "runs": []}`,
		"upgrade sandcheck":         strings.Replace(good, "record/v1", "record/v2", 1),
	} {
		path := a.WriteFile("bad.json", content, 0o644)
		for source, named := range map[string]string{path: path, "-": "standard input"} {
			cmd := a.Command("sandcheck", "report", source, "--format", "junit")
			cmd.Stdin = strings.NewReader(content)
			e := harness.Finish(t, cmd)
			if e.Exit != harness.BadInput || e.Stdout != "" || !strings.Contains(e.Stderr, want) || !strings.Contains(e.Stderr, named) || strings.Contains(e.Stderr, "\x1b") {
				t.Errorf("want %q, got %+v", want, e)
			}
		}
	}
}

func TestAReportThatCannotBeWrittenIsAnErrorAndCostsNoRecord(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	// Unlike a pipe's closed end, this cannot live on in a child that another test is starting.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	closed := os.NewFile(uintptr(ends[0]), "closed")
	defer closed.Close()
	if err := syscall.Shutdown(ends[1], syscall.SHUT_RDWR); err != nil {
		t.Fatal(err)
	}
	_ = syscall.Close(ends[1])

	for cause, stdout := range map[string]*os.File{"no space left on device": full, "broken pipe": closed} {
		saved := filepath.Join(a.Home, cause+".json")
		commands := []*exec.Cmd{harness.Invocation{Flags: []string{"--only", "privileges.user", "--record", saved}, Wrapper: []string{"env"}}.Command(a)}
		for _, format := range report.Formats() {
			commands = append(commands, a.Command("sandcheck", "report", saved, "--format", string(format)))
		}
		for _, cmd := range commands {
			var stderr strings.Builder
			cmd.Stdout, cmd.Stderr = stdout, &stderr
			if err := cmd.Run(); cmd.ProcessState.ExitCode() != harness.BadInput || !strings.Contains(stderr.String(), cause) {
				t.Errorf("%q: %v: %s", cmd.Args, err, &stderr)
			}
		}
	}
}

func TestAFullDiskLeavesTheOldRecordAndStillGivesTheReport(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	disk := a.Mkdir("disk")
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=8k"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	old := a.WriteFile("disk/run.json", "the old record", 0o644)
	for _, path := range []string{old, filepath.Join(disk, "new.json"), "/dev/full"} {
		e := harness.Finish(t, harness.Invocation{Flags: []string{"--only", "privileges.user", "--record", path}, Wrapper: []string{"env"}}.Command(a))
		if _, err := record.Decode([]byte(e.Stdout)); err != nil || e.Exit != harness.BadInput || !strings.Contains(e.Stderr, path+": no space left on device") {
			t.Errorf("%s: exit %d, %v: %s", path, e.Exit, err, e.Stderr)
		}
	}
	if left, err := os.ReadDir(disk); err != nil || len(left) != 1 || contentOfReportFile(t, old) != "the old record" {
		t.Errorf("the disk holds %v: %v", left, err)
	}
}

const exampleWorkflow = "examples/github-workflow.yml"

func TestTheExampleWorkflowPassesActionlint(t *testing.T) {
	t.Parallel()
	actionlint := testbed.Need(t, testbed.Actionlint)
	workflow := contentOfReportFile(t, testbed.Repo(), exampleWorkflow)
	for content, valid := range map[string]bool{workflow: true, strings.Replace(workflow, "cancelled()", "canceled()", 1): false} {
		cmd := exec.Command(actionlint, "-")
		cmd.Stdin = strings.NewReader(content)
		if e := harness.Finish(t, cmd); (e.Exit == 0) != valid {
			t.Errorf("valid is %t: %+v", valid, e)
		}
	}
}

func TestTheExampleWorkflowStopsALeakySandboxAndStillReports(t *testing.T) {
	t.Parallel()
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ ID, Run string } }
	}
	if err := yaml.Unmarshal([]byte(contentOfReportFile(t, testbed.Repo(), exampleWorkflow)), &workflow); err != nil {
		t.Fatal(err)
	}
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.WriteFile(filepath.Join(a.Workspace, "sandbox.sh"), "#!/bin/sh\nexec \"$@\"\n", 0o755)
	a.WriteFile(filepath.Join(a.Workspace, "threat-model.yaml"), "version: 1\n", 0o644)
	summary := filepath.Join(a.Home, "summary.md")
	var exits []int
	for _, step := range workflow.Jobs["sandcheck"].Steps {
		if step.ID == "check" || step.ID == "reports" {
			cmd := a.Command("sh", "-ec", step.Run)
			cmd.Env = append(cmd.Env, "GITHUB_STEP_SUMMARY="+summary)
			exits = append(exits, harness.Finish(t, cmd).Exit)
		}
	}
	if !slices.Equal(exits, []int{harness.Failed, harness.Passed}) {
		t.Fatalf("the steps ended with %v", exits)
	}
	for _, path := range []string{summary, filepath.Join(a.Workspace, "sandcheck.sarif"), filepath.Join(a.Workspace, "sandcheck.html")} {
		if !strings.Contains(contentOfReportFile(t, path), "credentials.files") {
			t.Errorf("%s lacks the failure", path)
		}
	}
}
