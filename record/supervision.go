package record

import (
	"fmt"
	"time"
)

// Supervision is what was seen of a supervised run, and what was done about it. The results beside
// it, if any, are those of the checks that were made before the workload started.
type Supervision struct {
	// Log is nil if no log was made.
	Log *EventLog `json:"log,omitempty"`
	// Started is when the workload did, and is zero if it never did.
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Ending  Ending    `json:"ending"`
	// ExitCode is the workload's own, and nil if it is not known.
	ExitCode *int `json:"exit_code,omitempty"`
	// StoppedBy says who asked for a stop, and how.
	StoppedBy string `json:"stopped_by,omitempty"`
	// ViolationCount counts every violation, and Violations has the first few.
	ViolationCount uint64      `json:"violation_count"`
	Violations     []Violation `json:"violations,omitempty"`
	Alerts         []Delivery  `json:"alerts,omitempty"`
	// Exposed are the credentials that may have been exposed.
	Exposed     []Exposure   `json:"exposed,omitempty"`
	Revocations []Revocation `json:"revocations,omitempty"`
	// Unseen says what the monitor could not see in this run, one sentence each.
	Unseen []string `json:"unseen,omitempty"`
}

// EventLog ties a record to the hash-chained log of its run.
type EventLog struct {
	// Path is absolute.
	Path string `json:"path"`
	// Events counts the lines after the first.
	Events uint64 `json:"events"`
	// Dropped counts the events that the log says were lost.
	Dropped uint64 `json:"dropped"`
	// LastHash is the SHA-256 of the last line, in hexadecimal.
	LastHash string `json:"last_hash" redact:"-"`
}

// Ending is how a supervised run ended.
type Ending string

// The endings.
const (
	// NotStarted means that the workload was never run.
	NotStarted Ending = "not-started"
	// Exited means that the workload ended by itself.
	Exited             Ending = "exited"
	StoppedOnViolation Ending = "stopped-on-violation"
	// StoppedOnRequest means that a person or a signal asked for the stop.
	StoppedOnRequest Ending = "stopped-on-request"
	// StoppedOnFault means that sandcheck could not go on supervising.
	StoppedOnFault Ending = "stopped-on-fault"
)

// Violation is an act outside the threat model's scope, in the words of its event in the log.
// Its texts are untrusted.
type Violation struct {
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind" redact:"-"`
	Action  string    `json:"action,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Detail  string    `json:"detail,omitempty"`
	PID     int       `json:"pid,omitempty"`
}

// Delivery is what became of one alert to one receiver.
type Delivery struct {
	// To names the receiver without any secret: "command PROGRAM" or "webhook HOST".
	To string `json:"to"`
	// About says what the alert told of.
	About    string `json:"about,omitempty"`
	Attempts int    `json:"attempts"`
	// Arrived is when the receiver took it, and is zero if it never did.
	Arrived time.Time `json:"arrived,omitzero"`
	// Error is why the last attempt failed.
	Error string `json:"error,omitempty"`
}

// Exposure names a credential that may have been exposed.
type Exposure struct {
	Credential string `json:"credential"`
	Why        string `json:"why,omitempty"`
}

// Revocation is one run of a credential's revocation command.
type Revocation struct {
	Credential string `json:"credential"`
	// Finished is when the command succeeded, and is zero if it did not.
	Finished time.Time `json:"finished,omitzero"`
	Error    string    `json:"error,omitempty"`
}

func (s *Supervision) outcome() Outcome {
	switch {
	case s == nil:
		return Inconclusive
	case s.ViolationCount > 0, len(s.Violations) > 0, s.Ending == StoppedOnViolation:
		return Failed
	case s.Log != nil && (s.Ending == Exited || s.Ending == StoppedOnRequest):
		return Passed
	}
	return Inconclusive
}

func (s *Supervision) contradictions() []string {
	var found []string
	if s.ViolationCount < uint64(len(s.Violations)) {
		found = append(found, fmt.Sprintf("it counts %d violations, but lists %d", s.ViolationCount, len(s.Violations)))
	}
	if s.Ending == StoppedOnViolation && s.ViolationCount == 0 {
		found = append(found, "the run was stopped on a violation, but none is counted")
	}
	if s.Log == nil && (s.Ending == Exited || s.Ending == StoppedOnViolation) {
		found = append(found, "the workload ran, but no log is named")
	}
	return found
}
