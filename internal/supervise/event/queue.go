package event

import "sync"

// rank decides what gives way. Each rank has room of its own, in the queue and in the file, so a
// flood of one loses nothing of a higher one.
type rank int

const (
	routine rank = iota
	violation
	alert
	// milestone is for the few events that tell how a run began and ended.
	milestone
	ranks
)

func rankOf(e Event) rank {
	switch {
	case e.Kind == Started, e.Kind == Stop, e.Kind == Revocation, e.Kind == Ended:
		return milestone
	case e.Kind == Alert:
		return alert
	case e.Violation:
		return violation
	}
	return routine
}

const (
	// queueRoom is the bytes that the waiting events of one rank may take.
	queueRoom = 2 << 20
	// eventSize is about what an event takes beside its texts.
	eventSize = 160
)

// loss counts events that were dropped.
type loss struct{ events, violations uint64 }

func (l *loss) add(e Event) {
	if e.Kind == Dropped {
		l.events += e.Count
		return
	}
	l.events++
	if e.Violation {
		l.violations++
	}
}

// queue holds events, in order, until the writer takes them.
type queue struct {
	// ready has a value when there may be something to take.
	ready chan struct{}

	mu     sync.Mutex
	events []Event
	used   [ranks]int
	lost   loss
	closed bool
}

func (q *queue) put(e Event) {
	if e = e.detached(); e.Kind == Dropped {
		// A source that cannot tell how many it lost has lost at least one.
		e.Count = max(e.Count, 1)
	}
	r, size := rankOf(e), eventSize+len(e.Action)+len(e.Subject)+len(e.Detail)
	q.mu.Lock()
	switch {
	case q.closed:
	case q.used[r]+size > queueRoom:
		q.lost.add(e)
	default:
		q.events, q.used[r] = append(q.events, e), q.used[r]+size
	}
	q.mu.Unlock()
	q.wake()
}

func (q *queue) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.wake()
}

func (q *queue) wake() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// take waits for news, and empties the queue. It reuses the slice that it returned last.
func (q *queue) take(last []Event) (events []Event, lost loss, closed bool) {
	clear(last)
	<-q.ready
	q.mu.Lock()
	defer q.mu.Unlock()
	events, lost = q.events, q.lost
	q.events, q.lost, q.used = last[:0], loss{}, [ranks]int{}
	return events, lost, q.closed
}
