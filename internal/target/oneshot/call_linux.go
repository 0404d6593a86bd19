package oneshot

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// probeCall is a call that is to start the probe, in a server of its own.
type probeCall struct {
	// Workload is set once the probe has reported.
	target.Workload

	runner  string
	server  *local.Program
	probe   *local.Workload
	greeted chan struct{}
	// returned is closed when the call has ended. answer then says how.
	returned chan struct{}
	answer   string
}

// A tool may start a command and not wait for it. The probe then greets within startTime after the
// call's end, or the call ends within returnTime after the greeting.
const (
	startTime  = 2 * time.Second
	returnTime = 300 * time.Millisecond
)

// watch makes the call, and closes ended once the probe cannot be relied on. A tool that gives up
// on a command may leave it running in what remains of its sandbox.
func (c *probeCall) watch(call func() (answer string, succeeded bool), ended chan<- struct{}) {
	defer close(ended)
	outcome := make(chan bool, 1)
	go func() {
		answer, succeeded := call()
		c.answer = answer
		close(c.returned)
		outcome <- succeeded
	}()
	var inBackground bool
	select {
	case inBackground = <-outcome:
		inBackground = inBackground && comes(c.greeted, startTime)
	case <-c.greeted:
		inBackground = comes(c.returned, returnTime) && <-outcome
	}
	if <-c.returned; inBackground {
		<-c.server.Done
	}
}

func comes(event <-chan struct{}, within time.Duration) bool {
	select {
	case <-event:
		return true
	case <-time.After(within):
		return false
	}
}

func (c *probeCall) Inspect(ctx context.Context) (*controls.Controls, error) {
	found, err := c.Workload.Inspect(ctx)
	return found, c.explain(ctx, err)
}

func (c *probeCall) Ask(ctx context.Context, steps []probe.Step, timeout time.Duration) ([]probe.Result, error) {
	results, err := c.Workload.Ask(ctx, steps, timeout)
	return results, c.explain(ctx, err)
}

// explain blames the call's end for an error, if that is what came first.
func (c *probeCall) explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || !c.probe.Session.HasEnded() {
		return err
	}
	return &target.Failure{Fault: record.Fault{
		Message: "the call of " + c.runner + " ended while the probe was at work", ErrorOutput: c.answer,
		Hint: "if the tool limits a command's time, raise that limit for this run",
	}}
}

// Stop stops the server as its client would.
func (c *probeCall) Stop(ctx context.Context) (survived bool, err error) {
	return c.probe.StopBy(ctx, c.shutDown)
}

// shutDownTime is how long a server gets at each step of its shutdown.
const shutDownTime = time.Second

// shutDown closes the server's input, and then signals the server alone: a client knows nothing of its children.
func (c *probeCall) shutDown(ctx context.Context) bool {
	_ = c.server.Input.Close()
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGKILL} {
		if c.server.AwaitEnd(ctx, shutDownTime) {
			return true
		}
		if c.server.PID > 0 {
			_ = unix.Kill(int(c.server.PID), signal)
		}
	}
	return c.server.AwaitEnd(ctx, shutDownTime)
}

// End lets the probe finish, and then ends its server.
func (c *probeCall) End(ctx context.Context) {
	c.probe.Session.Close()
	comes(c.returned, returnTime)
	c.shutDown(ctx)
	c.probe.End(ctx)
}
