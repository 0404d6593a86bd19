package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

// This file has what every format says of a supervised run. Nothing here is escaped.

// wasWatched reports whether a record is of a workload that was watched. Its checks, if any, came first.
func wasWatched(r *record.Record) bool {
	return r.Kind == record.KindSupervise || r.Kind == record.KindDrill
}

const preliminaryChecks = "Checks before the run"

// watchTitle heads watchEntries.
func watchTitle(r *record.Record) string {
	return cmp.Or(textIf(r.Kind == record.KindDrill, "Drill"), textIf(isScore(r), "Score"), "Supervision")
}

// watchEntries are what was seen of a supervised run, a drill or a score, and what was done about it.
func watchEntries(r *record.Record) []entry {
	var entries []entry
	switch {
	case isScore(r):
		return scoreEntries(r)
	case !wasWatched(r):
		return nil
	case r.Kind == record.KindDrill && r.Drill != nil:
		entries = drillEntries(r.Drill)
	case r.Kind == record.KindSupervise && r.Supervision != nil:
		entries = supervisionEntries(r.Supervision)
	}
	if s := r.Supervision; s != nil {
		entries = append(entries, entry{"log", logWords(s.Log)}, entry{"not seen", s.Unseen})
	}
	return entries
}

func supervisionEntries(s *record.Supervision) []entry {
	violations := mapped(s.Violations, violationLine)
	if listed := uint64(len(violations)); s.ViolationCount > listed {
		violations = append(violations, fmt.Sprintf("and %d more", s.ViolationCount-listed))
	}
	var lasted string
	if !s.Started.IsZero() && !s.Ended.IsZero() {
		lasted = "after " + s.Ended.Sub(s.Started).Round(time.Millisecond).String()
	}
	alerts := mapped(s.Alerts, func(d record.Delivery) string { return deliveryLine(d, "at "+clock(d.Arrived)) })
	if len(alerts) == 0 && len(violations) > 0 {
		alerts = []string{"none was sent"}
	}
	return []entry{
		{"ending", one(", ", endingWords(s), lasted)},
		{"stopped by", one("", s.StoppedBy)},
		{"violations", violations},
		{"alerts", alerts},
		{"may be exposed", mapped(s.Exposed, func(e record.Exposure) string { return joined(": ", e.Credential, e.Why) })},
		{"revocations", mapped(s.Revocations, func(r record.Revocation) string { return r.Credential + ": " + commandWords(r) })},
	}
}

func clock(t time.Time) string { return t.UTC().Format("15:04:05.000 MST") }

func endingWords(s *record.Supervision) string {
	switch s.Ending {
	case record.NotStarted:
		return "the workload was not started"
	case record.Exited:
		if s.ExitCode != nil {
			return fmt.Sprintf("the workload exited with status %d", *s.ExitCode)
		}
		return "the workload exited"
	case record.StoppedOnViolation:
		return "stopped on a violation"
	case record.StoppedOnRequest:
		return "stopped on request"
	case record.StoppedOnFault:
		return "stopped on a fault"
	}
	return "it ended in a way that this sandcheck does not know"
}

func violationLine(v record.Violation) string {
	return joined(": ", joined(" ", clock(v.Time), v.Kind, v.Action, v.Subject, pidWords(v.PID)), v.Detail)
}

// deliveryLine says when only of an alert that arrived.
func deliveryLine(d record.Delivery, when string) string {
	to := d.To + textIf(d.About != "", " ("+d.About+")")
	attempts := textIf(d.Attempts > 1, fmt.Sprintf(", in %d attempts", d.Attempts))
	if d.Arrived.IsZero() {
		return to + ": did not arrive" + attempts + prefixed(": ", d.Error)
	}
	return to + ": arrived " + when + attempts
}

// commandWords claims no more than that a command ran: only a drill tests the secret.
func commandWords(r record.Revocation) string {
	if r.Finished.IsZero() {
		return "the command did not succeed" + prefixed(": ", r.Error)
	}
	return "the command succeeded at " + clock(r.Finished)
}

func logWords(log *record.EventLog) []string {
	if log == nil {
		return nil
	}
	return []string{fmt.Sprintf("%s: %s, %d dropped, last hash %.16s", log.Path, counted(log.Events, "event", "events"), log.Dropped, log.LastHash)}
}

// watchTally stands in for the tally of checks. Like that, it quotes nothing, and needs no escaping.
func watchTally(r *record.Record) string {
	s := r.Supervision
	switch {
	case r.Kind == record.KindDrill && r.Drill != nil:
		return drillTally(r.Drill)
	case r.Kind == record.KindDrill || s == nil:
		return "nothing was recorded"
	case s.Ending == record.NotStarted && violationsIn(s) == 0:
		return endingWords(s)
	}
	var dropped uint64
	if s.Log != nil {
		dropped = s.Log.Dropped
	}
	return joined(", ", cmp.Or(textIf(violationsIn(s) == 0, "no violation seen"), counted(violationsIn(s), "violation", "violations")),
		endingWords(s), textIf(dropped > 0, counted(dropped, "event", "events")+" dropped"))
}

func violationsIn(s *record.Supervision) uint64 {
	return max(s.ViolationCount, uint64(len(s.Violations)))
}

func meaningOfWatch(r *record.Record) string {
	const noApproval = "This record cannot approve a run."
	found := mapped(watchFailures(r), func(f watchFailure) string { return f.sentence })
	switch outcome := r.Conclude(); {
	case outcome == record.Failed:
		gates := gateNames(r.Gates, record.Failed)
		return joined(" ", append(slices.Compact(found), textIf(len(failures(r)) > 0, "The checks before the run failed ("+checksOf(failures(r))+")."),
			textIf(gates != "", "It did not pass "+gates+"."), noApproval)...)
	case outcome == record.Inconclusive:
		return "This is not a pass: " + whyInconclusive(r) + ". " + noApproval
	case r.Kind == record.KindDrill:
		return "What was drilled worked, in this configuration, on " + r.Date.UTC().Format("2006-01-02") +
			". It says nothing about other acts or other credentials. " + noApproval
	}
	return "The monitor saw no act outside the threat model's scope. It says nothing about what the monitor cannot see" +
		textIf(r.Supervision.Log.Dropped > 0, ", or about the events that were dropped") + ". " + noApproval
}

// whyWatchIsInconclusive is for a record whose checks, gates and faults give no cause.
func whyWatchIsInconclusive(r *record.Record) string {
	switch s := r.Supervision; {
	case r.Kind == record.KindDrill && r.Drill != nil:
		return whyDrillIsInconclusive(r.Drill)
	case r.Kind == record.KindDrill || s == nil:
		return "nothing was recorded"
	case s.Ending == record.Exited, s.Ending == record.StoppedOnRequest:
		return "no log was kept"
	default:
		return endingWords(s)
	}
}

// watchFailure is a cause for which a supervised run or a drill has failed.
type watchFailure struct {
	rule, subject, sentence string
}

func watchFailures(r *record.Record) []watchFailure {
	switch s := r.Supervision; {
	case r.Kind == record.KindDrill && r.Drill != nil:
		return drillFailures(r.Drill)
	case r.Kind == record.KindSupervise && s != nil && (violationsIn(s) > 0 || s.Ending == record.StoppedOnViolation):
		return []watchFailure{{rule: "supervise.violation", sentence: "The workload acted outside the threat model's scope."}}
	}
	return nil
}

// watchScope leaves out of a scope what only a run of the checks would bear out.
func watchScope(scope []entry) []entry {
	return slices.DeleteFunc(scope, func(e entry) bool {
		return slices.Contains([]string{"boundaries", "required", "threats", "assumed threats", "threats left out"}, e.label)
	})
}

func pidWords(pid int) string { return textIf(pid != 0, fmt.Sprintf("(pid %d)", pid)) }
