package event

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// storage is what a log needs of its file.
type storage interface {
	io.WriteCloser
	Truncate(size int64) error
	Sync() error
}

const (
	// flushAt bounds the lines that are held back while more are waiting.
	flushAt = 64 << 10
	// roomForCounts is the room that is kept for the final counts of dropped events.
	roomForCounts = 1 << 10
)

// writer turns events into lines of the chain.
type writer struct {
	file     storage
	redact   func(string) string
	maxBytes int64

	// buffer has the lines that are in chained, but not yet in written.
	buffer           bytes.Buffer
	encoder          *json.Encoder
	chained, written Summary
	size             int64

	// tooFast and tooMany are the losses, in the queue and at the size limit, that no line tells of yet.
	tooFast, tooMany loss
	toldOfLimit      bool
}

func newWriter(file storage, redact func(string) string, maxBytes int64) (*writer, error) {
	w := &writer{file: file, redact: redact, maxBytes: maxBytes}
	w.encoder = json.NewEncoder(&w.buffer)
	w.encoder.SetEscapeHTML(false)
	w.chained.Run = rand.Text()
	if err := w.encoder.Encode(header{Format, w.chained.Run, time.Now().UTC()}); err != nil {
		return nil, err
	}
	w.chained.LastHash = hashOf(w.buffer.Bytes())
	return w, w.flush()
}

// ceiling is the size up to which events of a rank may fill the file.
func (w *writer) ceiling(r rank) int64 {
	return (w.maxBytes - roomForCounts) / 20 * [ranks]int64{routine: 16, violation: 18, alert: 19, milestone: 20}[r]
}

func (w *writer) write(events []Event, lost loss, isLast bool) error {
	for _, e := range events {
		if !w.chain(e, w.ceiling(rankOf(e))) {
			w.tooMany.add(e)
		}
		if w.buffer.Len() >= flushAt {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	w.tooFast.events += lost.events
	w.tooFast.violations += lost.violations
	// A full log says so once, and keeps its other counts for the end: they too could flood it.
	ceiling := w.ceiling(routine)
	if isLast {
		ceiling = w.maxBytes
	}
	w.tell(&w.tooFast, "they came faster than the log could write them", ceiling)
	if w.tooMany.events > 0 && !w.toldOfLimit {
		w.toldOfLimit, ceiling = true, max(ceiling, w.ceiling(milestone))
	}
	w.tell(&w.tooMany, "the log is near its size limit", ceiling)
	return w.flush()
}

// tell adds a line for a loss, if there is one and the line fits.
func (w *writer) tell(l *loss, why string, ceiling int64) {
	if l.events == 0 {
		return
	}
	if l.violations > 0 {
		why += fmt.Sprintf("; violations among them: %d", l.violations)
	}
	if w.chain(Event{Time: time.Now(), Kind: Dropped, Subject: "log", Detail: why, Count: l.events}, ceiling) {
		*l = loss{}
	}
}

// chain adds a line for e, unless that would take the file past ceiling.
func (w *writer) chain(e Event, ceiling int64) bool {
	start := w.buffer.Len()
	if w.size+int64(start) >= ceiling {
		return false
	}
	line := link{w.chained.LastHash, w.chained.Events + 1, e.Clean(w.redact)}
	if year := line.Time.Year(); year < 0 || year > 9999 {
		line.Time = time.Now().UTC() // JSON has no form for it
	}
	if err := w.encoder.Encode(line); err != nil || w.size+int64(w.buffer.Len()) > ceiling {
		w.buffer.Truncate(start)
		return false
	}
	w.chained.extend(e, w.buffer.Bytes()[start:])
	return true
}

func (w *writer) flush() error {
	if w.buffer.Len() == 0 {
		return nil
	}
	n, err := w.buffer.WriteTo(w.file)
	if err != nil {
		// Without the torn line, what was written before still verifies. The first error is the one to tell.
		_ = w.file.Truncate(w.size)
		return err
	}
	w.size, w.written = w.size+n, w.chained
	return nil
}
