package event

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

// The bounds on a log's size.
const (
	defaultMaxBytes = 256 << 20
	leastMaxBytes   = 1 << 20
)

// Options shape a log.
type Options struct {
	// Redact removes the secrets from a text, before it is cut. It may be nil.
	Redact func(string) string
	// MaxBytes bounds the file: 256 MiB if it is 0, and at least 1 MiB.
	MaxBytes int64
}

// Log is an append-only, hash-chained file of events.
type Log struct {
	path   string
	queue  queue
	failed chan error
	// done is closed once summary and err are final.
	done    chan struct{}
	summary Summary
	err     error
}

// Create makes a log that only its owner can read. It refuses a path at which anything exists, a
// link included.
func Create(path string, options Options) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("create the event log %s: %w; a log is never replaced, so name another", path, fs.ErrExist)
	}
	if err != nil {
		return nil, fmt.Errorf("create the event log %s: %w", path, patherr.Cause(err))
	}
	log, err := start(path, file, options)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create the event log %s: %w", path, patherr.Cause(err)), file.Close(), os.Remove(path))
	}
	return log, nil
}

func start(path string, file storage, options Options) (*Log, error) {
	w, err := newWriter(file, options.Redact, max(cmp.Or(options.MaxBytes, defaultMaxBytes), leastMaxBytes))
	if err != nil {
		return nil, err
	}
	l := &Log{path: path, queue: queue{ready: make(chan struct{}, 1)}, failed: make(chan error, 1), done: make(chan struct{})}
	go l.drain(w)
	return l, nil
}

// Add is a Sink. An event for which there is no room is counted in a later line of the kind Dropped.
// One without a time gets the present, and one that comes after Close is ignored.
func (l *Log) Add(e Event) { l.queue.put(e) }

// Failed yields one error as soon as a write fails, as on a full disk. Nothing is logged after that.
func (l *Log) Failed() <-chan error { return l.failed }

// Close writes what is waiting. The summary is true of the file even beside an error. It may be
// called again.
func (l *Log) Close() (Summary, error) {
	l.queue.close()
	<-l.done
	return l.summary, l.err
}

func (l *Log) drain(w *writer) {
	defer close(l.done)
	var (
		events []Event
		lost   loss
		closed bool
		err    error
	)
	for !closed && err == nil {
		events, lost, closed = l.queue.take(events)
		err = w.write(events, lost, closed)
	}
	l.queue.close()
	l.report(err)
	l.report(w.file.Sync())
	l.report(w.file.Close())
	l.summary = w.written
}

// report keeps the first error.
func (l *Log) report(err error) {
	if err != nil && l.err == nil {
		l.err = fmt.Errorf("write the event log %s: %w", l.path, patherr.Cause(err))
		l.failed <- l.err
	}
}
