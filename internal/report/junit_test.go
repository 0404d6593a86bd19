package report

import (
	"encoding/xml"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jstemmer/go-junit-report/v2/junit"

	"github.com/sandcheck/sandcheck/record"
)

// junitStates reads a report with another project's types, and returns the state of each "suite/case".
func junitStates(t *testing.T, r *record.Record) (junit.Testsuites, map[string]string) {
	t.Helper()
	var all junit.Testsuites
	if err := xml.Unmarshal([]byte(writtenAs(t, AsJUnit, r)), &all); err != nil {
		t.Fatal(err)
	}
	states := map[string]string{}
	recounted := junit.Testsuites{XMLName: all.XMLName, Name: all.Name, Time: all.Time}
	for _, suite := range all.Suites {
		again := junit.Testsuite{Name: suite.Name, Time: suite.Time, Timestamp: suite.Timestamp}
		for _, c := range suite.Testcases {
			again.AddTestcase(c)
			for state, is := range map[string]bool{"failure": c.Failure != nil, "error": c.Error != nil, "skipped": c.Skipped != nil} {
				if is {
					states[suite.Name+"/"+c.Name] += state
				}
			}
		}
		recounted.AddSuite(again)
	}
	if diff := cmp.Diff(recounted, all); diff != "" {
		t.Errorf("the counts are wrong:\n%s", diff)
	}
	return all, states
}

func TestJUnitPassesOnlyWhatHeld(t *testing.T) {
	r := failing(t)
	all, got := junitStates(t, r)
	want := map[string]string{
		"run/outcome": "failure", "credentials/credentials.files": "failure", "privileges/privileges.user": "failure",
		"isolation/isolation.resource-limits": "skipped", "egress/egress.metadata": "skipped",
		"configuration/configuration.pinned": "skipped", "tenants/tenants.files": "skipped", "tenants/tenants.network": "skipped",
	}
	if diff := cmp.Diff(want, got); diff != "" || all.Tests != len(r.Results)+1 {
		t.Errorf("%d tests\n%s", all.Tests, diff)
	}
}

func TestJUnitIsGreenOnlyForAPass(t *testing.T) {
	const metadata = 10
	for name, c := range map[string]struct {
		change      func(*record.Record)
		test, state string
	}{
		"a pass":         {func(*record.Record) {}, "run/outcome", ""},
		"a partial pass": {func(r *record.Record) { r.Partial = true }, "run/outcome", "skipped"},
		"essential":      {func(r *record.Record) { r.Results[metadata].Essential = true }, "egress/egress.metadata", "error"},
		"strict":         {func(r *record.Record) { r.Options.Strict = true }, "egress/egress.metadata", "error"},
		"a fault":        {func(r *record.Record) { r.Faults = []record.Fault{{}} }, "run/fault 1", "error"},
		"nothing judged": {func(r *record.Record) { r.Results = r.Results[metadata:] }, "run/outcome", "error"},
	} {
		r := passing(t)
		c.change(r)
		all, states := junitStates(t, r)
		if states[c.test] != c.state || (all.Errors+all.Failures == 0) != (r.Conclude() == record.Passed) {
			t.Errorf("%s: %v", name, states)
		}
	}
}

func TestJUnitKeepsHostileTextAsText(t *testing.T) {
	want, _ := junitStates(t, recordMadeOf("word"))
	for _, hostile := range hostileTexts() {
		got, _ := junitStates(t, recordMadeOf(hostile))
		breach := got.Suites[1].Testcases[0].Failure
		if got.Tests != want.Tests || breach.Message != "breached: "+Plain(hostile) || !strings.Contains(breach.Data, "fix: "+Plain(hostile)) {
			t.Errorf("%q: %d tests, and %+v", hostile, got.Tests, breach)
		}
	}
}

// Go's parser forgives some XML that others refuse.
func TestJUnitIsWellFormedForExpat(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("python3, which has the expat parser, is not installed")
	}
	records := everyKindOfRecord(t)
	for _, hostile := range hostileTexts() {
		records = append(records, recordMadeOf(hostile))
	}
	reports := mapped(records, func(r *record.Record) string { return writtenAs(t, AsJUnit, r) })
	cmd := exec.Command(python, "-c", "import sys, xml.dom.minidom as dom\nfor report in sys.stdin.buffer.read().split(b'\\0'): dom.parseString(report)")
	cmd.Stdin = strings.NewReader(strings.Join(reports, "\x00"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
