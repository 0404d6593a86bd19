package report

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sandcheck/sandcheck/record"
)

// sarifSchema takes the schema from go-sarif's source. Its own Validate sees a log only after
// decoding it, which drops unknown fields and adds missing ones.
func sarifSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	folder, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif").Output()
	check(err)
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(strings.TrimSpace(string(folder)), "schema.go"), nil, 0)
	check(err)
	source, err := strconv.Unquote(file.Decls[0].(*ast.GenDecl).Specs[0].(*ast.ValueSpec).Values[0].(*ast.BasicLit).Value)
	check(err)
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	check(err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	check(compiler.AddResource("sarif.json", document))
	schema, err := compiler.Compile("sarif.json")
	check(err)
	return schema
}

func sarifRead(t *testing.T, r *record.Record) *sarif.Run {
	t.Helper()
	log, err := sarif.FromString(writtenAs(t, AsSARIF, r))
	if err != nil {
		t.Fatal(err)
	}
	return log.Runs[0]
}

func TestSARIFFollowsItsSchema(t *testing.T) {
	schema := sarifSchema(t)
	validate := func(log string) error {
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(log))
		if err != nil {
			t.Fatal(err)
		}
		return schema.Validate(document)
	}
	records := everyKindOfRecord(t)
	for _, hostile := range hostileTexts() {
		records = append(records, recordMadeOf(hostile))
	}
	for _, r := range records {
		if err := validate(writtenAs(t, AsSARIF, r)); err != nil {
			t.Errorf("%q: %v", r.Name, err)
		}
	}
	if validate(strings.ReplaceAll(writtenAs(t, AsSARIF, failing(t)), "ruleIndex", "ruleNumber")) == nil {
		t.Error("the schema lets a misspelt field pass")
	}
}

func TestSARIFHasAResultForAllThatDidNotHold(t *testing.T) {
	r := failing(t)
	run := sarifRead(t, r)
	got := map[string]string{}
	for _, result := range run.Results {
		got[*result.RuleID] = fmt.Sprint(result.Kind, " ", result.Level)
		for _, suppression := range result.Suppressions {
			got[*result.RuleID] += ", " + *suppression.Justification
		}
		if rule := run.Tool.Driver.Rules[result.RuleIndex]; *rule.ID != *result.RuleID {
			t.Errorf("%s points to the rule %s", *result.RuleID, *rule.ID)
		}
	}
	want := map[string]string{
		"credentials.files": "fail error", "privileges.user": "fail error", "egress.metadata": "open none",
		"isolation.resource-limits": "fail note, accepted until 2027-06-30: set by the batch system",
	}
	if diff := cmp.Diff(want, got); diff != "" || len(run.Tool.Driver.Rules) != len(r.Results) || !*run.Invocations[0].ExecutionSuccessful {
		t.Errorf("%d rules\n%s", len(run.Tool.Driver.Rules), diff)
	}
}

func TestSARIFShowsAnInconclusiveRun(t *testing.T) {
	r := notStarted(t)
	r.Results[0].Essential = true
	run := sarifRead(t, r)
	invocation := run.Invocations[0]
	fault := invocation.ToolExecutionNotifications[0]
	if *invocation.ExecutionSuccessful || fault.Level != "error" || !strings.Contains(*fault.Message.Text, "Can't find source path") {
		t.Errorf("the fault is hidden: %s", *fault.Message.Text)
	}
	if run.Results[0].Level != "error" {
		t.Errorf("an essential check that was not tested has the level %s", run.Results[0].Level)
	}
	if *sarifRead(t, &record.Record{}).Invocations[0].ExecutionSuccessful {
		t.Error("a run that judged nothing is a success")
	}
}

func TestSARIFLocations(t *testing.T) {
	for _, c := range []struct{ folder, model, settings, want string }{
		{"/p", "", "", "threat-model.yaml"},
		{"/p", "/p/ci/model.yaml", "/usr/bin/srt", "ci/model.yaml"},
		{"/p", "/p/model.yaml", "/p/run.sh|/p/my größe#1.json|/etc/x", "my%20gr%C3%B6%C3%9Fe%231.json"},
		{"/p", "/project/model.yaml", "/p/../secret|/p|srt.json", "threat-model.yaml"},
		{"/", "", "/javascript:x", "./javascript:x"},
		{"", "/p/model.yaml", "", "threat-model.yaml"},
	} {
		r := failing(t)
		r.Target.Folder, r.Options.ModelFile = c.folder, c.model
		for path := range strings.SplitSeq(c.settings, "|") {
			r.Target.Settings = append(r.Target.Settings, record.SettingsFile{Path: path})
		}
		for _, result := range sarifRead(t, r).Results {
			if at := result.Locations[0].PhysicalLocation; *at.ArtifactLocation.URI != c.want || *at.Region.StartLine != 1 {
				t.Errorf("%+v: got %s", c, *at.ArtifactLocation.URI)
			}
		}
	}
}

func TestSARIFIdentityChangesOnlyWithTheFinding(t *testing.T) {
	const user = 2
	identity := func(change func(*record.Record)) string {
		r := failing(t)
		change(r)
		run := sarifRead(t, r)
		return *run.AutomationDetails.ID + run.Results[0].PartialFingerprints["primaryLocationLineHash"]
	}
	// Another value would reopen every alert that users have dismissed.
	const first = "sandcheck/srt/7d9560023a310b71c47781cfb0c1bdfb:1"
	if got := identity(func(r *record.Record) {
		r.Date, r.Target.Folder, r.Results[user].Reason, r.Results = time.Now(), "/elsewhere", "other words", r.Results[1:]
	}); got != first {
		t.Errorf("a later run has %s", got)
	}
	for name, change := range map[string]func(*record.Record){
		"another sandbox": func(r *record.Record) { r.Name = "codex" },
		"a partial run":   func(r *record.Record) { r.Partial = true },
		"another check":   func(r *record.Record) { r.Results[user].Check = "privileges.devices" },
		"not tested":      func(r *record.Record) { r.Results[user].Verdict = record.NotTested },
		"accepted":        func(r *record.Record) { r.Results[user].Accepted.Expired = false },
	} {
		if identity(change) == first {
			t.Errorf("%s has the same identity", name)
		}
	}
}

func TestSARIFMessagesHaveNoLinkOrPlaceholder(t *testing.T) {
	message := sarifRead(t, recordMadeOf("[a](https://evil.test) {0} <img src=x>")).Results[0].Message
	if !strings.HasPrefix(*message.Text, "breached: [a] (https://evil.test) {{0}} <img src=x>\n") {
		t.Errorf("text: %s", *message.Text)
	}
	if page := renderedGFM(t, *message.Markdown); strings.Contains(page, "<a") || strings.Contains(page, "<!--") {
		t.Errorf("Markdown: %s", page)
	}
}

func TestSARIFNamesAFileOutsideTheFolderByItsURI(t *testing.T) {
	for file, want := range map[string]string{`/srv/a\b.yaml`: "file:///srv/a%5Cb.yaml", `C:\srv\a.yaml`: "file:///C:/srv/a.yaml"} {
		if got := sarifAt("/p", record.Location{File: file}).PhysicalLocation.ArtifactLocation; *got.URI != want || got.URIBaseID != nil {
			t.Errorf("%s: %+v", file, got)
		}
	}
}

func TestSARIFHasWhatGitHubRequiresEvenWithNoResult(t *testing.T) {
	log := writtenAs(t, AsSARIF, &record.Record{})
	for _, want := range []string{`"rules": []`, `"results": []`, `"` + sarifRoot + `": {`} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %s:\n%s", want, log)
		}
	}
}
