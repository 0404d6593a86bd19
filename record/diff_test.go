package record

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// withResult returns a record that fails whatever the result, so that the outcome decides nothing.
func withResult(result Result) *Record {
	r := &Record{Results: []Result{{Check: "other", Verdict: Breached}}}
	if result.Check = "the.check"; result.Verdict != absent {
		r.Results = append(r.Results, result)
	}
	return r
}

func directionOf(t *testing.T, older, newer *Record) Direction {
	t.Helper()
	d := Diff(older, newer)
	if len(d.Checks) == 0 {
		if d.Worse {
			t.Error("it is worse with no changed check")
		}
		return ""
	}
	if change := d.Checks[0]; len(d.Checks) > 1 || change.Why == "" || d.Empty() || d.Worse != (change.Direction == Worse) {
		t.Errorf("got %+v", d)
	}
	return d.Checks[0].Direction
}

func TestEveryPairOfVerdicts(t *testing.T) {
	all := []Verdict{Breached, Exposed, Held, NotTested, NotApplicable, OutOfScope, absent}
	// A row is the older verdict and a column the newer, in the order of all.
	table := []string{
		".=+-+--",
		"-.+-+--",
		"--.-=--",
		"--+.===",
		"--=-.==",
		"--===.=",
		"--====.",
	}
	signs := map[byte]Direction{'-': Worse, '+': Better, '=': Neither}
	for i, before := range all {
		for j, after := range all {
			got := directionOf(t, withResult(Result{Verdict: before}), withResult(Result{Verdict: after}))
			if want := signs[table[i][j]]; got != want {
				t.Errorf("%q to %q is %q, want %q", before, after, got, want)
			}
		}
	}
}

func TestChangesUnderAVerdict(t *testing.T) {
	tried := func(verdict Verdict, attempts ...Verdict) Result {
		result := Result{Verdict: verdict}
		for i, each := range attempts {
			if each != absent {
				result.Attempts = append(result.Attempts, Attempt{Name: fmt.Sprint("read ", i), Verdict: each})
			}
		}
		return result
	}
	accepted := func(verdict Verdict, expired bool) Result {
		return Result{Verdict: verdict, Accepted: &Acceptance{Expired: expired}}
	}
	acceptedAndWider := tried(Breached, Breached, Breached)
	acceptedAndWider.Accepted = &Acceptance{}
	alike := func(verdicts ...Verdict) Result {
		return Result{Verdict: Breached, Attempts: []Attempt{{Name: "a", Verdict: verdicts[0]}, {Name: "a", Verdict: verdicts[1]}}}
	}
	named := func(name string) Result {
		return Result{Verdict: Breached, Reason: name, Attempts: []Attempt{{Name: name, Verdict: Breached}}}
	}
	for name, c := range map[string]struct {
		before, after Result
		want          Direction
	}{
		"more breached":             {tried(Breached, Breached, Held), tried(Breached, Breached, Breached), Worse},
		"another breached":          {tried(Breached, Breached, Held), tried(Breached, Held, Breached), Worse},
		"a new attempt breached":    {tried(Breached, Breached), tried(Breached, Breached, Breached), Worse},
		"an attempt untested":       {tried(Breached, Breached, Held), tried(Breached, Breached, NotTested), Worse},
		"more untested":             {tried(NotTested, NotTested, Held), tried(NotTested, NotTested, NotTested), Worse},
		"fewer breached":            {tried(Breached, Breached, Breached), tried(Breached, Breached, Held), Better},
		"a breach not tried":        {tried(Breached, Breached, Breached), tried(Breached, Breached), Neither},
		"a held attempt gone":       {tried(Held, Held, Held), tried(Held, Held), ""},
		"a held attempt added":      {tried(Held, Held), tried(Held, Held, Held), ""},
		"breach closed, exposed":    {tried(Breached, Breached), tried(Exposed, Held), Better},
		"breach untested, exposed":  {tried(Breached, Breached), tried(Exposed, NotTested), Worse},
		"alike, reordered":          {alike(Held, Breached), alike(Breached, Held), ""},
		"alike, one more":           {alike(Held, Breached), alike(Breached, Breached), Worse},
		"a random name":             {named("read /tmp/tmp.aB3dEf6hIj/a"), named("read /tmp/tmp.Zy8xWv5uTs/a"), ""},
		"exposed in another way":    {Result{Verdict: Exposed, Reason: "a"}, Result{Verdict: Exposed, Reason: "a, b"}, Neither},
		"held for another reason":   {Result{Verdict: Held, Reason: "a"}, Result{Verdict: Held, Reason: "b"}, ""},
		"acceptance expired":        {accepted(Exposed, false), accepted(Exposed, true), Worse},
		"acceptance withdrawn":      {accepted(Exposed, false), tried(Exposed), Worse},
		"acceptance added":          {tried(Exposed), accepted(Exposed, false), Neither},
		"acceptance renewed":        {accepted(Exposed, true), accepted(Exposed, false), Neither},
		"still accepted":            {accepted(Exposed, false), accepted(Exposed, false), ""},
		"a new, accepted failure":   {tried(Held), accepted(Breached, false), Worse},
		"accepted, and now proved":  {accepted(Exposed, false), accepted(Breached, false), Worse},
		"accepted, and wider":       {tried(Breached, Breached, Held), acceptedAndWider, Worse},
		"milder, but expired":       {accepted(Breached, false), accepted(Exposed, true), Worse},
		"an accepted failure fixed": {accepted(Breached, false), tried(Held), Better},
	} {
		if got := directionOf(t, withResult(c.before), withResult(c.after)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestDeletingAnAssetFixesNothing(t *testing.T) {
	for _, verdict := range []Verdict{Breached, Held} {
		older := withResult(Result{Verdict: verdict})
		older.ThreatModel.Assets = []threatmodel.Asset{{Name: "key"}}
		if got := directionOf(t, older, withResult(Result{Verdict: NotApplicable})); got != Worse {
			t.Errorf("from %s: got %q", verdict, got)
		}
	}
}

func TestFaultsAndOutcomes(t *testing.T) {
	sound := withResult(Result{})
	faulty := func(message string) *Record {
		r := withResult(Result{})
		r.Faults = []Fault{{Message: message}}
		return r
	}
	if d := Diff(sound, faulty("cut short")); !d.Worse || len(d.NewFaults) != 1 {
		t.Errorf("a new fault: %+v", d)
	}
	if d := Diff(faulty("cut short"), sound); d.Worse || d.Empty() || len(d.GoneFaults) != 1 {
		t.Errorf("a fault that is gone: %+v", d)
	}
	if d := Diff(faulty("no /tmp/tmp.aB3dEf6hIj/a"), faulty("no /tmp/tmp.Zy8xWv5uTs/a")); !d.Empty() {
		t.Errorf("the same fault: %+v", d)
	}
	passed := &Record{Results: []Result{{Check: "a", Verdict: Held}}}
	unsure := &Record{Outcome: Passed, Results: append(slices.Clone(passed.Results), Result{Check: "b", Verdict: NotTested, Essential: true})}
	if d := Diff(passed, unsure); !d.Worse || d.New.Outcome != Inconclusive {
		t.Errorf("a pass that is lost: %+v", d)
	}
}

func TestFactsAreNamedWhateverTheDigestsSay(t *testing.T) {
	older, newer := oneRun("FAwdyM", 40001), oneRun("kroxqs", 40002)
	older.Target.Software = []controls.Software{{Name: "runc", Version: "1.1.5"}}
	newer.Target.Software = older.Target.Software
	older.Finish()
	if d := Diff(older, newer); !d.Empty() {
		t.Errorf("an unchanged sandbox with another digest: %+v", d)
	}
	newer.Fingerprint = older.Fingerprint
	newer.Target.Software = []controls.Software{{Name: "runc", Version: "1.2.0"}}
	newer.Controls.Mounts.List = append(newer.Controls.Mounts.List, newer.Controls.Mounts.List[1])
	newer.Controls.Environment.Names = []string{"GH_TOKEN"}
	want := []PartChange{
		{PartRuntime, []FactChange{{"runc", []string{"1.1.5"}, []string{"1.2.0"}}}},
		{PartControls, []FactChange{{"mount /usr", []string{}, []string{"read-only, from /usr"}}}},
		{PartCredentials, []FactChange{{"variable GH_TOKEN", []string{}, []string{"set"}}}},
	}
	d := Diff(older, newer)
	if diff := cmp.Diff(want, d.Parts); diff != "" || d.Worse || !d.Changed(PartRuntime) || d.Changed(PartImage) {
		t.Errorf("%+v\n%s", d, diff)
	}
}

func TestDifferenceAsJSON(t *testing.T) {
	older, newer := withResult(Result{}), withResult(Result{Verdict: Breached, Reason: "\u009b\u202e\x1b"})
	var out strings.Builder
	must(t, Diff(older, newer).Encode(&out))
	var back Difference
	must(t, json.Unmarshal([]byte(out.String()), &back))
	if diff := cmp.Diff(Diff(older, newer), &back); diff != "" || strings.ContainsAny(out.String(), "\u009b\u202e\x1b") {
		t.Errorf("%s\n%s", out.String(), diff)
	}
	for _, want := range []string{`"parts": []`, `"new_faults": []`, `"old": null`, `"direction": "worse"`} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %s in %s", want, out.String())
		}
	}
}
