package run

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestRecordedModelComesBackUnchanged(t *testing.T) {
	full, err := threatmodel.Load("../../threatmodel/testdata/full.yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	odd, _ := threatmodel.Builtin(threatmodel.Evaluation)
	odd.Name, odd.Harness, odd.Model = "null", "a b\nc: \u00a0# <&> \"d\" \\ \u2028\ufffd\U0001f9ea é", "1.50"
	odd.Credentials = []threatmodel.Credential{{Name: "key", Revoke: []string{"rotate", "", " <redacted:TOKEN> "}}}
	for _, want := range []*threatmodel.Model{full, odd} {
		got, err := recordedModel(*want)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmp.Comparer(func(a, b threatmodel.Destination) bool { return a == b })); diff != "" {
			t.Error(diff)
		}
	}
}

// foreignRecord is of a run on a machine whose folders this one lacks.
func foreignRecord() *record.Record {
	model, _ := threatmodel.Builtin(threatmodel.CodingAgent)
	return &record.Record{
		Format: record.Format, Kind: record.KindRun, Name: "nightly", Outcome: record.Inconclusive, ThreatModel: *model,
		Target: record.Target{
			Kind: record.WrapperCommand, Place: record.InLab, Command: []string{"wrap"}, Folder: "/absent/home/repo/sub", Home: "/absent/home",
		},
	}
}

func requestFrom(rec *record.Record, folder string, given ...string) (Request, error) {
	asked := Request{Options: Options{Folder: folder, Timeout: DefaultTimeout, Environment: []string{"HOME=/mine", "PWD=/elsewhere"}}}
	err := asked.fromRecord(rec, func(flag string) bool { return slices.Contains(given, flag) })
	return asked, err
}

func TestRepeatTakesTheOptionsUnlessGiven(t *testing.T) {
	rec := foreignRecord()
	rec.Target.Folder, rec.Target.Place, rec.Target.ProbePath = t.TempDir(), record.InPlace, "/opt/probe"
	rec.Options = record.Options{Only: []string{"egress"}, Strict: true, TimeoutMS: 1500, Advisories: []string{"osv.json"}, ModelFile: "/etc/models/a.yaml"}
	asked, err := requestFrom(rec, "/current")
	if err != nil {
		t.Fatal(err)
	}
	want := Options{
		Folder: rec.Target.Folder, Environment: []string{"HOME=/mine", "PWD=" + rec.Target.Folder}, InPlace: true, ProbePath: "/opt/probe", Timeout: 1500 * time.Millisecond,
		Name: "nightly", Only: []string{"egress"}, Strict: true, Advisories: []string{filepath.Join(rec.Target.Folder, "osv.json")},
	}
	if diff := cmp.Diff(want, asked.Options); diff != "" || asked.Model.Base != "/etc/models" {
		t.Errorf("name %q, base %q: %s", asked.Name, asked.Model.Base, diff)
	}

	asked, err = requestFrom(rec, "/current", "only", "strict", "timeout", "in-place", "probe-path", "advisories")
	want = Options{Name: want.Name, Folder: want.Folder, Environment: want.Environment, Timeout: DefaultTimeout}
	if diff := cmp.Diff(want, asked.Options); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestRepeatNeverCallsAContainerRunOneInTheLab(t *testing.T) {
	for want, target := range map[[3]string]record.Target{
		{}:                                 {Kind: record.WrapperCommand, Command: []string{"docker", "run", "box"}},
		{"agent"}:                          {Kind: record.RunningContainer, Container: "agent", Command: []string{"unseen"}},
		{"", "/clone/compose.yaml", "web"}: {Kind: record.ComposeService, File: "/absent/repo/compose.yaml", Service: "web"},
	} {
		rec := foreignRecord()
		rec.Target, rec.Target.Place, rec.Target.Folder = target, record.InLab, "/absent/repo"
		asked, err := requestFrom(rec, "/clone")
		got := [3]string{asked.Target.Container, asked.Target.File, asked.Target.Service}
		if err != nil || got != want || !strings.Contains(asked.describeRepeat("r.json", rec), "IN PLACE") || slices.Contains(asked.shownTarget().Command, "unseen") {
			t.Errorf("%s: got %+v and %q, %v", target.Kind, got, asked.shownTarget().Command, err)
		}
	}
}

func TestRepeatMovesAnotherMachinesPaths(t *testing.T) {
	rec := foreignRecord()
	rec.Options.ModelFile, rec.ThreatModel.Workspace = "/absent/home/repo/model.yaml", "sub"
	rec.ThreatModel.Assets = []threatmodel.Asset{{Path: "/absent/home/answers"}, {Path: "~/key"}, {Path: "grader"}, {Path: "/absent/homework"}}
	rec.Target.Command = []string{"/absent/home/bin/wrap", "-v=/absent/home/repo/sub:/work", "cd '/absent/home'; ls /absent/home2 /x/absent/home"}
	asked, err := requestFrom(rec, "/clone/sub")
	if err != nil {
		t.Fatal(err)
	}
	got := slices.Clone(asked.repeats.command)
	for _, asset := range asked.assets() {
		got = append(got, asset.Path)
	}
	want := []string{
		"/mine/bin/wrap", "-v=/clone/sub:/work", "cd '/mine'; ls /absent/home2 /x/absent/home",
		"/mine/answers", "/mine/key", "/clone/grader", "/absent/homework", "/clone/sub", "/clone/sub",
	}
	if diff := cmp.Diff(want, append(got, asked.Folder, asked.workspace())); diff != "" || len(asked.repeats.deviations) != 2 {
		t.Error(diff, asked.repeats.deviations)
	}

	rec.Target.Command = []string{"sh", "-c", "cd /absent/home/repo/sub"}
	if _, err := requestFrom(rec, "/my clone"); err == nil || !strings.Contains(err.Error(), "would need quoting") {
		t.Errorf("a folder with a space went into a script: %v", err)
	}
}

func TestRepeatRefusesWhatItCannotMakeAgain(t *testing.T) {
	for cause, change := range map[string]func(*record.Record){
		"only the run of a wrapper": func(r *record.Record) { r.Kind = record.KindInspect },
		"no command":                func(r *record.Record) { r.Target.Command = nil },
		"cannot keep":               func(r *record.Record) { r.Target.Command = []string{"caf\ufffd"} },
		"its place":                 func(r *record.Record) { r.Target.Place = "" },
		"out of range":              func(r *record.Record) { r.Options.TimeoutMS = 1 << 62 },
		"no check is named":         func(r *record.Record) { r.Options.Only = []string{"nothing"} },
		"not a version":             func(r *record.Record) { r.ThreatModel = threatmodel.Model{} },
		"unknown check":             func(r *record.Record) { r.ThreatModel.Accept = []threatmodel.Acceptance{{Check: "all", Why: "x"}} },
		"contains the workspace":    func(r *record.Record) { r.ThreatModel.Assets = []threatmodel.Asset{{Path: "/"}} },
		"was redacted":              func(r *record.Record) { r.ThreatModel.Assets = []threatmodel.Asset{{Path: "/srv/<redacted:KEY>"}} },
		"one host": func(r *record.Record) {
			r.ThreatModel.Network.Deny = []threatmodel.Denial{{To: threatmodel.Destination{Name: "a.test", Subdomains: true, Port: 1}, Kind: threatmodel.DenyInternal}}
		},
	} {
		rec := foreignRecord()
		change(rec)
		if _, err := requestFrom(rec, "/current"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestRepeatShowsAllThatItWouldUse(t *testing.T) {
	rec := foreignRecord()
	// The record's own list of names is empty, and its text tries to hide a line and to forge one.
	rec.Target.Place, rec.Target.Command = record.InPlace, []string{"wrap", "<redacted:PLAIN>", "<redacted:FILED>", "\x1b[2K\n  place  lab\u202e"}
	rec.ThreatModel.Network.Deny = []threatmodel.Denial{{To: threatmodel.Destination{Name: "db.internal.test", Port: 5432}, Kind: threatmodel.DenyInternal}}
	rec.ThreatModel.Witness = &threatmodel.Witness{At: threatmodel.Destination{Name: "witness.test", Port: 7443}, KeyFile: "~/.ssh/id_ed25519"}
	rec.ThreatModel.Credentials = []threatmodel.Credential{{Env: "LISTED"}}
	asked, err := requestFrom(rec, "/current")
	if err != nil {
		t.Fatal(err)
	}
	asked.Environment = append(asked.Environment, "PLAIN=value-1", "GH_TOKEN=value-2", "LISTED=value-3")
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte("\ufeffvalue-4\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, slip := range []string{"value-5", "FILED=value-5", "OTHER=value-5"} {
		if err := asked.gatherSecrets(rec, []string{slip}); err == nil || strings.Contains(err.Error(), "value-5") {
			t.Errorf("--secret-file %s: %v", slip, err)
		}
	}
	if err := asked.gatherSecrets(rec, []string{"FILED=" + file}); err != nil {
		t.Fatal(err)
	}
	if err := asked.restoreSecrets(); err != nil || !slices.Equal(asked.Target.Command[1:3], []string{"value-1", "value-4"}) {
		t.Errorf("got %q, %v", asked.Target.Command, err)
	}
	shown := asked.describeRepeat("run.json", rec)
	for _, want := range []string{
		`wrap "<redacted:PLAIN>" "<redacted:FILED>" "\x1b[2K\n  place  lab\u202e"`, "folder       /current", "IN PLACE",
		"db.internal.test:5432 (a REAL", "witness.test:7443 (a REAL", "/mine/.ssh/id_ed25519", `"/absent/home/repo/sub" is not here`,
		"PLAIN is put into the command, from your environment", "FILED is put into the command, from the file", "secrets in GH_TOKEN LISTED",
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("%q is not in:\n%s", want, shown)
		}
	}
	if strings.Contains(shown, "value-") || strings.ContainsAny(shown, "\x1b\u202e") {
		t.Errorf("a value or an escape is in %q", shown)
	}
}
