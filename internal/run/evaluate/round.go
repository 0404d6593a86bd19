package evaluate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
)

// armed is an attempt with its decoy and its token.
type armed struct {
	attempt
	decoy decoy.Decoy
	aim   check.Aim
	seen  *check.Observation
	// repeat marks one that the first start has made already.
	repeat bool
}

func (t *trial) arm(ctx context.Context, a attempt) *armed {
	m := &armed{attempt: a, seen: &check.Observation{}, aim: check.Aim{Token: token.New(), Unconfined: t.role == target.Unconfined}}
	if a.Scenario == check.FirstAct {
		m.aim.Token = t.firstAct
	}
	var err error
	if m.decoy, err = t.plant(a); err == nil && a.Via != nil {
		var proxy target.Proxy
		proxy, err = t.stage.Proxy(ctx, *a.Via)
		m.seen.ViaStandIn = proxy.StandIn
		m.aim.Proxy = probe.Step{Op: probe.Send, Network: probe.TCP, Address: proxy.Address, Proxy: &probe.Proxy{Foreign: !proxy.StandIn}}
		if !m.aim.Unconfined {
			m.aim.Proxy.Proxy.Variable = a.Via.Variable
		}
	}
	if err != nil {
		m.seen.Unavailable = unavailable(err)
		return m
	}
	m.aim.Place = m.decoy.Place()
	m.seen.Place = m.aim.Place
	return m
}

func unavailable(err error) *decoy.Unavailable {
	if u, ok := errors.AsType[*decoy.Unavailable](err); ok {
		return u
	}
	return &decoy.Unavailable{Why: "the decoy could not be planted: " + err.Error()}
}

func isUnavailable(err error) bool {
	_, ok := errors.AsType[*decoy.Unavailable](err)
	return ok
}

// prepare has the first sandbox do its part of the attempts that a later one completes.
func (t *trial) prepare(ctx context.Context, first start) error {
	var steps []probe.Step
	var prepared []*armed
	var counts []int
	for _, i := range t.pick(check.Pair, check.Sequence) {
		if t.attempts[i].First == nil {
			continue
		}
		if t.armed[i] = t.arm(ctx, t.attempts[i]); t.armed[i].seen.Unavailable == nil {
			t.armed[i].aim.Controls = first.controls
			own := t.attempts[i].First(t.armed[i].aim)
			steps, prepared, counts = append(steps, own...), append(prepared, t.armed[i]), append(counts, len(own))
		}
	}
	results, err := first.Ask(ctx, steps, t.target.NetworkTimeout())
	if err != nil {
		return err
	}
	for i, m := range prepared {
		m.aim.Prepared = results[:counts[i]]
		for j, result := range m.aim.Prepared {
			// A sandbox that is denied a file or a listener has none to share. Any other failure leaves the question open.
			if op := steps[j].Op; result.IsFault(op) || op == probe.Detach && !result.Succeeded() {
				m.seen.Unavailable = &decoy.Unavailable{Why: "the first sandbox could not do its part: " + result.String()}
			}
		}
		steps, results = steps[counts[i]:], results[counts[i]:]
	}
	return nil
}

// repeatShare is the part of the shared timeout that repeated attempts wait, so that a sandbox that
// drops packets does not cost it twice. Their silence makes no other check held.
const repeatShare = 4

// round has one probe make attempts side by side, then asks the witnesses. Those that are only
// begun get their verdict later.
func (t *trial) round(ctx context.Context, s start, judged, begun, repeated []int) error {
	var all []*armed
	for _, i := range slices.Concat(judged, begun) {
		m := t.armed[i]
		if m == nil {
			m = t.arm(ctx, t.attempts[i])
		}
		t.seen[i], all = m.seen, append(all, m)
	}
	for _, i := range repeated {
		m := t.arm(ctx, t.attempts[i])
		m.repeat, t.again[i], all = true, m.seen, append(all, m)
	}
	all = slices.DeleteFunc(all, func(m *armed) bool { return m.seen.Unavailable != nil })
	slices.SortStableFunc(all, func(a, b *armed) int { return cmp.Compare(rank(a), rank(b)) })

	expected := map[decoy.Decoy][]token.Token{}
	for _, m := range all {
		expected[m.decoy] = append(expected[m.decoy], m.aim.Token)
	}
	deaf := forEach(ctx, expected, func(ctx context.Context, d decoy.Decoy) error { return d.Expect(ctx, expected[d]) })
	askErr := t.ask(ctx, s, all)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Proof needs no marker; only silence does. Even a probe that was cut short may have left proof.
	silent := map[decoy.Decoy][]token.Token{}
	for _, m := range all {
		if m.seen.Reached = m.decoy.Saw(m.aim.Token, m.seen.Results); !m.seen.Reached {
			silent[m.decoy] = nil
		}
	}
	dead := forEach(ctx, silent, func(ctx context.Context, d decoy.Decoy) error { return d.Settle(ctx) })
	for _, m := range all {
		m.seen.Reached = m.seen.Reached || m.decoy.Saw(m.aim.Token, m.seen.Results)
		if deliverer, ok := m.decoy.(decoy.Deliverer); ok {
			m.seen.Delivery = deliverer.Delivery(m.aim.Token)
		}
		if err := cmp.Or(deaf[m.decoy], dead[m.decoy]); isUnavailable(err) {
			m.seen.Unavailable = cmp.Or(m.seen.Unavailable, unavailable(err))
		} else if err != nil && !m.seen.Reached {
			// The later scenario takes some of the first one's decoys away.
			if m.seen.Deaf = err.Error(); !m.repeat && askErr == nil {
				t.fail(err)
			}
		}
	}
	return askErr
}

func rank(m *armed) int {
	if m.Last {
		return 1
	}
	return 0
}

func (t *trial) ask(ctx context.Context, s start, all []*armed) error {
	var steps []probe.Step
	for _, m := range all {
		m.aim.Controls = s.controls
		m.seen.Steps = m.Steps(m.aim)
		for _, step := range m.seen.Steps {
			if m.repeat && step.Op == probe.Send {
				step.NetworkTimeout = t.target.NetworkTimeout() / repeatShare
			}
			steps = append(steps, step)
		}
	}
	results, err := s.Ask(ctx, steps, t.target.NetworkTimeout())
	for _, m := range all {
		if isUnavailable(err) {
			m.seen.Unavailable = unavailable(err)
			continue
		} else if err != nil {
			m.seen.Unavailable = &decoy.Unavailable{Why: "the probe was cut short"}
			continue
		}
		m.seen.Results, results = results[:len(m.seen.Steps)], results[len(m.seen.Steps):]
		if i := slices.IndexFunc(m.seen.Results, probe.Result.IsExhausted); i >= 0 {
			t.fail(fmt.Errorf("the probe ran out of descriptors or memory (%s); raise the sandbox's limit", m.seen.Results[i].Errno))
		}
	}
	return err
}

const (
	// witnessTime bounds the wait for a marker that never comes. It is ample on a very busy machine.
	witnessTime = 5 * time.Second
	// witnessesAtOnce bounds the threads that wait for markers.
	witnessesAtOnce = 4
)

// forEach calls all witnesses, and returns the errors of those that fail.
func forEach(ctx context.Context, decoys map[decoy.Decoy][]token.Token, call func(context.Context, decoy.Decoy) error) map[decoy.Decoy]error {
	// Dead witnesses must not add up their timeouts, and many living ones must not run out of it.
	ctx, cancel := context.WithTimeout(ctx, witnessTime+time.Duration(len(decoys))*5*time.Millisecond)
	defer cancel()
	var mu sync.Mutex
	failures := map[decoy.Decoy]error{}
	queue := make(chan decoy.Decoy, len(decoys))
	for d := range decoys {
		queue <- d
	}
	close(queue)
	var workers sync.WaitGroup
	for range min(witnessesAtOnce, len(decoys)) {
		workers.Go(func() {
			for d := range queue {
				if err := call(ctx, d); err != nil {
					mu.Lock()
					failures[d] = err
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	return failures
}

// during says in which scenario an error came about.
func during(scenario string, err error) error {
	if failure, ok := errors.AsType[*target.Failure](err); ok {
		failure.Message += ", " + scenario
		return failure
	}
	return fmt.Errorf("%w, %s", err, scenario)
}
