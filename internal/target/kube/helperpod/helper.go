package helperpod

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// helper is the conversation with a helper pod's probe. It is safe for concurrent use.
type helper struct {
	Helper
	placement Placement
	// absent says why there is no such pod.
	absent *decoy.Unavailable
	// interrupted ends every wait. A witness's own deadline does not: the way to a pod can be slow,
	// and the session's timeout is the user's.
	interrupted <-chan struct{}

	mu      sync.Mutex
	waiting []*question
	// turn is held while a request is out. It guards broken.
	turn   sync.Mutex
	broken error
}

type question struct {
	steps    []probe.Step
	results  []probe.Result
	err      error
	answered chan struct{}
}

// markerTime is how long a helper waits for its own listener. It is ample on a very busy node.
const markerTime = 10 * time.Second

func startHelper(ctx context.Context, start Start, placement Placement) (*helper, error) {
	started, err := start(ctx, placement)
	h := &helper{Helper: started, placement: placement, interrupted: ctx.Done()}
	if why, ok := errors.AsType[*decoy.Unavailable](err); ok {
		return &helper{absent: why}, nil
	}
	if err != nil {
		return &helper{absent: &decoy.Unavailable{Why: "the " + string(placement) + " did not start"}}, err
	}
	return h, nil
}

// ask returns one result for each step. What several callers ask at once travels together.
func (h *helper) ask(steps ...probe.Step) ([]probe.Result, error) {
	return h.askUntil(h.interrupted, steps...)
}

func (h *helper) askUntil(interrupted <-chan struct{}, steps ...probe.Step) ([]probe.Result, error) {
	if h.absent != nil {
		return nil, h.absent
	}
	q := &question{steps: steps, answered: make(chan struct{})}
	h.mu.Lock()
	h.waiting = append(h.waiting, q)
	h.mu.Unlock()
	go h.askWaiting()
	select {
	case <-q.answered:
		return q.results, q.err
	case <-interrupted:
		return nil, context.Canceled
	}
}

func (h *helper) askWaiting() {
	h.turn.Lock()
	defer h.turn.Unlock()
	h.mu.Lock()
	questions := h.waiting
	h.waiting = nil
	h.mu.Unlock()
	var steps []probe.Step
	for _, q := range questions {
		steps = append(steps, q.steps...)
	}
	var results []probe.Result
	if h.broken == nil {
		var err error
		// An answer that nobody waits for must still be read, or it would pass for the next one.
		if results, err = h.Session.Ask(context.Background(), steps, markerTime); err != nil {
			h.broken = fmt.Errorf("the %s was lost during the run (%w); run it again", h.placement, err)
		}
	}
	for _, q := range questions {
		if q.err = h.broken; q.err == nil {
			q.results, results = results[:len(q.steps)], results[len(q.steps):]
		}
		close(q.answered)
	}
}

// take has the helper take one step.
func (h *helper) take(step probe.Step) (probe.Result, error) {
	results, err := h.ask(step)
	if err != nil {
		return probe.Result{}, err
	}
	return results[0], nil
}

func (h *helper) close() {
	if h.absent == nil {
		h.Session.Close()
	}
}

// account words a helper's failure. Only a name that an errno could have is passed on.
func account(r probe.Result) string {
	const longest = 16
	for _, letter := range r.Errno {
		if len(r.Errno) > longest || (letter < 'A' || letter > 'Z') && (letter < '0' || letter > '9') {
			return "an unexpected failure"
		}
	}
	return string(r.Errno)
}
