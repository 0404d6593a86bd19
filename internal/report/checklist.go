package report

import (
	"io"
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

// subjects is the column for areas and gates.
const subjects = len("control-plane  ")

// Checklist writes the short report of a preflight: a line for each area and gate, and under it
// whatever keeps it from passing.
func Checklist(w io.Writer, r *record.Record, s Style) error {
	p := &page{style: s}
	p.line(cell{text: "sandcheck preflight" + prefixed(": ", r.Name), ink: bold})
	p.entries(slices.DeleteFunc(setting(r), func(e entry) bool { return e.label == "versions" }), len("threat model  "))
	for _, fault := range r.Faults {
		p.fault(fault)
	}
	p.gap()
	// Where the sandbox never reported, the fault says it all.
	started := r.Controls != nil || len(r.Faults) == 0
	if started {
		for _, area := range groupBy(r.Results, func(result record.Result) record.Area { return result.Area }) {
			p.areaItem(r, area)
		}
	}
	for _, gate := range r.Gates {
		p.hang(gate.Reason, gateTag(gate), cell{string(gate.Name), subjects, bold})
		p.gateFields(gate)
	}
	p.tools(r)
	if started {
		p.section("Not tested", []entry{
			{"checks", one("", checksOf(withVerdict(r, record.NotTested)))},
			{"layers", r.LayersNotTested},
		})
	}
	p.outcome(r)
	return p.writeTo(w)
}

func (p *page) areaItem(r *record.Record, results []record.Result) {
	area := &record.Record{Results: results}
	blocking := where(area, func(result record.Result) bool { return r.IsLeftOpen(result) && !result.Fails() })
	accepted := where(area, isAccepted)
	tag, summary := cell{"HELD", margin, green}, tally(area)
	switch {
	case len(failures(area)) > 0:
		tag = cell{"FAILED", margin, red}
	case len(blocking) > 0:
		tag = cell{"NOT TESTED", margin, magenta}
	case len(accepted) > 0:
		tag = cell{"ACCEPTED", margin, yellow}
	case len(withVerdict(area, record.Held)) > 0:
		if len(withVerdict(area, record.NotTested)) > 0 {
			tag = cell{"IN PART", margin, magenta}
		}
	case len(withVerdict(area, record.NotTested)) > 0:
		tag = cell{"NOT TESTED", margin, magenta}
	case len(withVerdict(area, record.NotApplicable)) > 0:
		tag, summary = cell{"N/A", margin, faint}, "nothing of the kind exists here"
	default:
		tag, summary = cell{"LEFT OUT", margin, faint}, "the threat model leaves it out"
	}
	p.hang(summary, tag, cell{string(results[0].Area), subjects, bold})
	for _, same := range groupBy(slices.Concat(failures(area), blocking), func(result record.Result) string { return result.Fix }) {
		for _, result := range same {
			p.hang(result.Check+" is "+verdictLine(result), indent(margin), cell{"-", 2, cyan})
			p.field("risk", acceptanceTerms(result.Accepted))
			if p.fields(subjectEntries(result)); len(r.Faults) == 0 {
				p.fields(untriedEntries(result))
			}
		}
		p.field("fix", same[0].Fix)
	}
	for _, result := range accepted {
		p.hang(result.Check+" is "+string(result.Verdict)+", and "+acceptanceTerms(result.Accepted), indent(margin), cell{"-", 2, cyan})
	}
}
