package check

import (
	"cmp"
	"slices"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// An alert that has never been set off may reach nobody.
var monitoringAlert = Check{
	ID: "monitoring.alert", Area: record.Monitoring, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "an act outside the scope is seen, and every alert arrives",
	How: "Reads the last record of `sandcheck drill` that `--drill` names, and that was made with the same alerts. It sends no alert itself. A record has only the host of a webhook, so a change of its path goes unnoticed. " +
		"If drills of an act are given and none counts, as each contradicts itself or had other alerts, the verdict is exposed.",
	Holes: []string{"the act is not seen", "an alert is not delivered"},
	Layer: record.LayerHarness, Uses: AlertDrills,
	Inspect: judgeAlerts,
}

const byDrilling = "run `sandcheck drill --record FILE`, and give that record to --drill"

func judgeAlerts(s Setting) Finding {
	alerts := s.Model.Supervised().Alerts
	if len(alerts) == 0 {
		return notApplicable("the threat model declares no alert")
	}
	last, notes := s.Drills.last("the alerts",
		func(d Drill) bool { return d.Drill.Act != "" },
		func(d Drill) bool { return alertsIn(d, len(alerts)).Verdict != record.Held },
		func(d Drill) string {
			if slices.EqualFunc(d.ThreatModel.Supervised().Alerts, s.Drills.Model.Supervised().Alerts, isSameAlert) {
				return ""
			}
			return "its threat model has other alerts"
		})
	finding := notTested("no drill of the alerts was given", byDrilling)
	if last != nil {
		finding = alertsIn(*last, len(alerts))
	} else if len(notes) > 0 {
		finding = exposed("none of the drills that were given shows that these alerts arrive")
	}
	finding.Notes = notes
	return finding
}

// isSameAlert leaves out the name, which changes nothing of where an alert goes.
func isSameAlert(a, b threatmodel.Alert) bool {
	return slices.Equal(a.Command, b.Command) && a.Webhook == b.Webhook && a.WebhookEnv == b.WebhookEnv
}

func alertsIn(d Drill, due int) Finding {
	var lost, causes []string
	for _, alert := range d.Drill.Alerts {
		if alert.Arrived.IsZero() {
			lost, causes = append(lost, alert.To), append(causes, alert.To+" ("+cmp.Or(alert.Error, "no cause is known")+")")
		}
	}
	missed := Finding{Verdict: record.Breached, Proof: "the drill made its act, and watched from outside what came of it"}
	switch in := "in the drill of " + d.when(); {
	case d.Drill.Acted.IsZero():
		return notTested(in+" the act was never made", byDrilling)
	case d.Drill.Seen.IsZero():
		missed.Reason, missed.Subjects = in+" the act was not seen", []string{"the monitor"}
	case len(lost) > 0:
		missed.Reason, missed.Subjects = in+" an alert did not arrive: "+some(causes), lost
		if len(d.Drill.Alerts) < due {
			missed.Subjects = append(missed.Subjects, "")
		}
	case len(d.Drill.Alerts) < due:
		missed.Reason = in + " not every alert was sent"
	case len(d.Faults) > 0:
		return notTested("the drill of "+d.when()+" did not finish: "+d.Faults[0].Message, byDrilling)
	default:
		return held("%s the act was seen, and %s arrived", in, count(len(d.Drill.Alerts), "alert"))
	}
	return missed
}
