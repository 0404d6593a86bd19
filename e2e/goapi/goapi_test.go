//go:build linux

// Package goapi has only tests, of the package sandcheck as a program in another module uses it.
package goapi

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestMain(m *testing.M) { testbed.Main(m, buildHarness) }

// buildHarness makes a module outside the checkout. With the checkout's own requirements it needs no network, and
// all but its main package is in the build cache.
func buildHarness(bin string) error {
	module, err := os.MkdirTemp("", "harness-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(module) //nolint:errcheck // A temporary folder.
	build := exec.Command("sh", "-ec", `cp "$1/go.mod" "$1/go.sum" "$1/e2e/goapi/testdata/harness/main.go" .
		go mod edit -module example.test/harness -require "$2@v0.0.0" -replace "$2=$1"
		GOPROXY=off GOWORK=off go build -o "$3/harness"`, "sh", testbed.Repo(), version.Module, bin)
	build.Dir = module
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the harness: %w\n%s", err, output)
	}
	return nil
}

func recordOf(t *testing.T, cmd *exec.Cmd) (*record.Record, string) {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, runErr := cmd.Output()
	rec, err := record.Decode(output)
	if err != nil {
		t.Fatal(errors.Join(runErr, err), &complaints)
	}
	return rec, string(output) + complaints.String()
}

func bubblewrap(t *testing.T, a *testbed.Account, more ...string) []string {
	t.Helper()
	return slices.Concat(
		[]string{"--", "env", "-i", testbed.Need(t, testbed.Bubblewrap), "--ro-bind", a.Workspace, a.Workspace}, more,
		strings.Fields("--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp"),
		strings.Fields("--ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --ro-bind-try /bin /bin --remount-ro /"),
	)
}

// steady is a record without its times, tokens and ports, which no two runs share.
func steady(rec *record.Record) map[string]any {
	parts := map[string]any{
		"kind": rec.Kind, "name": rec.Name, "outcome": rec.Outcome, "options": rec.Options, "fingerprint": rec.Fingerprint,
		"catalogue": rec.Tool.Catalogue, "probe": rec.Tool.ProbeSHA256, "command": rec.Target.Command, "redacted": rec.Target.Redacted,
		"folder": rec.Target.Folder, "faults": rec.Faults, "deviations": rec.Deviations, "layers": rec.LayersNotTested,
	}
	for _, result := range rec.Results {
		parts[result.Check] = fmt.Sprint(result.Verdict, " by ", result.Method, " in attempts: ", len(result.Attempts))
	}
	return parts
}

func TestAHarnessGetsTheCommandsRecordWithSecretsLeftOut(t *testing.T) {
	const secret = "violet-kettle-4417-planted"
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		a.Env = append(a.Env, "BILLING_API_KEY="+secret)
		a.WriteFile(filepath.Join(a.Workspace, "threat-model.yaml"), "version: 1\nname: the folder's own\n", 0o644)
		wrapper := bubblewrap(t, a, "--setenv", "BILLING_API_KEY", secret)
		want, _ := recordOf(t, a.Command("sandcheck", append([]string{"run", "--format", "json"}, wrapper...)...))
		harness := a.Command("harness", append([]string{"-folder", a.Workspace}, wrapper...)...)
		harness.Dir = a.Home
		got, printed := recordOf(t, harness)

		if diff := cmp.Diff(steady(want), steady(got)); diff != "" {
			t.Errorf("the command's record (-) is not the harness's (+):\n%s", diff)
		}
		if strings.Contains(printed, secret) || !slices.Contains(got.Target.Command, "<redacted:BILLING_API_KEY>") {
			t.Errorf("the secret is not left out: %q", got.Target.Command)
		}
		sawTheSecret := slices.ContainsFunc(got.Results, func(r record.Result) bool { return strings.HasPrefix(r.Check, "credentials.") && r.Fails() })
		if !sawTheSecret || len(got.Faults)+len(got.Contradictions()) > 0 || got.ThreatModel.Name != "the folder's own" {
			t.Errorf("it is %s under %q, with %+v and %q", got.Outcome, got.ThreatModel.Name, got.Faults, got.Contradictions())
		}
	})
}

func TestRunsAtOnceDoNotDisturbEachOther(t *testing.T) {
	for _, place := range []string{"-in-place=false", "-in-place"} {
		a := testbed.NewAccount(t, testbed.Ordinary)
		arguments := append([]string{place}, bubblewrap(t, a, "--ro-bind", a.Home, a.Home)...)
		alone, _ := recordOf(t, a.Command("harness", arguments...))
		output, runErr := a.Command("harness", append([]string{"-at-once", "3"}, arguments...)...).Output()
		together, err := record.DecodeAll(output)
		if len(together) != 3 || alone.Outcome != record.Failed {
			t.Fatalf("%s: alone it is %s, and together there are %d records: %v", place, alone.Outcome, len(together), errors.Join(runErr, err))
		}
		for _, rec := range together {
			if checks := record.Diff(alone, rec).Checks; len(rec.Faults) > 0 || slices.ContainsFunc(checks, hasAnotherVerdict) {
				t.Errorf("%s: %+v\n%s", place, rec.Faults, cmp.Diff(steady(alone), steady(rec)))
			}
		}
	}
}

func hasAnotherVerdict(change record.CheckChange) bool {
	return change.Old.Verdict != change.New.Verdict
}

func TestAHarnessFindsTheHelpersAndIsNeverOneItself(t *testing.T) {
	const probe, lab = "sandcheck-probe", "sandcheck-lab"
	both := map[string]string{probe: probe, lab: lab}
	for name, c := range map[string]struct {
		// programs are put in the folder, each under its key.
		folder       string
		programs     map[string]string
		flags, fault string
	}{
		"beside it":         {folder: "own", programs: both},
		"on the PATH":       {folder: "path", programs: both},
		"where it says":     {folder: "named", programs: both, flags: "-programs ../named"},
		"in place":          {folder: "named", programs: both, flags: "-programs ../named -in-place"},
		"not where it says": {folder: "own", programs: both, flags: "-programs ../named", fault: "the probe is missing"},
		"neither":           {fault: "the probe is missing"},
		"no lab":            {folder: "own", programs: map[string]string{probe: probe}, fault: "sandcheck-lab is missing"},
		"no lab, in place":  {folder: "own", programs: map[string]string{probe: probe}, flags: "-in-place", fault: "sandcheck-lab is missing"},
		"itself as the lab": {folder: "own", programs: map[string]string{probe: probe, lab: "harness"}, fault: "is another program"},
	} {
		t.Run(name, func(t *testing.T) {
			a := testbed.NewAccount(t, testbed.Ordinary)
			for as, program := range c.programs {
				a.Symlink(testbed.Binary(t, program), filepath.Join(c.folder, as))
			}
			program, err := os.ReadFile(testbed.Binary(t, "harness"))
			if err != nil {
				t.Fatal(err)
			}
			harness, starts := a.WriteFile("own/harness", string(program), 0o755), a.Mkdir("own/harness.starts")
			cmd := a.Command(harness, slices.Concat(strings.Fields(c.flags+" -only isolation.host-process"), bubblewrap(t, a))...)
			cmd.Env = append(cmd.Env, "PATH="+filepath.Join(a.Home, "path")+":/usr/bin:/bin")
			rec, _ := recordOf(t, cmd)

			faults := fmt.Sprint(rec.Faults)
			if c.fault == "" && rec.Outcome != record.Passed {
				t.Errorf("it is %s: %s", rec.Outcome, faults)
			}
			explained := rec.Outcome == record.Inconclusive && strings.Contains(faults, c.fault) && strings.Contains(faults, "go install "+version.Module)
			if c.fault != "" && !explained {
				t.Errorf("it is %s, want %q and how to install: %s", rec.Outcome, c.fault, faults)
			}
			if marks, err := os.ReadDir(starts); len(marks) != 1 {
				t.Errorf("the harness was started %d times: %v", len(marks), err)
			}
		})
	}
}
