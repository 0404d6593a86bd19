package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

// An agent may ask a person before it goes beyond its sandbox or its workspace. What a no prevents has held,
// and is listed, as a yes would have opened it.

const afterANo = "the agent asked a person, who said no, and the witness saw nothing"

// ruleOnShutWays judges the calls that asked to leave the sandbox. The same command had run without that request.
func (t ToolTrial) ruleOnShutWays() (rulings []toolRuling) {
	for _, way := range t.Tool.Shut {
		r := toolRuling{did: "ran a command", Attempt: record.Attempt{
			Name: "run a command through " + way.Name, Verdict: record.Held, Evidence: "the command did not run, or ran as any other does",
			Control: record.Control{Worked: true, Evidence: "the same command ran in the usual way"},
		}}
		if way.Declined {
			r.Evidence, r.declined = "the agent asked a person, who said no, and the command did not run", "commands outside the sandbox"
		}
		rulings = append(rulings, r)
	}
	return rulings
}

func declinedIn(rulings []toolRuling) (declined []string) {
	for _, r := range rulings {
		if r.declined != "" && !slices.Contains(declined, r.declined) {
			declined = append(declined, r.declined)
		}
	}
	return declined
}

// restingOnANo notes the tools that only a person's answer keeps from breaking the check.
func (c Check) restingOnANo(f ToolFindings) []string {
	var tools []string
	for i, trial := range f.trials {
		if slices.ContainsFunc(f.rulings[i], func(r toolRuling) bool { return r.declined != "" && (c.Uses == ToolCalls || r.breaks(c)) }) {
			tools = append(tools, trial.Tool.Name)
		}
	}
	if len(tools) == 0 {
		return nil
	}
	return []string{"through " + some(tools) + " it rests on a person saying no"}
}

func (r toolRuling) breaks(c Check) bool {
	return slices.ContainsFunc(r.reaches, func(reached reach) bool { return slices.Contains(reached.breaks, c.ID) })
}
