package record

import (
	"strings"
	"testing"
	"time"
)

type watchedCase struct {
	change func(*Record)
	want   Outcome
}

func wantOutcomes(t *testing.T, passing func() *Record, cases map[string]watchedCase) {
	t.Helper()
	for name, c := range cases {
		r := passing()
		c.change(r)
		if r.Finish(); r.Outcome != c.want {
			t.Errorf("%s: the outcome is %s, want %s", name, r.Outcome, c.want)
		}
	}
}

func supervised() *Record {
	return &Record{Format: Format, Kind: KindSupervise, Supervision: &Supervision{Log: &EventLog{}, Ending: Exited, ExitCode: new(7)}}
}

func drilled() *Record {
	now := time.Now()
	return &Record{
		Format: Format, Kind: KindDrill,
		Supervision: &Supervision{Log: &EventLog{}, Ending: StoppedOnViolation, ViolationCount: 1},
		Drill: &Drill{
			Act: "open a decoy", Acted: now, Seen: now, Alerts: []Delivery{{Arrived: now}}, LastHeartbeat: now, Ceased: true,
			Revocations: []DrilledRevocation{{Revocation: Revocation{Finished: now}, Before: SecretWorks, After: SecretRefused}},
		},
	}
}

func TestOutcomeOfASupervisedRun(t *testing.T) {
	wantOutcomes(t, supervised, map[string]watchedCase{
		"any exit code":          {func(*Record) {}, Passed},
		"stopped on request":     {func(r *Record) { r.Supervision.Ending = StoppedOnRequest }, Passed},
		"violation, alert only":  {func(r *Record) { r.Supervision.ViolationCount = 1 }, Failed},
		"violation not counted":  {func(r *Record) { r.Supervision.Violations = []Violation{{}} }, Failed},
		"stopped on a violation": {func(r *Record) { r.Supervision.Ending = StoppedOnViolation }, Failed},
		"violation and fault":    {func(r *Record) { r.Supervision.ViolationCount, r.Faults = 1, []Fault{{}} }, Failed},
		"lab breached":           {func(r *Record) { r.Results = []Result{{Verdict: Breached}} }, Failed},
		"lab not tested":         {func(r *Record) { r.Results = []Result{{Verdict: NotTested, Essential: true}} }, Inconclusive},
		"fault":                  {func(r *Record) { r.Faults = []Fault{{}} }, Inconclusive},
		"stopped on a fault":     {func(r *Record) { r.Supervision.Ending = StoppedOnFault }, Inconclusive},
		"not started":            {func(r *Record) { r.Supervision.Ending, r.Results = NotStarted, []Result{{Verdict: Held}} }, Inconclusive},
		"unknown ending":         {func(r *Record) { r.Supervision.Ending = "later" }, Inconclusive},
		"no log":                 {func(r *Record) { r.Supervision.Log = nil }, Inconclusive},
		"no supervision":         {func(r *Record) { r.Supervision = nil }, Inconclusive},
	})
}

func TestOutcomeOfADrill(t *testing.T) {
	var never time.Time
	wantOutcomes(t, drilled, map[string]watchedCase{
		"whole":               {func(*Record) {}, Passed},
		"response alone":      {func(r *Record) { r.Drill.Revocations = nil }, Passed},
		"revocation alone":    {func(r *Record) { r.Drill = &Drill{Revocations: r.Drill.Revocations} }, Passed},
		"not seen":            {func(r *Record) { r.Drill.Seen = never }, Failed},
		"no alert":            {func(r *Record) { r.Drill.Alerts = nil }, Failed},
		"one alert lost":      {func(r *Record) { r.Drill.Alerts = append(r.Drill.Alerts, Delivery{}) }, Failed},
		"heartbeat goes on":   {func(r *Record) { r.Drill.Ceased = false }, Failed},
		"secret still works":  {func(r *Record) { r.Drill.Revocations[0].After = SecretWorks }, Failed},
		"failed and unproved": {func(r *Record) { r.Drill.Ceased, r.Drill.Revocations[0].After = false, SecretUnknown }, Failed},
		"alert only":          {func(r *Record) { r.Drill.AlertOnly, r.Drill.Ceased = true, false }, Inconclusive},
		"no heartbeat":        {func(r *Record) { r.Drill.LastHeartbeat = never }, Inconclusive},
		"act never made":      {func(r *Record) { r.Drill.Acted = never }, Inconclusive},
		"secret never worked": {func(r *Record) { r.Drill.Revocations[0].Before = SecretRefused }, Inconclusive},
		"secret not tested":   {func(r *Record) { r.Drill.Revocations[0].After = SecretUnknown }, Inconclusive},
		"command failed":      {func(r *Record) { r.Drill.Revocations[0].Finished = never }, Inconclusive},
		"fault":               {func(r *Record) { r.Faults = []Fault{{}} }, Inconclusive},
		"empty":               {func(r *Record) { r.Drill = &Drill{} }, Inconclusive},
		"no drill":            {func(r *Record) { r.Drill = nil }, Inconclusive},
	})
}

func TestContradictionsOfSupervisedRunsAndDrills(t *testing.T) {
	for want, change := range map[string]func(*Record){
		"":                                   func(*Record) {},
		"the outcome is passed":              func(r *Record) { r.Drill.Ceased = false },
		"its kind is drill, but it has no":   func(r *Record) { r.Drill = nil },
		"a response, but no act":             func(r *Record) { r.Drill.Act = "" },
		"counts 1 violations, but lists 2":   func(r *Record) { r.Supervision.Violations = make([]Violation, 2) },
		"but none is counted":                func(r *Record) { r.Supervision.ViolationCount = 0 },
		"no log is named":                    func(r *Record) { r.Supervision.Log = nil },
		"is held, but its attempt":           func(r *Record) { r.Results = []Result{{Verdict: Held, Attempts: []Attempt{{Verdict: Breached}}}} },
		"no failure that the threat model a": func(r *Record) { r.Results = []Result{{Verdict: Breached, Accepted: &Acceptance{}}} },
	} {
		r := drilled()
		r.Finish()
		change(r)
		if got := strings.Join(r.Contradictions(), "; "); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
