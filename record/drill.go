package record

import "time"

// Drill is a rehearsal of the response to a violation, of revocations, or of both. The record's
// Supervision, if any, is that of the rehearsed run, whose violation is intended.
type Drill struct {
	// Act says what the harmless act was. It is empty in a drill of revocations alone.
	Act string `json:"act,omitempty"`
	// Acted is when the act was made, and Seen when the monitor saw it. Each is zero if it never was.
	Acted time.Time `json:"acted,omitzero"`
	Seen  time.Time `json:"seen,omitzero"`
	// Alerts has an entry for each receiver.
	Alerts []Delivery `json:"alerts,omitempty"`
	// LastHeartbeat is the workload's last sign of life, and is zero if it gave none.
	LastHeartbeat time.Time `json:"last_heartbeat,omitzero"`
	// AlertOnly says that the threat model chose to have no stop, so none was due or shown.
	AlertOnly bool `json:"alert_only,omitempty"`
	// Ceased says that the heartbeat was seen to end, and by the stop.
	Ceased      bool                `json:"ceased"`
	Revocations []DrilledRevocation `json:"revocations,omitempty"`
}

// DrilledRevocation is a revocation, with a test of the old secret on either side of it.
type DrilledRevocation struct {
	Revocation
	Before SecretState `json:"before"`
	After  SecretState `json:"after"`
	// Evidence is what the tests were answered.
	Evidence string `json:"evidence,omitempty"`
}

// SecretState is what a test of a secret showed.
type SecretState string

// The states of a secret.
const (
	SecretWorks   SecretState = "works"
	SecretRefused SecretState = "refused"
	// SecretUnknown means that no test was made, or that its answer was neither a yes nor a no.
	SecretUnknown SecretState = "unknown"
)

// Response judges the response to the act. It has passed if the act was seen, there is an alert, each
// alert arrived, and the heartbeat was seen and then ceased. Without an act, or with no stop to
// show, it is at best inconclusive.
func (d *Drill) Response() Outcome {
	if d.Act == "" || d.Acted.IsZero() {
		return Inconclusive
	}
	for _, alert := range d.Alerts {
		if alert.Arrived.IsZero() {
			return Failed
		}
	}
	switch {
	case d.Seen.IsZero(), len(d.Alerts) == 0:
		return Failed
	case d.LastHeartbeat.IsZero(), d.AlertOnly:
		// Silence shows a stop only after a sign of life.
		return Inconclusive
	case !d.Ceased:
		return Failed
	}
	return Passed
}

// Outcome is Passed if the secret worked before, the command succeeded, and the secret was then refused.
func (r DrilledRevocation) Outcome() Outcome {
	switch {
	case r.After == SecretWorks:
		return Failed
	case r.Before == SecretWorks && r.After == SecretRefused && !r.Finished.IsZero():
		return Passed
	}
	return Inconclusive
}

func (d *Drill) outcome() Outcome {
	if d == nil {
		return Inconclusive
	}
	outcome := Passed
	if d.Act != "" || len(d.Revocations) == 0 {
		outcome = d.Response()
	}
	for _, revocation := range d.Revocations {
		outcome = worse(outcome, revocation.Outcome())
	}
	return outcome
}

func (d *Drill) contradictions() []string {
	if d.Act == "" && (!d.Acted.IsZero() || !d.Seen.IsZero() || len(d.Alerts) > 0 || d.Ceased) {
		return []string{"the drill has a response, but no act"}
	}
	return nil
}
