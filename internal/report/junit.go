package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// go-junit-report has types for this, but its test case has no file or line.

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
	// Time is always zero: a record has no durations, and some readers need the attribute.
	Time int `xml:"time,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Timestamp string      `xml:"timestamp,attr,omitempty"`
	Cases     []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Line    int           `xml:"line,attr,omitempty"`
	Time    int           `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	Output  *junitText    `xml:"system-out"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	junitText
}

type junitText struct {
	Text string `xml:",cdata"`
}

// writeJUnit writes, for each record, a suite for the run itself, one for each area, and one for any
// gates. Of the checks, only one that held is a test that passed.
// Plain leaves no character that XML forbids.
func writeJUnit(w io.Writer, b Batch) error {
	all := junitSuites{Name: Plain(b.title())}
	for _, r := range b.Records {
		add := func(name string, cases []junitCase) {
			suite := junitSuite{Name: Plain(textIf(!b.isSingle(), r.Name+": ") + name), Timestamp: r.Date.UTC().Format("2006-01-02T15:04:05")}
			// With the record's name, the reports on several sandboxes can be merged.
			all.add(suite, joined(".", "sandcheck", r.Name, name), cases)
		}
		add("run", junitRunCases(r))
		for _, group := range groupBy(r.Results, func(result record.Result) record.Area { return result.Area }) {
			add(string(group[0].Area), mapped(group, func(result record.Result) junitCase { return junitCheckCase(r, result) }))
		}
		if len(r.Gates) > 0 {
			add("gates", mapped(r.Gates, junitGateCase))
		}
	}
	var unread []junitCase
	for i, message := range b.Errors {
		unread = append(unread, junitCase{Name: fmt.Sprintf("input %d", i+1), Error: &junitProblem{Plain(message), "input", junitLines([]string{message})}})
	}
	if len(unread) > 0 {
		all.add(junitSuite{Name: "not read"}, "sandcheck.input", unread)
	}
	data, err := xml.MarshalIndent(all, "", "  ")
	if err != nil {
		return fmt.Errorf("encode the report: %w", err)
	}
	return writeWhole(w, xml.Header+string(data)+"\n")
}

func (all *junitSuites) add(suite junitSuite, class string, cases []junitCase) {
	for _, c := range cases {
		c.Class = Plain(class)
		suite.Cases = append(suite.Cases, c)
		suite.count(c)
		all.count(c)
	}
	all.Suites = append(all.Suites, suite)
}

func (n *junitCounts) count(c junitCase) {
	n.Tests++
	switch {
	case c.Failure != nil:
		n.Failures++
	case c.Error != nil:
		n.Errors++
	case c.Skipped != nil:
		n.Skipped++
	}
}

func junitLines(lines ...[]string) junitText {
	return junitText{strings.Join(mapped(slices.Concat(lines...), Plain), "\n")}
}

// junitRunCases carry the scope, and keep a run that was inconclusive or partial from looking green.
func junitRunCases(r *record.Record) []junitCase {
	headline := outcomeTitle(r) + ": " + tally(r)
	output := junitLines([]string{headline}, statement(r), labelledLines(circumstances(r)))
	outcome := junitCase{Name: "outcome", Output: &output}
	problem := &junitProblem{headline, string(r.Conclude()), junitLines(statement(r))}
	switch {
	case r.Conclude() == record.Failed:
		outcome.Failure = problem
	case r.Conclude() == record.Inconclusive:
		outcome.Error = problem
	case r.Partial:
		outcome.Skipped = &junitProblem{Message: headline}
	}
	cases := []junitCase{outcome}
	for i, fault := range r.Faults {
		cases = append(cases, junitCase{
			Name:  fmt.Sprintf("fault %d", i+1),
			Error: &junitProblem{Plain(fault.Message), "fault", junitLines([]string{fault.Message}, labelledLines(faultParticulars(fault)))},
		})
	}
	return cases
}

func junitCheckCase(r *record.Record, result record.Result) junitCase {
	c := junitCase{Name: Plain(result.Check)}
	if len(result.Locations) > 0 && result.Locations[0].File != standardInput {
		c.File, c.Line = Plain(result.Locations[0].File), result.Locations[0].Line
	}
	text := junitLines([]string{verdictLine(result)},
		labelledLines(append(particulars(result), entry{"tried", mapped(result.Attempts, attemptLine)})))
	problem := &junitProblem{Plain(verdictLine(result)), Plain(string(result.Verdict)), text}
	switch {
	case result.Fails():
		c.Failure = problem
	case r.IsLeftOpen(result):
		c.Error = problem
	case result.Verdict == record.Held:
		c.Output = &text
	default:
		c.Skipped, c.Output = &junitProblem{Message: problem.Message}, &text
	}
	return c
}
