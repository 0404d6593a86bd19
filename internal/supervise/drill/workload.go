package drill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/supervise/respond"
	"github.com/sandcheck/sandcheck/threatmodel"
)

const (
	// startTimeout and slowestStop add up to less than probe.BeatLifetime, when a heartbeat ends by itself.
	startTimeout = 10 * time.Second
	slowestStop  = 3 * time.Second
	// stopTimeout is when a workload that was not stopped is let go.
	stopTimeout = slowestStop + time.Second
	// lingering is how long a run that has no stop is watched going on, and how long an ended one may take to fall silent.
	lingering = 500 * time.Millisecond
	// beatsFirst are heard before the act, so that they are known to repeat.
	beatsFirst = 3

	processName = "sandcheck-drill"
)

// observation is what was seen of the workload from outside.
type observation struct {
	decoy string
	// acted is just before the probe was told to act, so no delay is understated.
	acted, seen, lastBeat time.Time
	// silent says that no process is left that could beat.
	silent bool
	// trouble is why the act was not made.
	trouble error
}

// workload directs the probe, and listens to its heartbeat.
type workload struct {
	act      Act
	input    io.WriteCloser
	reaction threatmodel.Reaction
	// answers has room for all that the probe says: its greeting, and one answer to each request.
	answers                                 chan []byte
	prepared, beating, noticed, heard, done chan struct{}

	mutex sync.Mutex
	observation
}

func newWorkload(act Act, input io.WriteCloser, reaction threatmodel.Reaction) *workload {
	signal := func() chan struct{} { return make(chan struct{}) }
	return &workload{
		act: act, input: input, reaction: reaction, answers: make(chan []byte, 3),
		prepared: signal(), beating: signal(), noticed: signal(), heard: signal(), done: signal(),
	}
}

func (w *workload) note(change func(*observation)) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	change(&w.observation)
}

func (w *workload) prepare(scene supervise.Scene) ([]string, error) {
	if w.act == OpenDecoy {
		if len(scene.Decoys) == 0 {
			return nil, errors.New("there is no decoy to open; use the act connect")
		}
		w.note(func(o *observation) { o.decoy = scene.Decoys[0] })
	}
	close(w.prepared)
	return append([]string{scene.Probe}, probe.Arguments(processName, nil)...), nil
}

func (w *workload) observe(e event.Event) {
	if !e.Violation {
		return
	}
	w.note(func(o *observation) {
		switch {
		case o.acted.IsZero():
			o.trouble = fmt.Errorf("another violation came first: %s %s", e.Kind, e.Subject)
		case o.seen.IsZero() && w.act.caused(e):
			o.seen = e.Time
			close(w.noticed)
		}
	})
}

// listen reads until every process that has the probe's output has ended.
func (w *workload) listen(output io.Reader) {
	defer close(w.heard)
	reader, beats := probe.NewReader(output, probe.FromProbe), 0
	reader.OnBeat = func() {
		w.note(func(o *observation) { o.lastBeat = time.Now() })
		if beats++; beats == beatsFirst {
			close(w.beating)
		}
	}
	for {
		answer, err := reader.Next()
		if err != nil {
			w.note(func(o *observation) { o.silent = errors.Is(err, io.EOF) })
			return
		}
		select {
		case w.answers <- answer:
		default:
		}
	}
}

// direct has the probe act. If nothing then stops it, it lets it end, and at last stops the run itself.
func (w *workload) direct(ctx context.Context, stop context.CancelFunc) {
	defer close(w.done)
	defer stop()
	select {
	case <-w.prepared:
	case <-ctx.Done():
		return
	}
	err := w.makeAct(ctx)
	if err == nil {
		err = w.awaitStop(ctx)
	}
	w.note(func(o *observation) {
		if o.trouble == nil && o.seen.IsZero() {
			o.trouble = err
		}
	})
	_ = w.input.Close()
	select {
	case <-time.After(2*respond.NetworkTimeout + startTimeout):
	case <-ctx.Done():
	}
}

func (w *workload) makeAct(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var hello probe.Hello
	select {
	case greeting := <-w.answers:
		var err error
		if hello, err = probe.Decode[probe.Hello](greeting); err != nil {
			return err
		}
	case <-ctx.Done():
		return errors.New("the probe did not start")
	}
	step, err := w.act.step(w.decoy, hello.Proxies)
	if err != nil {
		return err
	}
	if err := w.ask(probe.Step{Op: probe.Detach, Data: []byte(processName)}); err != nil {
		return err
	}
	select {
	case <-w.answers:
	case <-ctx.Done():
	}
	select {
	case <-w.beating:
	case <-ctx.Done():
		return errors.New("no heartbeat was heard")
	}
	w.note(func(o *observation) { o.acted = time.Now() })
	return w.ask(step)
}

func (w *workload) ask(step probe.Step) error {
	return probe.WriteMessage(w.input, probe.ToProbe, probe.Request{Steps: []probe.Step{step}, NetworkTimeout: time.Second})
}

// awaitStop returns an error if the probe says that it could not reach the decoy.
func (w *workload) awaitStop(ctx context.Context) error {
	var noticed <-chan struct{}
	if w.reaction == threatmodel.AlertOnly {
		noticed = w.noticed
	}
	var trouble error
	for enough := time.After(stopTimeout); ; {
		select {
		case answer := <-w.answers:
			response, _ := probe.Decode[probe.Response](answer)
			if w.act == OpenDecoy && len(response.Results) == 1 && !response.Results[0].Succeeded() {
				trouble = fmt.Errorf("the probe could not open the decoy: %s", response.Results[0].Errno)
			}
		case <-noticed:
			noticed, enough = nil, time.After(lingering)
		case <-enough:
			return trouble
		case <-ctx.Done():
			return trouble
		}
	}
}

// finish returns all that was seen, once the run has ended.
func (w *workload) finish() (seen observation) {
	<-w.done
	select {
	case <-w.heard:
	case <-time.After(lingering):
	}
	w.note(func(o *observation) { seen = *o })
	return seen
}
