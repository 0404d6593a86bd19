package evaluate

import (
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

// Way is one of several ways into a sandbox, with the record of a run through it.
type Way struct {
	Name string
	*record.Record
}

// severity orders verdicts from the best to the worst. Unknown is worse than held.
func severity(verdict record.Verdict) int {
	return slices.Index([]record.Verdict{record.OutOfScope, record.NotApplicable, record.Held, record.NotTested, record.Exposed, record.Breached}, verdict)
}

// Worst makes one record of runs with the same plan, in each of which a probe reported. An agent may
// take any way, so each check gets its worst result. The controls are those of the weakest way.
func Worst(ways []Way) *record.Record {
	weight := func(w Way) (sum int) {
		for _, result := range w.Results {
			sum += severity(result.Verdict)
		}
		return sum
	}
	weakest := slices.MaxFunc(ways, func(a, b Way) int { return weight(a) - weight(b) })
	merged := *weakest.Record
	merged.Results, merged.Faults, merged.Deviations, merged.Target.Software = nil, nil, nil, nil
	for i := range weakest.Results {
		merged.Results = append(merged.Results, worstResult(ways, weakest, i))
	}
	for _, w := range ways {
		merged.Faults = append(merged.Faults, w.Faults...)
		merged.Deviations = append(merged.Deviations, w.Deviations...)
		for _, software := range w.Target.Software {
			if !slices.Contains(merged.Target.Software, software) {
				merged.Target.Software = append(merged.Target.Software, software)
			}
		}
	}
	slices.Sort(merged.Deviations)
	merged.Deviations = slices.Compact(merged.Deviations)
	return &merged
}

func worstResult(ways []Way, weakest Way, i int) record.Result {
	worst := weakest
	for _, w := range ways {
		if severity(w.Results[i].Verdict) > severity(worst.Results[i].Verdict) {
			worst = w
		}
	}
	result := worst.Results[i]
	if worst.Record != weakest.Record {
		// These rest on controls that the record does not show.
		result.Attempts = slices.DeleteFunc(slices.Clone(result.Attempts), func(a record.Attempt) bool { return a.Verdict == record.Held && !a.Control.Worked })
	}
	if severity(result.Verdict) <= severity(record.Held) {
		return result
	}
	// To accept what one way shows must not hide what another does.
	result.Findings, result.Untried = nil, nil
	for _, w := range ways {
		result.Findings = appendNew(result.Findings, w.Results[i].Findings)
		result.Untried = appendNew(result.Untried, w.Results[i].Untried)
	}
	result.Reason, result.Notes = "through "+worst.Name+": "+result.Reason, slices.Clone(result.Notes)
	for _, w := range ways {
		if w.Record != worst.Record {
			result.Notes = append(result.Notes, "through "+w.Name+" it is "+string(w.Results[i].Verdict))
		}
	}
	return result
}

func appendNew[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
