package report

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// This file has the gates, in every format.

func gateLine(gate record.Gate) string {
	return string(gate.Name) + " " + string(gate.Outcome) + prefixed(": ", gate.Reason)
}

func gateParticulars(gate record.Gate) []entry {
	return []entry{{"details", gate.Details}, {"fix", one("", gate.Fix)}}
}

// gateNames names the gates that have an outcome, in a phrase such as "the approval gate".
func gateNames(gates []record.Gate, outcome record.Outcome) string {
	gates = slices.DeleteFunc(slices.Clone(gates), func(gate record.Gate) bool { return gate.Outcome != outcome })
	if len(gates) == 0 {
		return ""
	}
	return "the " + strings.Join(mapped(gates, func(gate record.Gate) string { return string(gate.Name) }), " and ") + " gate" + textIf(len(gates) > 1, "s")
}

// unmetGates has a line for each gate that did not pass.
func unmetGates(gates []record.Gate) []string { return mapped(unmet(gates), gateLine) }

func unmet(gates []record.Gate) []record.Gate {
	return slices.DeleteFunc(slices.Clone(gates), func(gate record.Gate) bool { return gate.Outcome == record.Passed })
}

func gateTag(gate record.Gate) cell {
	switch gate.Outcome {
	case record.Passed:
		return cell{"PASSED", margin, green}
	case record.Failed:
		return cell{"FAILED", margin, red}
	default:
		return cell{"NOT JUDGED", margin, magenta}
	}
}

func (p *page) gates(r *record.Record) {
	for _, gate := range r.Gates {
		p.gap()
		p.headline(gateTag(gate), string(gate.Name)+" gate", gate.Reason)
		p.gateFields(gate)
	}
}

func (p *page) gateFields(gate record.Gate) {
	for _, detail := range gate.Details {
		p.hang(detail, indent(margin), cell{"-", 2, cyan})
	}
	p.field("fix", gate.Fix)
}

func (d *markdownReport) gates(r *record.Record) {
	if len(r.Gates) > 0 {
		d.heading(2, "Gates")
	}
	for _, gate := range r.Gates {
		d.heading(3, markdownText(gateTag(gate).text+" "+string(gate.Name)))
		d.block(markdownText(gate.Reason))
		d.block(markdownList(gateParticulars(gate)))
	}
}

func junitGateCase(gate record.Gate) junitCase {
	c := junitCase{Name: Plain(string(gate.Name))}
	text := junitLines([]string{gateLine(gate)}, labelledLines(gateParticulars(gate)))
	problem := &junitProblem{Plain(gateLine(gate)), Plain(string(gate.Outcome)), text}
	switch gate.Outcome {
	case record.Passed:
		c.Output = &text
	case record.Failed:
		c.Failure = problem
	default:
		c.Error = problem
	}
	return c
}
