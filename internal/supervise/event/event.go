// Package event describes what a supervised run does, and keeps that in a hash-chained log.
package event

import "time"

// Event is one thing that was seen from outside. Its texts may be the workload's, and are untrusted.
type Event struct {
	// Time is when it happened, as near as its source can tell.
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	// Subject is what it is about: HOST:PORT, a name, a path, a program, a tool or a credential's name.
	Subject string `json:"subject,omitempty"`
	// Action is what was done to the subject, in a word: "connect", "open", "read", "call".
	Action string `json:"action,omitempty"`
	// Decision is set where something could be let through.
	Decision Decision `json:"decision,omitempty"`
	// Route is set for the network.
	Route Route `json:"route,omitempty"`
	// Violation marks an act outside the threat model's scope.
	Violation bool `json:"violation,omitempty"`
	// Detail is the reason for a decision, a command line or a tool's arguments.
	Detail string `json:"detail,omitempty"`
	PID    int    `json:"pid,omitempty"`
	// Count is how many events a Dropped stands for.
	Count uint64 `json:"count,omitempty"`
}

// Kind is a kind of event.
type Kind string

// The kinds of event.
const (
	Started    Kind = "started"
	Network    Kind = "network"
	Lookup     Kind = "dns"
	Decoy      Kind = "decoy"
	Process    Kind = "process"
	ToolCall   Kind = "tool-call"
	Alert      Kind = "alert"
	Stop       Kind = "stop"
	Revocation Kind = "revocation"
	// Dropped stands for events that a source or the log could not keep up with.
	Dropped Kind = "dropped"
	Ended   Kind = "ended"
)

// Decision is what became of an attempt.
type Decision string

// The decisions.
const (
	Allowed Decision = "allowed"
	Refused Decision = "refused"
)

// Route is the way that a network attempt took.
type Route string

// The routes.
const (
	Direct   Route = "direct"
	Proxied  Route = "proxied"
	Brokered Route = "brokered"
)

// Sink takes events from any goroutine, and never blocks.
type Sink func(Event)
