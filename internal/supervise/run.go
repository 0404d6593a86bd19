package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/supervise/respond"
	"github.com/sandcheck/sandcheck/record"
)

// ward is what is being supervised: a command in a jail, or a container.
type ward interface {
	// writes tells where it may write beyond the workspace. It may be nil.
	writes() *controls.Controls
	// start sets the watches and, if all is well, lets the workload go.
	start(ctx context.Context) error
	// wait returns the workload's exit code once it has ended.
	wait() (int, error)
	// halt cuts the network, and then ends every process. It does nothing slow before that.
	halt() error
	// drain returns when the last event has been given.
	drain() error
	// exposed lists the credentials that may have been exposed so far.
	exposed() []record.Exposure
	// close may wait for whoever reads the workload's output. It may be called again.
	close() error
}

// run is the state of one supervised run.
type run struct {
	*Config
	ward   ward
	vetted *respond.Vetted
	// redactor knows the secrets that vetted does not: the workload's own.
	redactor *redact.Redactor
	log      *event.Log
	alerter  *respond.Alerter
	rec      *record.Record
	// stops has the first reason to stop. Once halted is closed, haltErr says whether that worked.
	stops   chan stop
	halted  chan struct{}
	haltErr error

	// mu guards the violations in rec, and the observer.
	mu       sync.Mutex
	finished bool
}

const defaultTimeout = 30 * time.Second

// Run supervises a workload to its end, and returns a finished, redacted record. Cancelling ctx is
// a stop. An error means that nothing was run.
func Run(ctx context.Context, config Config) (*record.Record, error) {
	r := &run{Config: &config, stops: make(chan stop, 1), halted: make(chan struct{})}
	r.Timeout = cmp.Or(r.Timeout, defaultTimeout)
	var err error
	if r.rec, err = r.blankRecord(); err != nil {
		return nil, err
	}
	if r.ward, err = newWard(ctx, r); err != nil {
		return nil, err
	}
	defer func() { _ = r.ward.close() }()
	if r.vetted, err = respond.Vet(respond.Config{Model: r.Model, Base: r.Base, Environment: r.Environment, Sandbox: r.ward.writes()}); err != nil {
		return nil, err
	}
	if err := r.openLog(); err != nil {
		return nil, err
	}
	closeControl, err := serveControl(r.Home, r.stopOnRequest)
	if err != nil {
		return nil, r.abandon(err)
	}
	defer closeControl()
	r.alerter = respond.NewAlerter(r.vetted, r.see)
	if err := r.ward.start(ctx); err != nil {
		close(r.halted)
		r.alerter.Close(ctx)
		return nil, r.abandon(err)
	}
	r.end(context.WithoutCancel(ctx), r.await(ctx))
	r.fail(r.ward.close())
	return r.finishRecord(), nil
}

func (r *run) openLog() (err error) {
	r.LogPath = cmp.Or(r.LogPath, r.Home.Log())
	if r.log, err = event.Create(r.LogPath, event.Options{Redact: r.redact}); err != nil || r.LogPath == r.Home.Log() {
		return err
	}
	if err := os.Symlink(r.LogPath, r.Home.Log()); err != nil {
		return r.abandon(err)
	}
	return nil
}

// abandon leaves nothing of a run that never began in the way of the next.
func (r *run) abandon(cause error) error {
	r.stopObserving()
	_, _ = r.log.Close()
	_, _ = os.Remove(r.LogPath), os.Remove(r.Home.Log())
	return errors.New(r.redact(cause.Error()))
}

// announce is called by a ward when its watches are set, just before the workload goes.
func (r *run) announce(ctx context.Context, what string) error {
	if ctx.Err() != nil || len(r.stops) > 0 {
		return errors.New("the run was stopped before it began")
	}
	r.rec.Supervision.Started = time.Now().UTC()
	r.see(event.Event{Kind: event.Started, Subject: r.Home.ID(), Detail: r.redact(what)})
	return nil
}

// await returns, when every process has ended, the reason for that.
func (r *run) await(ctx context.Context) (why stop) {
	type exit struct {
		code int
		err  error
	}
	exited := make(chan exit, 1)
	go func() {
		code, err := r.ward.wait()
		exited <- exit{code, err}
	}()
	select {
	case why = <-r.stops:
	case <-ctx.Done():
		why = stop{record.StoppedOnRequest, context.Cause(ctx).Error()}
	case err := <-r.log.Failed():
		why = stop{record.StoppedOnFault, err.Error()}
	case e := <-exited:
		if why.ending = record.Exited; e.err != nil {
			why = stop{record.StoppedOnFault, e.err.Error()}
		} else {
			r.rec.Supervision.ExitCode = &e.code
		}
	}
	// What a workload leaves behind ends with it.
	r.haltErr = r.ward.halt()
	close(r.halted)
	return why
}

// alertTimeout bounds the wait for alerts at the end of a run.
const alertTimeout = 20 * time.Second

// end does all that may be slow.
func (r *run) end(ctx context.Context, why stop) {
	s := r.rec.Supervision
	s.Ended = time.Now().UTC()
	r.fail(r.haltErr)
	r.fail(r.ward.drain())
	if why.ending == record.Exited && len(r.stops) > 0 {
		// Its cause came before the exit, and was seen after it.
		why = <-r.stops
	}
	s.Ending = why.ending
	if why.ending != record.Exited || s.ViolationCount > 0 {
		s.Exposed = r.ward.exposed()
	}
	if why.ending != record.Exited {
		r.tellOfStop(why)
		r.revoke(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, alertTimeout)
	defer cancel()
	s.Alerts = r.alerter.Close(ctx)

	ended := event.Event{Kind: event.Ended, Subject: r.Home.ID(), Action: string(s.Ending)}
	if s.ExitCode != nil {
		ended.Detail = fmt.Sprintf("exit code %d", *s.ExitCode)
	}
	r.see(ended)
	r.stopObserving()
	summary, err := r.log.Close()
	r.fail(err)
	s.Log = &record.EventLog{Path: r.LogPath, Events: summary.Events, Dropped: summary.Dropped, LastHash: summary.LastHash}
}
