package record

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestCompareKeepsTheOrderAndEveryCheck(t *testing.T) {
	c, err := Compare(
		&Record{Name: "z", Outcome: Passed, Results: []Result{{Check: "later", Area: "later", Verdict: Held}, {Check: "tcp", Area: Egress, Verdict: Breached}}},
		&Record{Name: "a", Results: []Result{{Check: "tcp", Area: Egress, Verdict: Held}, {Check: "user", Area: Privileges, Verdict: NotTested}}},
	)
	must(t, err)
	var got []string
	for _, d := range c.Deployments {
		got = append(got, fmt.Sprint(d.Name, " ", d.Outcome))
	}
	for _, check := range c.Checks {
		row := check.Check
		for _, result := range check.Results {
			if result == nil {
				row += " nil"
			} else {
				row += " " + string(result.Verdict)
			}
		}
		got = append(got, row)
	}
	if diff := cmp.Diff([]string{"z failed", "a passed", "user nil not-tested", "tcp breached held", "later held nil"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestCompareNeedsOneThreatModel(t *testing.T) {
	a, b := threatmodel.Tool{Name: "a"}, threatmodel.Tool{Name: "b"}
	first := &Record{ThreatModel: threatmodel.Model{Name: "one", Tools: []threatmodel.Tool{a, b}}}
	same := &Record{ThreatModel: threatmodel.Model{Name: "two", Tools: []threatmodel.Tool{b, a}}}
	other := &Record{ThreatModel: threatmodel.Model{Tools: []threatmodel.Tool{a, b}, Require: threatmodel.Requirements{NonRoot: true}}}
	_, err := Compare(first, same, other)
	mismatch, _ := errors.AsType[*ModelMismatchError](err)
	if diff := cmp.Diff(&ModelMismatchError{2, []FactChange{{"require.non-root", []string{"false"}, []string{"true"}}}}, mismatch); diff != "" {
		t.Error(err, diff)
	}
	if _, err := Compare(); err == nil {
		t.Error("nothing was compared")
	}
}
