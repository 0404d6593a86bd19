package evaluate

import (
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/record"
)

func wayWith(name string, verdicts ...record.Verdict) Way {
	w := Way{Name: name, Record: &record.Record{Name: name, Deviations: []string{"shared"}}}
	for _, verdict := range verdicts {
		w.Results = append(w.Results, record.Result{Verdict: verdict, Reason: "why", Attempts: []record.Attempt{{Verdict: record.Held, Ground: record.NoRoute}}})
	}
	return w
}

func TestWorstTakesEachChecksWorstResult(t *testing.T) {
	ways := []Way{
		wayWith("tight", record.Held, record.NotTested, record.Held, record.Exposed),
		wayWith("loose", record.Breached, record.Held, record.Held, record.Breached),
	}
	for range 2 {
		merged := Worst(ways)
		var got []string
		for _, result := range merged.Results {
			got = append(got, string(result.Verdict)+" "+result.Reason)
		}
		if want := []string{"breached through loose: why", "not-tested through tight: why", "held why", "breached through loose: why"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if merged.Name != "loose" || len(merged.Deviations) != 1 {
			t.Errorf("the record is that of %s, with the deviations %q", merged.Name, merged.Deviations)
		}
		if len(merged.Results[1].Attempts) > 0 {
			t.Error("an attempt rests on controls that the record does not show")
		}
		slices.Reverse(ways)
	}
}
