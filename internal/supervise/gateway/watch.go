package gateway

import (
	"io"
	"net/http"
	"sync"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

const (
	// maxUnwatched bounds the bytes of all replies that wait for Config.Watch.
	maxUnwatched = 64 << 20
	// watchCost is charged for each reply, so that watchers which never return are bounded too.
	watchCost = 16 << 10
)

type readCloser struct {
	io.Reader
	io.Closer
}

// watched returns a body whose bytes are copied to Config.Watch as they are read.
func (g *Gateway) watched(path string, header http.Header, body io.Reader, closer io.Closer) io.ReadCloser {
	if g.config.Watch == nil {
		return readCloser{body, closer}
	}
	w := &watch{gateway: g, path: path, body: closer, more: make(chan struct{}, 1)}
	if !w.reserve(watchCost) {
		return readCloser{body, closer}
	}
	header = header.Clone()
	g.busy.Go(func() {
		defer g.unwatched.Add(-watchCost)
		w.feed(header)
		for range w.more {
			w.take()
		}
		w.take()
	})
	return readCloser{io.TeeReader(body, w), w}
}

// watch is the queue between a reply and its watcher.
type watch struct {
	gateway *Gateway
	path    string
	body    io.Closer
	// more is signalled when the queue grows, and closed with the body.
	more chan struct{}

	mu     sync.Mutex
	queue  []byte
	lost   bool
	closed bool
}

func (w *watch) reserve(n int) bool {
	if w.gateway.unwatched.Add(int64(n)) <= maxUnwatched {
		return true
	}
	w.gateway.unwatched.Add(-int64(n))
	w.lose("the watcher fell behind")
	return false
}

// lose gives up the rest of the reply, since one with a gap could be misread.
func (w *watch) lose(why string) {
	w.mu.Lock()
	known := w.lost
	w.lost = true
	w.mu.Unlock()
	if !known {
		w.gateway.emit(event.Event{
			Kind: event.Dropped, Route: event.Brokered, Subject: w.path, Count: 1,
			Detail: "the rest of a reply was not read for tool calls: " + why,
		})
	}
}

// Write never waits for the watcher, and never fails.
func (w *watch) Write(p []byte) (int, error) {
	if !w.reserve(len(p)) {
		return len(p), nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lost || w.closed {
		w.gateway.unwatched.Add(-int64(len(p)))
		return len(p), nil
	}
	w.queue = append(w.queue, p...)
	select {
	case w.more <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (w *watch) Close() error {
	w.mu.Lock()
	if !w.closed {
		w.closed = true
		close(w.more)
	}
	w.mu.Unlock()
	return w.body.Close()
}

func (w *watch) take() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	data := w.queue
	w.queue = nil
	w.gateway.unwatched.Add(-int64(len(data)))
	return data
}

// feed returns when the reply has ended, or the watcher wants no more.
func (w *watch) feed(header http.Header) {
	defer func() {
		if recover() != nil {
			w.lose("the watcher failed")
		}
	}()
	watcher := w.gateway.config.Watch(w.path, header)
	if watcher == nil {
		return
	}
	defer watcher.Close()
	for open := true; open; {
		_, open = <-w.more
		if data := w.take(); len(data) > 0 {
			if _, err := watcher.Write(data); err != nil {
				w.lose("the watcher failed")
				return
			}
		}
	}
}
