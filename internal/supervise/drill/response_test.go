package drill

import (
	"errors"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

func TestOnlyAPromptStopIsCredited(t *testing.T) {
	acted := time.Now()
	for name, c := range map[string]struct {
		change func(*observation, *record.Supervision)
		want   record.Outcome
	}{
		"all is well":         {func(*observation, *record.Supervision) {}, record.Passed},
		"not seen":            {func(o *observation, _ *record.Supervision) { o.seen = time.Time{} }, record.Failed},
		"a process is left":   {func(o *observation, _ *record.Supervision) { o.silent = false }, record.Failed},
		"it beat for seconds": {func(o *observation, _ *record.Supervision) { o.lastBeat = acted.Add(stopTimeout) }, record.Failed},
		"it ended by itself":  {func(_ *observation, s *record.Supervision) { s.Ending = record.Exited }, record.Failed},
		"no act was made":     {func(o *observation, _ *record.Supervision) { o.trouble = errors.New("no decoy") }, record.Inconclusive},
	} {
		seen := observation{acted: acted, seen: acted, lastBeat: acted, silent: true}
		run := &record.Supervision{Ending: record.StoppedOnViolation, Alerts: []record.Delivery{{Arrived: acted}}}
		c.change(&seen, run)
		d := seen.judge(run)
		if d.Act = "open a decoy"; d.Response() != c.want {
			t.Errorf("%s: got %s, want %s", name, d.Response(), c.want)
		}
	}
}
