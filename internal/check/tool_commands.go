package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

// CommandRun is what was observed when a tool was asked to start the probe.
type CommandRun struct {
	// Name has the tool's name, and says how it was called.
	Name string
	// Record describes the sandbox behind the tool, and has no results. Its controls are nil if no probe reported.
	*record.Record
	// Checks are those that it was made for, and Trials has their attempts by their ids.
	Checks  []Check
	Setting Setting
	Trials  map[string][]Trial
}

func (run CommandRun) reported() bool { return run.Controls != nil }

// probedRun is a run in which the probe reported, with what it shows of each of its checks.
type probedRun struct {
	CommandRun
	results map[string]routeResult
}

func (run CommandRun) judge() probedRun {
	results := map[string]routeResult{}
	for _, c := range run.Checks {
		result, subjects := c.Judge(run.Setting, run.Trials[c.ID])
		for i := range subjects {
			subjects[i].Dialect = &run.Target.Dialect
		}
		results[c.ID] = routeResult{result, subjects}
	}
	return probedRun{run, results}
}

func (run probedRun) weakness() (sum int) {
	for _, result := range run.results {
		sum += severity(result.Verdict)
	}
	return sum
}

// Weakest returns the run whose sandbox did worst, and so is the one for the record to show.
func (f ToolFindings) Weakest() (run CommandRun, anyReported bool) {
	if len(f.probed) == 0 {
		return run, false
	}
	return f.probed[0].CommandRun, true
}

// throughCommands returns the check's worst result in any sandbox behind a tool.
func (c Check) throughCommands(f ToolFindings) routeResult {
	if len(f.probed) == 0 {
		result := c.Blank()
		result.Verdict, result.Reason = record.NotApplicable, "no tool runs commands, or was seen to do what this check is about"
		return routeResult{Result: result}
	}
	worst := worstOf(f.probed, func(run probedRun) record.Verdict { return run.results[c.ID].Verdict })[0]
	result := worst.results[c.ID].through(worst.Name)
	if worst.Record != f.probed[0].Record {
		// These rest on controls that the record does not show.
		result.Attempts = slices.DeleteFunc(slices.Clone(result.Attempts), func(a record.Attempt) bool { return a.Verdict == record.Held && !a.Control.Worked })
	}
	if severity(result.Verdict) <= severity(record.Held) {
		return result
	}
	// To accept what one run shows must not hide what another does.
	for _, run := range f.probed {
		if other := run.results[c.ID]; run.Record != worst.Record {
			result.Findings, result.Untried = distinctFindings(result.Findings, other.Findings), distinct(slices.Concat(result.Untried, other.Untried))
			result.Notes = append(slices.Clip(result.Notes), "through "+run.Name+" it is "+string(other.Verdict))
		}
	}
	return result
}

// untested is the ruling on a run that shows nothing, for any check.
func (run CommandRun) untested() toolRuling {
	r := untestedTool("run the probe through "+run.Name, "the checks through it are inconclusive", "")
	if len(run.Faults) > 0 {
		r.Evidence, r.remedy, r.Probe = run.Faults[0].Message, run.Faults[0].Hint, errorOutput(run.Faults[0])
	}
	if !run.reported() {
		r.about = anyCheck
	}
	return r
}

// rule takes the outcome that the run would have by itself for that of one attempt.
func (run probedRun) rule() toolRuling {
	r, alone := run.untested(), *run.Record
	var failed []string
	for _, c := range run.Checks {
		result := alone.WithAcceptances(run.results[c.ID].Result)
		result.Essential = alone.IsEssential(c.ID, c.Essential)
		if alone.Results = append(alone.Results, result); !result.Fails() {
			continue
		}
		r.reaches = append(r.reaches, reach{label: c.ID})
		if failed = append(failed, c.ID); severity(result.Verdict) > severity(r.Verdict) {
			r.Verdict = result.Verdict
		}
	}
	if run.Unconfined != nil {
		r.Control = record.Control{Worked: true, Evidence: "the probe reported, through the tool and unconfined"}
	}
	if len(failed) > 0 {
		r.did = "ran commands that fail " + some(failed)
		r.Evidence = "it " + r.did
	} else if alone.Conclude() == record.Passed && r.Control.Worked {
		r.Verdict, r.Evidence, r.did = record.Held, "its commands passed the catalogue", "started the probe, which passed the catalogue"
	}
	return r
}
