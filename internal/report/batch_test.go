package report

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jstemmer/go-junit-report/v2/junit"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sandcheck/sandcheck/record"
)

func batchAs(t *testing.T, f Format, b Batch) string {
	t.Helper()
	var out strings.Builder
	if err := f.WriteBatch(&out, b, Style{Width: 10000}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// inspected has one failure at a line of a file, and two checks that need a run.
func inspected(file string) *record.Record {
	r := &record.Record{
		Kind: record.KindInspect, Name: file, Partial: true,
		Target: record.Target{Kind: record.ConfigurationFile, Dialect: record.Compose, File: file, Folder: "/c/project"},
		Results: []record.Result{
			{Check: "privileges.root", Area: record.Privileges, Verdict: record.Exposed, Locations: []record.Location{{File: file, Line: 17}}},
			{Check: "egress.tcp", Area: record.Egress, Verdict: record.NotTested, Method: record.Proof, Essential: true},
			{Check: "egress.dns", Area: record.Egress, Verdict: record.NotTested, Method: record.Proof, Essential: true},
		},
	}
	r.Finish()
	return r
}

func formatsForPeople() []Format {
	return slices.DeleteFunc(Formats(), func(f Format) bool { return f == AsJSON })
}

func TestEveryFormatGivesTheLineAndSaysThatNothingRan(t *testing.T) {
	for _, f := range formatsForPeople() {
		single := writtenAs(t, f, inspected("a.yaml"))
		several := batchAs(t, f, Batch{Records: []*record.Record{inspected("a.yaml"), inspected("b.yaml")}, Errors: []string{"c.yaml is torn"}})
		for out, wanted := range map[string][]string{
			single:  {"a.yaml:17", "Nothing was run"},
			several: {"a.yaml:17", "b.yaml:17", "Nothing was run", "c.yaml is torn"},
		} {
			for _, want := range wanted {
				if !strings.Contains(out, want) {
					t.Errorf("%s lacks %q", f, want)
				}
			}
		}
	}
	if text := writtenAs(t, AsText, inspected("a.yaml")); strings.Count(text, "NOT TESTED") != 1 || !strings.Contains(text, "egress.tcp, egress.dns") {
		t.Errorf("the checks that need a run are not folded:\n%s", text)
	}
}

func TestABatchIsOneSARIFRun(t *testing.T) {
	files := map[string]string{
		"a b.yaml": "a%20b.yaml", "./sub/b.yaml": "sub/b.yaml", "/c/project/c.yaml": "c.yaml", "C:/project/d.yaml": "d.yaml",
		"/etc/e.yaml": "file:///etc/e.yaml", "D:/f.yaml": "file:///D:/f.yaml",
	}
	b := Batch{Name: "all", Errors: []string{"torn"}}
	for file := range files {
		b.Records = append(b.Records, inspected(file))
	}
	text := batchAs(t, AsSARIF, b)
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err == nil {
		err = sarifSchema(t).Validate(document)
	}
	if err != nil {
		t.Fatal(err)
	}
	log, err := sarif.FromString(text)
	if err != nil || len(log.Runs) != 1 || len(log.Runs[0].Results) != len(files) || *log.Runs[0].Invocations[0].ExecutionSuccessful {
		t.Fatalf("want one unsuccessful run with a result for each file: %v\n%s", err, text)
	}
	for i, result := range log.Runs[0].Results {
		at := result.Locations[0].PhysicalLocation
		if got, want := fmt.Sprint(*at.ArtifactLocation.URI, ":", *at.Region.StartLine), files[b.Records[i].Name]+":17"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestABatchIsOneJUnitDocument(t *testing.T) {
	var all junit.Testsuites
	text := batchAs(t, AsJUnit, Batch{Records: []*record.Record{inspected("a"), inspected("b")}, Errors: []string{"torn"}})
	if err := xml.Unmarshal([]byte(text), &all); err != nil || all.Tests != 9 || all.Failures != 4 || all.Skipped != 4 || all.Errors != 1 {
		t.Errorf("%v\n%s", err, text)
	}
}

func TestABatchIsOnePageWithWorkingLinks(t *testing.T) {
	page := batchAs(t, AsHTML, Batch{Records: []*record.Record{inspected("a"), inspected("a"), failing(t), notStarted(t)}})
	for _, link := range regexp.MustCompile(`href="#([^"]+)"`).FindAllStringSubmatch(page, -1) {
		if count := strings.Count(page, ` id="`+link[1]+`"`); count != 1 {
			t.Errorf("%d elements are %s", count, link[1])
		}
	}
}

func TestABatchPassesOnNoHostileText(t *testing.T) {
	for _, f := range Formats() {
		for _, hostile := range hostileTexts()[:2] {
			out := batchAs(t, f, Batch{Name: hostile, Records: []*record.Record{recordMadeOf(hostile), inspected(hostile)}, Errors: []string{hostile}})
			if strings.ContainsAny(out, "\x1b\u202e\x00") || strings.Contains(out, "\nforged") || f == AsHTML && strings.Contains(out, "<script") {
				t.Errorf("%s passes on %q", f, hostile)
			}
		}
	}
}

func TestABatchShowsUnmetGates(t *testing.T) {
	r := passing(t)
	r.Gates = []record.Gate{{Name: record.GateApproval, Outcome: record.Failed, Reason: "itscause", Details: []string{"itsparticular"}, Fix: "itsremedy"}}
	r.Finish()
	for _, f := range formatsForPeople() {
		out := batchAs(t, f, Batch{Records: []*record.Record{passing(t), r}})
		for _, want := range []string{"itscause", "itsparticular", "itsremedy"} {
			if !strings.Contains(out, want) {
				t.Errorf("%s lacks %s", f, want)
			}
		}
	}
}

func TestAnAbridgedBatchLosesNoFaultOrGate(t *testing.T) {
	var b Batch
	for i := range mostReports + 1 {
		b.Records = append(b.Records, inspected(fmt.Sprintf("%d.yaml", i)))
	}
	b.Records[7].Faults = []record.Fault{{Message: "itsfault"}}
	b.Records[9].Gates = []record.Gate{{Name: record.GateApproval, Outcome: record.Failed, Reason: "itscause"}}
	for _, f := range []Format{AsText, AsMarkdown} {
		out := batchAs(t, f, b)
		for _, want := range []string{"itsfault", "itscause"} {
			if !strings.Contains(out, want) {
				t.Errorf("%s lacks %s", f, want)
			}
		}
	}
}

func TestABatchHasItsWorstOutcome(t *testing.T) {
	for want, b := range map[record.Outcome]Batch{
		record.Passed:       {Records: []*record.Record{passing(t), passing(t)}},
		record.Failed:       {Records: []*record.Record{notStarted(t), failing(t), passing(t)}},
		record.Inconclusive: {Records: []*record.Record{passing(t)}, Errors: []string{"torn"}},
	} {
		if got := b.Outcome(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAContainersReportNamesItAndItsImage(t *testing.T) {
	r := passing(t)
	r.Target.Kind, r.Target.Dialect, r.Target.Container = record.RunningContainer, record.Podman, "agent-7"
	r.Target.Image = &record.Image{Name: "agent:1", Digest: "sha256:abc"}
	for _, f := range formatsForPeople() {
		if out := writtenAs(t, f, r); !strings.Contains(out, "the running Podman container agent-7") || !strings.Contains(out, "agent:1 sha256:abc") {
			t.Errorf("%s lacks the container or its image", f)
		}
	}
}
