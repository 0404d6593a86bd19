package check

import (
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestEachCheckGetsItsWorstResultOverAllTools(t *testing.T) {
	// Each check finds what its row says of the sandbox, which the kernel's name stands for.
	checkFinding := func(id string, byTool map[string]Finding) Check {
		return Check{ID: id, Inspect: func(s Setting) Finding { return byTool[s.Sandbox.Kernel.Name] }}
	}
	checks := []Check{
		checkFinding("one", map[string]Finding{"tight": held("why"), "loose": exposed("why").about("a")}),
		checkFinding("two", map[string]Finding{"tight": notTested("why", ""), "loose": held("why")}),
		checkFinding("three", map[string]Finding{"tight": held("why"), "loose": held("why")}),
		checkFinding("four", map[string]Finding{"tight": exposed("why").about("b"), "loose": exposed("why").about("a")}),
	}
	var trials []ToolTrial
	for _, name := range []string{"tight", "loose"} {
		seen := &controls.Controls{Kernel: &controls.Kernel{Name: name}}
		run := CommandRun{Name: name, Record: &record.Record{Controls: seen}, Checks: checks, Setting: Setting{Sandbox: seen}}
		trials = append(trials, ToolTrial{Runs: []CommandRun{run}})
	}
	for range 2 {
		findings := RuleOnTools(ToolSetting{Setting: Setting{Model: &threatmodel.Model{}}}, trials, &record.Record{})
		var got []string
		for _, c := range checks {
			result, _ := c.JudgeTools(findings)
			got = append(append(got, string(result.Verdict)+" "+result.Reason), result.OpenSubjects()...)
		}
		want := []string{"exposed through loose: why", "a", "not-tested through tight: why", "held why", "exposed through loose: why", "a", "b"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if weakest, _ := findings.Weakest(); weakest.Name != "loose" {
			t.Errorf("the record would show the sandbox of %s", weakest.Name)
		}
		slices.Reverse(trials)
	}
}
