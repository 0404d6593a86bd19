package respond

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/record"
)

// recipient is a command or a webhook.
type recipient interface {
	deliver(ctx context.Context, notice []byte) error
}

type channel struct {
	name string
	to   recipient
}

// pace is how long an alerter waits.
type pace struct {
	// attempt bounds one try, and delivery all tries at one message.
	attempt, delivery time.Duration
	// retry is the pause after a first failure. It doubles.
	retry time.Duration
	// quiet is the pause after a first message, in which notices are folded. It doubles up to longestQuiet.
	quiet, longestQuiet time.Duration
}

const (
	maxAttempts = 3
	// NetworkTimeout is the longest that one message is tried.
	NetworkTimeout = 15 * time.Second
)

// Alerter sends notices to every alert, side by side.
type Alerter struct {
	vetted  *Vetted
	events  event.Sink
	pace    pace
	wakers  []chan struct{}
	closing chan struct{}
	giveUp  context.CancelCauseFunc
	working sync.WaitGroup

	mutex sync.Mutex
	// waiting has, for each channel, what it is yet to be told.
	waiting    []message
	latest     Notice
	deliveries []record.Delivery
}

// NewAlerter starts an alerter, which gives events an account of each delivery.
func NewAlerter(vetted *Vetted, events event.Sink) *Alerter {
	return newAlerter(vetted, events, pace{8 * time.Second, NetworkTimeout, 250 * time.Millisecond, time.Second, 5 * time.Minute})
}

func newAlerter(vetted *Vetted, events event.Sink, p pace) *Alerter {
	ctx, giveUp := context.WithCancelCause(context.Background())
	a := &Alerter{vetted: vetted, events: events, pace: p, closing: make(chan struct{}), giveUp: giveUp, waiting: make([]message, len(vetted.channels))}
	for i := range vetted.channels {
		wake := make(chan struct{}, 1)
		a.wakers = append(a.wakers, wake)
		a.working.Go(func() { a.serve(ctx, i, wake) })
	}
	return a
}

// Send never blocks. The first notice leaves at once, and a flood is folded into few messages.
// One act is told once, however many events it makes.
func (a *Alerter) Send(n Notice) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if n.continues(a.latest) {
		return
	}
	a.latest = n
	for i, wake := range a.wakers {
		a.waiting[i].fold(n)
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

// Close sends what is waiting, and returns every delivery. It takes at most twice NetworkTimeout, and
// gives up when ctx ends. Call it once, after the last Send.
func (a *Alerter) Close(ctx context.Context) []record.Delivery {
	defer context.AfterFunc(ctx, func() { a.giveUp(errors.New("given up at the end of the run")) })()
	close(a.closing)
	a.working.Wait()
	a.giveUp(nil)
	return slices.Clone(a.deliveries)
}

func (a *Alerter) serve(ctx context.Context, i int, wake <-chan struct{}) {
	defer a.flush(ctx, i)
	for quiet := a.pace.quiet; ; quiet = min(2*quiet, a.pace.longestQuiet) {
		select {
		case <-wake:
			a.flush(ctx, i)
		case <-a.closing:
			return
		}
		select {
		case <-time.After(quiet):
		case <-a.closing:
			return
		}
	}
}

func (a *Alerter) flush(ctx context.Context, i int) {
	a.mutex.Lock()
	m := a.waiting[i]
	a.waiting[i] = message{}
	a.mutex.Unlock()
	if m.Count == 0 {
		return
	}
	c := a.vetted.channels[i]
	attempts, err := a.deliver(ctx, c.to, m)
	d, now, action := record.Delivery{To: c.name, Attempts: attempts, Error: a.vetted.explain(err)}, time.Now(), "failed"
	if err == nil {
		d.Arrived, action = now.UTC(), "delivered"
	}
	a.mutex.Lock()
	a.deliveries = append(a.deliveries, d)
	a.mutex.Unlock()
	a.events(event.Event{Time: now, Kind: event.Alert, Subject: d.To, Action: action, Detail: d.Error})
}

func (a *Alerter) deliver(ctx context.Context, to recipient, m message) (attempts int, err error) {
	notice, err := m.encode(a.vetted.Redact)
	if err != nil {
		return 0, err
	}
	ctx, cancel := within(ctx, a.pace.delivery)
	defer cancel()
	for pause := a.pace.retry; ; pause *= 2 {
		attempt, cancel := within(ctx, a.pace.attempt)
		err = to.deliver(attempt, notice)
		cancel()
		answer, answered := errors.AsType[refusal](err)
		if attempts++; err == nil || attempts == maxAttempts || answered && !answer.mayPass() {
			return attempts, err
		}
		select {
		case <-time.After(max(pause, answer.retryAfter)):
		case <-ctx.Done():
			return attempts, err
		}
	}
}
