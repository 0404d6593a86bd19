package check

import (
	"cmp"
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

// What a tool reaches, the agent reaches. So it counts for the check that guards the asset, too.

// GuardsAgainstTools reports whether tools are offered something that the check prohibits.
func (c Check) GuardsAgainstTools(s ToolSetting) bool {
	places := slices.Concat(s.places, s.variables, s.destinations)
	return c.ID == egressDNS.ID || slices.ContainsFunc(places, func(p place) bool {
		return slices.Contains(p.readBreaks, c.ID) || slices.Contains(p.writeBreaks, c.ID)
	})
}

// ThroughTools returns what each tool's calls show of the check, by the tools' places in the list. A
// tool with nothing to say has no verdict. A tool that is excused leaves no opening by being untried.
func (c Check) ThroughTools(f ToolFindings, excused func(toolName string) bool) []record.Result {
	guards := c.GuardsAgainstTools(f.setting)
	probed := slices.ContainsFunc(f.trials, ToolTrial.runsCommands)
	results := make([]record.Result, len(f.trials))
	for i, trial := range f.trials {
		// A command that started no probe leaves every check open, unless another's speaks for the sandbox.
		mayBreak := guards || len(trial.Runs) > 0 && !probed && !c.FromDrills()
		if mayBreak {
			results[i] = c.throughTool(trial.Tool.Name, f.rulings[i], excused(trial.Tool.Name))
		}
	}
	return results
}

func (c Check) throughTool(name string, rulings []toolRuling, excused bool) record.Result {
	result := c.Blank()
	var subjects, deeds []string
	var whyUnknown *toolRuling
	shown := map[string]bool{}
	for _, r := range rulings {
		i := slices.IndexFunc(r.reaches, func(reached reach) bool { return slices.Contains(reached.breaks, c.ID) })
		switch isUnknown := r.Verdict == record.NotTested; {
		case i < 0 && (r.about == nil || !r.about(c)), isUnknown && excused:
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
