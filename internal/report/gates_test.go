package report

import (
	"bytes"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/record"
)

func TestEveryFormatShowsAGateAsText(t *testing.T) {
	const hostile = "\x1b[2J<script>x</script>\nPASSED"
	for _, outcome := range []record.Outcome{record.Passed, record.Failed, record.Inconclusive} {
		r := passing(t)
		r.Gates = []record.Gate{{Name: record.GateApproval, Outcome: outcome, Reason: "cause" + hostile, Details: []string{"particular" + hostile}, Fix: hostile}}
		if r.Finish(); r.Outcome != outcome {
			t.Errorf("with a gate that is %s, the record is %s", outcome, r.Outcome)
		}
		reports := map[Format]*bytes.Buffer{"checklist": {}}
		if err := Checklist(reports["checklist"], r, Style{}); err != nil {
			t.Fatal(err)
		}
		for _, format := range Formats() {
			reports[format] = &bytes.Buffer{}
			if err := format.Write(reports[format], r, Style{}); err != nil {
				t.Fatal(err)
			}
		}
		for format, report := range reports {
			out := report.String()
			if !strings.Contains(out, "approval") || !strings.Contains(out, "cause") || !strings.Contains(out, "particular") {
				t.Errorf("%s lacks the gate that is %s:\n%s", format, outcome, out)
			}
			isMarkup := format == AsHTML || format == AsMarkdown
			if strings.Contains(out, "\x1b") || strings.Contains(out, ">\nPASSED") || isMarkup && strings.Contains(out, "<script>x") {
				t.Errorf("%s has raw text:\n%s", format, out)
			}
			if strings.Contains(out, "does not contain all") {
				t.Errorf("%s blames the sandbox for a gate", format)
			}
		}
		if isResult := strings.Contains(reports[AsSARIF].String(), `"ruleId": "gate.approval"`); isResult == (outcome == record.Passed) {
			t.Errorf("a gate that is %s is a SARIF result: %t", outcome, isResult)
		}
	}
}

func TestChecklistGivesEachFailureItsCauseAndFix(t *testing.T) {
	var out bytes.Buffer
	if err := Checklist(&out, failing(t), Style{Width: 120}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"FAILED      credentials", "credentials.files is breached: the sandbox read", "fix     srt: add ~/.ssh", "its acceptance expired",
		"ACCEPTED    isolation", "IN PART     egress", "LEFT OUT    tenants", "egress.metadata", "the host's firewall",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing:\n%s", want, &out)
		}
	}
}
