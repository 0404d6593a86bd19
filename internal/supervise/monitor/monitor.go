// Package monitor sees what a supervised workload does, from outside and without root, as events.
// A sensor only reports: it holds nothing up, and stops nothing.
package monitor

import (
	"bytes"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// Sensor is a source of events.
type Sensor struct {
	// Misses says what it cannot see, a line for each thing.
	Misses []string
	stops  []func()
}

// Close reports what is still queued, and then stops. It may be called twice.
func (s *Sensor) Close() {
	for _, stop := range s.stops {
		stop()
	}
}

// Decoy is a planted file and the token that only it holds.
type Decoy struct {
	Path  string
	Token token.Token
}

// reportTokens reports each decoy whose token is in data. Resolvers may change a name's case.
func reportTokens(sink event.Sink, decoys []Decoy, data []byte, where string) {
	if len(data) < token.Length {
		return
	}
	data = bytes.ToLower(data)
	for _, decoy := range decoys {
		if bytes.Contains(data, []byte(decoy.Token)) {
			sink(event.Event{
				Time: time.Now(), Kind: event.Decoy, Subject: decoy.Path, Action: "use", Route: event.Direct, Violation: true,
				Detail: "its token was in " + where,
			})
		}
	}
}

func dropped(source, why string, count uint64) event.Event {
	return event.Event{Time: time.Now(), Kind: event.Dropped, Subject: source, Detail: why, Count: count}
}
