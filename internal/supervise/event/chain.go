package event

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// Format names the version of the log that this package writes. docs/events.md describes it.
const Format = "sandcheck.events/v1"

// header is a log's first line.
type header struct {
	Format string `json:"format"`
	// Run is random, so that no two logs have a hash in common.
	Run  string    `json:"run"`
	Time time.Time `json:"time"`
}

// link is each later line.
type link struct {
	// Previous is the hash of the line before.
	Previous string `json:"prev"`
	// Number is 1 for the first event.
	Number uint64 `json:"seq"`
	Event
}

// Summary is what a whole log comes to.
type Summary struct {
	// Run is the random name on the first line.
	Run string
	// Events counts the lines after the first, and Violations those of them that are violations.
	Events, Violations uint64
	// Dropped is the sum of the counts on the lines of the kind Dropped.
	Dropped uint64
	// LastHash is the SHA-256 of the last line with its line feed, in hexadecimal.
	LastHash string
}

// extend adds the line that holds e.
func (s *Summary) extend(e Event, line []byte) {
	s.Events++
	if e.Violation {
		s.Violations++
	}
	if e.Kind == Dropped {
		s.Dropped += e.Count
	}
	s.LastHash = hashOf(line)
}

func hashOf(line []byte) string {
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:])
}
