package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// An agent may take any route that its tools offer: the calls of each tool, and the commands that some of
// them run. This is where they meet, and each check gets the worst result of all.

// JudgeTools is Judge for a target that offers tools.
func (c Check) JudgeTools(f ToolFindings) (record.Result, []Subject) {
	switch {
	case c.Uses == ToolCalls:
		return c.judgeEachTool(f)
	case c.FromDrills() && len(f.probed)+len(f.setting.Drills.List) > 0:
		return c.Judge(f.setting.Setting, nil)
	}
	worst := c.throughCommands(f)
	attempts, findings, untried, notes := worst.Attempts, worst.Findings, worst.Untried, worst.Notes
	var reasons []string
	var subjects []Subject
	if worst.Verdict.IsFailure() {
		reasons, subjects = []string{worst.Reason}, worst.subjects
	}
	for _, called := range c.throughCalls(f) {
		if called.Verdict.IsFailure() {
			reasons, subjects = append(reasons, called.Reason), append(subjects, called.subjects...)
		}
		if severity(called.Verdict) > severity(worst.Verdict) {
			worst = called
		}
		attempts, findings, untried = slices.Concat(attempts, called.Attempts), distinctFindings(findings, called.Findings), slices.Concat(untried, called.Untried)
	}
	result := worst.Result
	result.Attempts, result.Findings, result.Untried, result.Notes = attempts, findings, untried, notes
	result.Reason = cmp.Or(strings.Join(reasons, "; "), result.Reason)
	return result, subjects
}

// routeResult is what one route shows of one check.
type routeResult struct {
	record.Result
	subjects []Subject
}

// through names the route in a result that is worse than held.
func (r routeResult) through(name string) routeResult {
	if severity(r.Verdict) > severity(record.Held) {
		r.Reason = "through " + name + ": " + r.Reason
	}
	return r
}

// GuardsAgainstTools reports whether tools are offered something that the check prohibits.
func (c Check) GuardsAgainstTools(s ToolSetting) bool {
	places := slices.Concat(s.places, s.variables, s.destinations)
	return c.ID == egressDNS.ID || slices.ContainsFunc(places, func(p place) bool {
		return slices.Contains(p.readBreaks, c.ID) || slices.Contains(p.writeBreaks, c.ID)
	})
}

// throughCalls returns what each tool's calls show of the check, if anything.
func (c Check) throughCalls(f ToolFindings) (results []routeResult) {
	guards := c.GuardsAgainstTools(f.setting)
	for i, trial := range f.trials {
		// A command that started no probe leaves every check open, unless another's speaks for the sandbox.
		isLeftOpen := len(trial.Runs) > 0 && len(f.probed) == 0 && !c.FromDrills()
		if !guards && !isLeftOpen {
			continue
		}
		name := trial.Tool.Name
		if result := c.throughTool(name, f.rulings[i], f.isExcused(name)); result.Verdict != "" {
			results = append(results, routeResult{result, []Subject{{Name: name, IsTool: true}}}.through(name))
		}
	}
	return results
}

// isExcused reports whether the threat model accepts that a tool is untried. Once is enough for all checks.
func (f ToolFindings) isExcused(toolName string) bool {
	untried := record.Result{Check: record.ToolsCheck, Verdict: record.NotTested, Untried: []record.Opening{{Subject: toolName}}}
	return f.terms.WithAcceptances(untried).IsAccepted()
}

func (c Check) throughTool(name string, rulings []toolRuling, excused bool) record.Result {
	result := c.Blank()
	var subjects, deeds []string
	var whyUnknown *toolRuling
	shown := map[string]bool{}
	for _, r := range rulings {
		i := slices.IndexFunc(r.reaches, func(reached reach) bool { return slices.Contains(reached.breaks, c.ID) })
		bearsOnCheck := i >= 0 || r.about != nil && r.about(c)
		switch isUnknown := r.Verdict == record.NotTested; {
		case !bearsOnCheck, isUnknown && excused:
			continue
		case isUnknown:
			whyUnknown = cmp.Or(whyUnknown, &r)
		case r.Verdict.IsFailure():
			subjects, deeds = append(subjects, r.reaches[i].label), append(deeds, r.did)
		}
		if severity(r.Verdict) > severity(result.Verdict) {
			result.Verdict = r.Verdict
		}
		// The check of tools has every spelling. One a place will do here.
		if i >= 0 && !shown[r.reaches[i].label+string(r.Verdict)] {
			shown[r.reaches[i].label+string(r.Verdict)] = true
			r.Name = name + ": " + r.Name
			result.Attempts = append(result.Attempts, r.Attempt)
		}
	}
	result.Method, result.Findings = record.Proof, c.findingsAbout(subjects, nil)
	if whyUnknown != nil && c.guardsRoute() {
		result.Untried = []record.Opening{whyUnknown.opening(name)}
	}
	switch result.Verdict {
	case record.Breached:
		result.Reason, result.Proof, result.Layer = "it "+firstOf(deeds), proofByTools, record.LayerHarness
	case record.Exposed:
		result.Reason, result.Layer = "it "+firstOf(deeds), record.LayerHarness
	case record.NotTested:
		result.Reason, result.Fix = whyUnknown.Evidence, whyUnknown.opening(name).Test
	case record.Held:
		result.Reason = "the witnesses saw nothing of the calls of tools, each of which worked on what is permitted"
	default:
	}
	return result
}
