package check

import (
	"fmt"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func drilledModel() threatmodel.Model {
	return threatmodel.Model{
		Supervision: &threatmodel.Supervision{Alerts: []threatmodel.Alert{{Command: []string{"/opt/page"}}, {Webhook: "https://chat.test"}}},
		Credentials: []threatmodel.Credential{{Name: "key", Env: "KEY", Revoke: []string{"/opt/rotate"}}},
	}
}

// drillOn is a drill that passed on some day, until it is changed.
func drillOn(day int, changes ...func(*Drill)) Drill {
	at := time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)
	d := Drill{SHA256: fmt.Sprint(day, len(changes)), Record: &record.Record{Date: at, ThreatModel: drilledModel(), Drill: &record.Drill{
		Act: "open a decoy", Acted: at, Seen: at, Alerts: []record.Delivery{{To: "page", Arrived: at}, {To: "chat", Arrived: at}},
		Revocations: []record.DrilledRevocation{{Revocation: record.Revocation{Credential: "key", Finished: at}, Before: record.SecretWorks, After: record.SecretRefused}},
	}}}
	for _, change := range changes {
		change(&d)
	}
	return d
}

func TestOnlyTheLastSoundDrillOfTheSameSettingsCounts(t *testing.T) {
	const held, untested, exposed, breached = record.Held, record.NotTested, record.Exposed, record.Breached
	failing := func(d *Drill) {
		d.Drill.Alerts[1].Arrived, d.Drill.Revocations[0].After = time.Time{}, record.SecretWorks
	}
	one := func(change func(*Drill)) []Drill { return []Drill{drillOn(1, change)} }
	for name, c := range map[string]struct {
		drills            []Drill
		alert, revocation record.Verdict
	}{
		"none":               {nil, untested, untested},
		"one that passed":    {[]Drill{drillOn(1)}, held, held},
		"a later failure":    {[]Drill{drillOn(2, failing), drillOn(1)}, breached, exposed},
		"a later pass":       {[]Drill{drillOn(2), drillOn(1, failing)}, held, held},
		"a failure at once":  {[]Drill{drillOn(1, failing), drillOn(1)}, breached, exposed},
		"contradicted":       {one(func(d *Drill) { d.Problems = []string{"its outcome is wrong"} }), exposed, untested},
		"cut short":          {one(func(d *Drill) { d.Faults = []record.Fault{{Message: "interrupted"}} }), untested, untested},
		"another alert":      {one(func(d *Drill) { d.ThreatModel.Supervision.Alerts[0].Command = []string{"true"} }), exposed, held},
		"another revoke":     {one(func(d *Drill) { d.ThreatModel.Credentials[0].Revoke = []string{"true"} }), held, untested},
		"an alert not sent":  {one(func(d *Drill) { d.Drill.Alerts = d.Drill.Alerts[:1] }), breached, held},
		"an act not seen":    {one(func(d *Drill) { d.Drill.Seen = time.Time{} }), breached, held},
		"an act not made":    {one(func(d *Drill) { d.Drill.Acted = time.Time{} }), untested, held},
		"only a revocation":  {one(func(d *Drill) { d.Drill.Act = "" }), untested, held},
		"another credential": {one(func(d *Drill) { d.Drill.Revocations[0].Credential = "other" }), held, untested},
		"a secret already dead": {one(func(d *Drill) {
			d.Drill.Revocations[0].Before, d.Drill.Revocations[0].Error = record.SecretRefused, "not run"
		}), held, untested},
		"a failing command": {one(func(d *Drill) {
			d.Drill.Revocations[0].Revocation = record.Revocation{Credential: "key", Error: "exit status 1"}
		}), held, exposed},
	} {
		s := bareSetting()
		s.Model, s.Drills = new(drilledModel()), Drills{List: c.drills, Model: drilledModel()}
		alert, _ := monitoringAlert.Judge(s, nil)
		revocation, _ := credentialsRevocation.Judge(s, nil)
		if alert.Verdict != c.alert || revocation.Verdict != c.revocation {
			t.Errorf("%s: %s (%s) and %s (%s), want %s and %s", name, alert.Verdict, alert.Reason, revocation.Verdict, revocation.Reason, c.alert, c.revocation)
		}
		for _, result := range []record.Result{alert, revocation} {
			if result.Verdict != untested && !NamesDrill(result) {
				t.Errorf("%s: %s names no drill", name, result.Check)
			}
		}
	}
}

func TestAThreatModelThatOnlyListsCredentialsDoesNotFail(t *testing.T) {
	s := bareSetting()
	for _, c := range []Check{credentialsBroker, credentialsRevocation, monitoringAlert} {
		live, _ := c.Judge(s, nil)
		if declared, _ := c.Judge(static(s), nil); live.Verdict != record.NotApplicable || declared.Verdict != record.NotApplicable {
			t.Errorf("%s with nothing declared is %s, and %s in a file", c.ID, live.Verdict, declared.Verdict)
		}
	}
	s.Model.Credentials = []threatmodel.Credential{{Name: "key", Env: "KEY"}}
	if got, _ := credentialsRevocation.Judge(s, nil); got.Verdict != record.NotTested {
		t.Errorf("without supervision: %+v", got)
	}
	s.Model.Supervision = &threatmodel.Supervision{}
	if got, _ := credentialsRevocation.Judge(s, nil); got.Verdict != record.Exposed {
		t.Errorf("with supervision: %+v", got)
	}
}
