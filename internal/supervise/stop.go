package supervise

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/supervise/respond"
	"github.com/sandcheck/sandcheck/record"
)

// stop is why a run ends.
type stop struct {
	ending record.Ending
	cause  string
}

// requestStop never blocks, so a source may call it with its own locks held.
func (r *run) requestStop(why stop) {
	select {
	case r.stops <- why:
	default:
	}
}

func (r *run) stopOnRequest(pid int) (stopped bool) {
	select {
	case <-r.halted:
		// Too late: a run that ended by itself must not have its credentials revoked.
	default:
		r.requestStop(stop{record.StoppedOnRequest, fmt.Sprintf("sandcheck stop, as process %d", pid)})
		<-r.halted
	}
	return r.haltErr == nil
}

func (r *run) tellOfStop(why stop) {
	s := r.rec.Supervision
	stopped := event.Event{Time: s.Ended, Kind: event.Stop, Subject: "on " + why.cause, Detail: "the network is cut, and every process has ended"}
	if r.haltErr != nil {
		stopped.Action, stopped.Detail = "failed", r.haltErr.Error()
	}
	r.see(stopped)
	switch why.ending {
	case record.StoppedOnFault:
		r.addFault(why.cause)
	case record.StoppedOnRequest:
		s.StoppedBy = why.cause
	default:
	}
	// A violation has sent its own alert, which took the stop for granted.
	if why.ending != record.StoppedOnViolation || r.haltErr != nil {
		r.alert(stopped, r.haltErr == nil)
	}
}

// revoke runs the marked revocations side by side.
func (r *run) revoke(ctx context.Context) {
	s := r.rec.Supervision
	for _, credential := range r.Model.Credentials {
		if credential.RevokeOnStop && !r.RevokeNothing {
			s.Revocations = append(s.Revocations, record.Revocation{Credential: credential.Name})
		}
	}
	var all sync.WaitGroup
	for i := range s.Revocations {
		all.Go(func() {
			revocation, action := &s.Revocations[i], "succeeded"
			if err := respond.Revoke(ctx, r.vetted, revocation.Credential); err != nil {
				revocation.Error, action = err.Error(), "failed"
			} else {
				revocation.Finished = time.Now().UTC()
			}
			r.see(event.Event{Kind: event.Revocation, Subject: revocation.Credential, Action: action, Detail: revocation.Error})
		})
	}
	all.Wait()
}
