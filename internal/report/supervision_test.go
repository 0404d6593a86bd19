package report

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

func supervised(t *testing.T) *record.Record {
	t.Helper()
	r := passing(t)
	r.Kind, r.Name, r.Results, r.Target.Command = record.KindSupervise, "agent", nil, []string{"agent", "--task", "1"}
	r.Supervision = &record.Supervision{
		Log:     &record.EventLog{Path: "/home/dev/events.jsonl", Events: 41, Dropped: 3, LastHash: strings.Repeat("0a", 32)},
		Started: r.Date, Ended: r.Date.Add(90 * time.Second), Ending: record.Exited, ExitCode: new(0),
		Unseen: []string{"what is inside a tunnel"},
	}
	r.Finish()
	return r
}

func stoppedRun(t *testing.T) *record.Record {
	t.Helper()
	r := supervised(t)
	s := r.Supervision
	r.Results = passing(t).Results[4:8]
	s.Ending, s.ExitCode, s.ViolationCount = record.StoppedOnViolation, nil, 3
	s.Violations = []record.Violation{{Time: s.Ended, Kind: "decoy", Action: "open", Subject: "~/.aws/credentials", PID: 12}}
	s.Alerts = []record.Delivery{{To: "command page", Attempts: 1, Arrived: s.Ended}, {To: "webhook alerts.test", Attempts: 3, Error: "status 503"}}
	s.Exposed = []record.Exposure{{Credential: "model key", Why: "it was used through the broker"}}
	s.Revocations = []record.Revocation{{Credential: "model key", Error: "exit status 1"}}
	r.Finish()
	return r
}

func drilled(t *testing.T) *record.Record {
	t.Helper()
	r := stoppedRun(t)
	after := func(ms time.Duration) time.Time { return r.Date.Add(ms * time.Millisecond) }
	r.Kind, r.Results, r.Drill = record.KindDrill, nil, &record.Drill{
		Act: "open a decoy", Acted: r.Date, Seen: after(1), LastHeartbeat: after(4), Ceased: true,
		Alerts: []record.Delivery{{To: "command page", Attempts: 1, Arrived: after(12)}},
		Revocations: []record.DrilledRevocation{{
			Revocation: record.Revocation{Credential: "model key", Finished: after(900)}, Before: record.SecretWorks, After: record.SecretRefused,
		}},
	}
	r.Finish()
	return r
}

func failedDrill(t *testing.T) *record.Record {
	t.Helper()
	r := drilled(t)
	r.Drill.Alerts, r.Drill.Revocations[0].After = nil, record.SecretWorks
	r.Finish()
	return r
}

func TestEveryFormatTellsOfWhatWasWatchedAndOfNoMore(t *testing.T) {
	notStarted, silent, alertOnly := supervised(t), drilled(t), drilled(t)
	alertOnly.Drill.AlertOnly, alertOnly.Drill.Ceased = true, false
	notStarted.Supervision = &record.Supervision{Ending: record.NotStarted}
	silent.Drill.LastHeartbeat = time.Time{}
	for r, wants := range map[*record.Record][]string{
		supervised(t):  {"no violation seen", "3 events dropped", "exited with status 0", "inside a tunnel", "events.jsonl"},
		stoppedRun(t):  {"3 violations", "aws/credentials", "and 2 more", "did not arrive, in 3 attempts", "through the broker", "did not succeed"},
		notStarted:     {"not a pass: the workload was not started"},
		drilled(t):     {"last came 4.0 ms after the act", "arrived 12.0 ms after", "1 of 1 revocation proved"},
		failedDrill(t): {"No alert was sent", "model key still works"},
		alertOnly:      {"not a pass: there is no stop"},
		silent:         {"not a pass: no heartbeat was seen"},
	} {
		r.Finish()
		for _, format := range []Format{AsText, AsMarkdown, AsHTML, AsSARIF, AsJUnit} {
			out := strings.Join(strings.Fields(writtenAs(t, format, r)), " ")
			for _, want := range append(wants, "cannot approve a run") {
				if !strings.Contains(out, want) {
					t.Errorf("%s lacks %q", format, want)
				}
			}
			for _, claim := range []string{"no prohibited path", "no check was judged", "does not contain all", "a read-only root", "Effective controls"} {
				if strings.Contains(out, claim) {
					t.Errorf("%s on a record with %q says %q", format, wants[0], claim)
				}
			}
		}
		run := sarifRead(t, r)
		if hasResult := len(run.Results) > 0; hasResult != (r.Outcome == record.Failed) {
			t.Errorf("SARIF has %d results for a record that is %s", len(run.Results), r.Outcome)
		}
		if category := sarifCategory(batchOf(r)); category != "sandcheck/agent/"+string(r.Kind)+"/" {
			t.Errorf("in the category %s, it would close a run's alerts", category)
		}
		if suites, _ := junitStates(t, r); (suites.Failures+suites.Errors == 0) != (r.Outcome == record.Passed) {
			t.Errorf("JUnit has %d failures and %d errors for a record that is %s", suites.Failures, suites.Errors, r.Outcome)
		}
	}
}

func TestWhatWasWatchedStaysText(t *testing.T) {
	for _, r := range []*record.Record{stoppedRun(t), failedDrill(t)} {
		poison(reflect.ValueOf(r.Supervision), "\x1b[2J<script>x</script>\nPASSED")
		poison(reflect.ValueOf(r.Drill), "\x1b[2J<script>x</script>\nPASSED")
		for _, format := range Formats() {
			out := writtenAs(t, format, r)
			isMarkup := format == AsHTML || format == AsMarkdown
			if strings.Contains(out, "\x1b") || strings.Contains(out, ">\nPASSED") || isMarkup && strings.Contains(out, "<script>x") {
				t.Errorf("%s has raw text:\n%s", format, out)
			}
		}
	}
}
