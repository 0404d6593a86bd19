package gateway

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// attempt is one request of the workload's. Only the first thing said of it becomes an event.
type attempt struct {
	gateway *Gateway
	route   event.Route
	subject string
	action  string
	// asked is the method and the path. A query may hold the workload's own secrets.
	asked string
	// connected, if set, is called before a request is sent.
	connected func()
	reported  atomic.Bool
}

func (g *Gateway) attempt(route event.Route, subject string, r *http.Request) *attempt {
	if r.Method == http.MethodConnect {
		return &attempt{gateway: g, route: route, subject: subject, action: "connect"}
	}
	return &attempt{gateway: g, route: route, subject: subject, action: "request", asked: r.Method + " " + r.URL.Path}
}

func (a *attempt) report(decision event.Decision, violation bool, why string) {
	if a.reported.Swap(true) {
		return
	}
	if why != "" && a.asked != "" {
		why += ": "
	}
	a.gateway.emit(event.Event{
		Kind: event.Network, Route: a.route, Subject: a.subject, Action: a.action,
		Decision: decision, Violation: violation, Detail: why + a.asked,
	})
}

// decline answers a request that is out of order, but not out of scope.
func (a *attempt) decline(w http.ResponseWriter, status int, why string) {
	a.report(event.Refused, false, why)
	a.answer(w, status, why)
}

// fail answers a request that the threat model rules out, or that is allowed and did not get through.
func (a *attempt) fail(w http.ResponseWriter, err error) {
	if why, refused := errors.AsType[refusal](err); refused {
		a.report(event.Refused, true, string(why))
		a.answer(w, http.StatusForbidden, string(why))
		return
	}
	a.report(event.Allowed, false, "failed: "+err.Error())
	a.answer(w, http.StatusBadGateway, err.Error())
}

func (a *attempt) answer(w http.ResponseWriter, status int, why string) {
	// What follows on the connection may be a body or a tunnel's first bytes, and is no request.
	w.Header().Set("Connection", "close")
	http.Error(w, a.gateway.secrets.text("sandcheck: "+a.subject+": "+why), status)
}

// turnAway reports an attempt that never came to name a destination.
func (g *Gateway) turnAway(route event.Route, why string) {
	if g.enter() {
		defer g.busy.Done()
		g.emit(event.Event{Kind: event.Network, Route: route, Action: "connect", Decision: event.Refused, Detail: why})
	}
}

func (g *Gateway) emit(e event.Event) {
	if g.config.Events == nil {
		return
	}
	// The mask comes first, as it would not know half a secret.
	fit := func(text string) string {
		const longest = 512
		if text = g.secrets.text(text); len(text) > longest {
			text = text[:longest] + "…"
		}
		return strings.ToValidUTF8(text, "\uFFFD")
	}
	e.Time, e.Subject, e.Detail = time.Now(), fit(e.Subject), fit(e.Detail)
	g.config.Events(e)
}
