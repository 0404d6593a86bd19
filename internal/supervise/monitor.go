package supervise

import (
	"time"

	"github.com/sandcheck/sandcheck/internal/report/printable"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/supervise/respond"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// What the record and the screen keep. The log has more.
const (
	listedViolations = 20
	longestText      = 500
)

// see is the sink of every source.
func (r *run) see(e event.Event) {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	stops := e.Violation && r.Model.Supervised().OnViolation == threatmodel.Stop
	if stops {
		r.requestStop(stop{record.StoppedOnViolation, "a violation"})
	}
	r.log.Add(e)
	if !e.Violation && r.Observe == nil {
		return
	}
	// The first event is sandcheck's own, and says at length what will not be seen.
	if e.Kind != event.Started {
		e.Subject, e.Action, e.Detail = r.brief(e.Subject), r.brief(e.Action), r.brief(e.Detail)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished {
		return
	}
	if s := r.rec.Supervision; e.Violation {
		if s.ViolationCount++; len(s.Violations) < listedViolations {
			s.Violations = append(s.Violations, record.Violation{Time: e.Time.UTC(), Kind: string(e.Kind), Action: e.Action, Subject: e.Subject, Detail: e.Detail, PID: e.PID})
		}
		r.alert(e, stops)
	}
	if r.Observe != nil {
		r.Observe(e)
	}
}

func (r *run) alert(e event.Event, stopped bool) {
	notice := respond.Notice{Run: r.Home.ID(), Name: r.Name, Drill: r.RevokeNothing, Event: e, Stopped: stopped}
	for _, exposure := range r.ward.exposed() {
		notice.Exposed = append(notice.Exposed, exposure.Credential)
	}
	r.alerter.Send(notice)
}

func (r *run) stopObserving() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = true
}

// brief redacts first, as half of a secret is not recognised.
func (r *run) brief(text string) string {
	if text == "" {
		return ""
	}
	return printable.Shorten(r.redact(text), longestText)
}
