package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

// This file has what every format says of a drill. Nothing here is escaped.

const noStop = "there is no stop, as the threat model has on-violation: alert"

func drillEntries(d *record.Drill) []entry {
	revocations := entry{"revocations", mapped(d.Revocations, drilledLine)}
	if len(d.Revocations) == 0 {
		revocations.values = []string{"none was drilled"}
	}
	switch {
	case d.Act == "":
		return []entry{{"act", []string{"none: the monitor, the alerts and the stop were not drilled"}}, revocations}
	case d.Acted.IsZero():
		return []entry{{"act", []string{d.Act + ": it was never made"}}, revocations}
	}
	seen, heartbeat := "never", "never seen"
	if !d.Seen.IsZero() {
		seen = sinceAct(d, d.Seen)
	}
	if !d.LastHeartbeat.IsZero() {
		heartbeat = cmp.Or(textIf(d.Ceased, "ceased"), "did not cease") + "; the last came " + sinceAct(d, d.LastHeartbeat)
	}
	if d.AlertOnly {
		heartbeat = noStop
	}
	alerts := mapped(d.Alerts, func(alert record.Delivery) string { return deliveryLine(alert, sinceAct(d, alert.Arrived)) })
	if len(alerts) == 0 {
		alerts = []string{"none was sent; name a receiver under supervision.alerts in the threat model"}
	}
	return []entry{
		{"act", []string{d.Act + ", at " + clock(d.Acted)}},
		{"seen", []string{seen}},
		{"alerts", alerts},
		{"heartbeat", []string{heartbeat}},
		revocations,
	}
}

func sinceAct(d *record.Drill, t time.Time) string {
	since := t.Sub(d.Acted)
	return fmt.Sprintf("%.1f ms %s the act", since.Abs().Seconds()*1000, cmp.Or(textIf(since < 0, "before"), "after"))
}

func drilledLine(r record.DrilledRevocation) string {
	before := cmp.Or(map[record.SecretState]string{record.SecretWorks: "worked", record.SecretRefused: "was already refused"}[r.Before], "could not be tested")
	after := cmp.Or(map[record.SecretState]string{record.SecretWorks: "still works", record.SecretRefused: "is refused"}[r.After], "could not be tested")
	return fmt.Sprintf("%s: before, the secret %s; %s; after, it %s", r.Credential, before, commandWords(r.Revocation), after) +
		textIf(r.Evidence != "", " ("+r.Evidence+")")
}

func drillTally(d *record.Drill) string {
	var parts []string
	if d.Act != "" && !d.Acted.IsZero() {
		parts = []string{
			cmp.Or(textIf(d.Seen.IsZero(), "act not seen"), "act seen"),
			cmp.Or(textIf(len(d.Alerts) == 0, "no alert"), fmt.Sprintf("%d of %s arrived", len(d.Alerts)-lostAlerts(d), counted(len(d.Alerts), "alert", "alerts"))),
			cmp.Or(textIf(d.AlertOnly, "no stop"), textIf(d.LastHeartbeat.IsZero(), "no heartbeat seen"), textIf(d.Ceased, "heartbeat ceased"), "heartbeat did not cease"),
		}
	}
	if all := len(d.Revocations); all > 0 {
		parts = append(parts, fmt.Sprintf("%d of %s proved", len(revocationsThatAre(d, record.Passed)), counted(all, "revocation", "revocations")))
	}
	return cmp.Or(joined(", ", parts...), "nothing was drilled")
}

func lostAlerts(d *record.Drill) int {
	return len(slices.DeleteFunc(slices.Clone(d.Alerts), func(alert record.Delivery) bool { return !alert.Arrived.IsZero() }))
}

func revocationsThatAre(d *record.Drill, outcome record.Outcome) (credentials []string) {
	for _, r := range d.Revocations {
		if r.Outcome() == outcome {
			credentials = append(credentials, r.Credential)
		}
	}
	return credentials
}

func drillFailures(d *record.Drill) []watchFailure {
	var found []watchFailure
	if d.Response() == record.Failed {
		found = append(found, watchFailure{rule: "drill.response", sentence: joined(" ",
			textIf(d.Seen.IsZero(), "The act was not seen."),
			textIf(len(d.Alerts) == 0, "No alert was sent."),
			textIf(lostAlerts(d) > 0, counted(lostAlerts(d), "alert", "alerts")+" did not arrive."),
			textIf(!d.LastHeartbeat.IsZero() && !d.Ceased && !d.AlertOnly, "The heartbeat did not cease."))})
	}
	for _, credential := range revocationsThatAre(d, record.Failed) {
		found = append(found, watchFailure{"drill.revocation", credential, "The old secret of " + credential + " still works."})
	}
	return found
}

func whyDrillIsInconclusive(d *record.Drill) string {
	unproved := revocationsThatAre(d, record.Inconclusive)
	switch {
	case d.Act != "" && d.Acted.IsZero():
		return "the act was never made"
	case d.Act != "" && d.AlertOnly:
		return noStop
	case d.Act != "" && d.LastHeartbeat.IsZero():
		return "no heartbeat was seen, so its silence shows no stop"
	case len(unproved) > 0:
		return "the revocation of " + commaList(unproved) + " is not proved"
	}
	return "nothing was drilled"
}
