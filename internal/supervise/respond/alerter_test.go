//go:build linux

package respond

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

const hookPath = "/hooks/T0/b1c2d3e4f5"

func opened(subject string) Notice {
	return Notice{Run: "run-1", Stopped: true, Event: event.Event{Kind: event.Decoy, Action: "open", Subject: subject, Violation: true}}
}

func hasty(v *Vetted) *Alerter {
	return newAlerter(v, func(event.Event) {}, pace{time.Minute, time.Minute, time.Millisecond, time.Hour, time.Hour})
}

func serveHook(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return "{webhook: '" + server.URL + hookPath + "'}"
}

func collect(t *testing.T) (alert string, received chan message) {
	received = make(chan message, 100)
	return serveHook(t, func(_ http.ResponseWriter, r *http.Request) {
		var m message
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil || r.Method != http.MethodPost || r.URL.Path != hookPath || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("got %s %s %v: %v", r.Method, r.URL, r.Header, err)
		}
		received <- m
	}), received
}

func alerts(entries ...string) string {
	return "supervision: {alerts: [" + strings.Join(entries, ", ") + "]}"
}

func TestAFloodIsFoldedAndCounted(t *testing.T) {
	alert, received := collect(t)
	a := hasty(newHome(t).mustVet(alerts(alert)))
	a.Send(opened("first"))
	if m := <-received; m.Count != 1 || m.Events[0].Subject != "first" || !m.Stopped || m.Drill {
		t.Errorf("the first alert is %+v", m)
	}
	for range 100_000 {
		a.Send(opened("more"))
	}
	deliveries := a.Close(t.Context())
	if m := <-received; m.Count != 100_000 || len(m.Events) != maxEvents || !strings.Contains(m.Text, "99999 more") {
		t.Errorf("the second alert is %+v", m)
	}
	if len(deliveries) != 2 || deliveries[1].Error != "" || deliveries[1].Arrived.IsZero() {
		t.Errorf("the deliveries are %+v", deliveries)
	}
}

func TestOneActIsToldOnce(t *testing.T) {
	for name, c := range map[string]struct {
		action, subject string
		exposed         []string
		messages        int
	}{
		"the opened file is read":    {"read", "a", nil, 1},
		"the opened file is written": {"write", "a", nil, 1},
		"it is opened again":         {"open", "a", nil, 2},
		"its token is sent out":      {"use", "a", nil, 2},
		"another file is read":       {"read", "b", nil, 2},
		"a credential is exposed":    {"read", "a", []string{"key"}, 2},
	} {
		alert, received := collect(t)
		a := hasty(newHome(t).mustVet(alerts(alert)))
		a.Send(opened("a"))
		<-received
		next := opened(c.subject)
		next.Event.Action, next.Exposed = c.action, c.exposed
		a.Send(next)
		if deliveries := a.Close(t.Context()); len(deliveries) != c.messages {
			t.Errorf("%s: got %+v, want %d messages", name, deliveries, c.messages)
		}
	}
}

func TestRetriesAreBounded(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	for _, c := range []struct {
		statuses []int
		failure  string
	}{
		{[]int{503, 429, 204}, ""},
		{[]int{500, 500, 500}, "500 Internal Server Error"},
		{[]int{404}, "404 Not Found"},
		{[]int{307}, "redirects are not followed"},
	} {
		var asked atomic.Int32
		a := hasty(newHome(t).mustVet(alerts(serveHook(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", elsewhere.URL)
			w.WriteHeader(c.statuses[asked.Add(1)-1])
		}))))
		a.Send(opened("a"))
		d := a.Close(t.Context())[0]
		if d.Attempts != len(c.statuses) || int(asked.Load()) != d.Attempts || !strings.Contains(d.Error, c.failure) || (d.Error == "") != (c.failure == "") {
			t.Errorf("%v: %+v", c.statuses, d)
		}
	}
}

func TestHangingAlertsHoldUpNoOther(t *testing.T) {
	hanging := serveHook(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	working, received := collect(t)
	vetted := newHome(t).mustVet(alerts(hanging, "{command: [sh, -c, 'sleep 600; true']}", working))

	a := hasty(vetted)
	a.Send(opened("a"))
	<-received
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if d := a.Close(ended); len(d) != 3 || strings.Count(fmt.Sprint(d), "given up") < 2 {
		t.Errorf("after an early end: %+v", d)
	}

	vetted.channels = vetted.channels[:2]
	a = newAlerter(vetted, func(event.Event) {}, pace{20 * time.Millisecond, time.Minute, time.Millisecond, time.Hour, time.Hour})
	a.Send(opened("a"))
	if d := a.Close(t.Context()); strings.Count(fmt.Sprint(d), "no answer within 20ms") != 2 || d[0].Attempts != maxAttempts {
		t.Errorf("after the timeouts: %+v", d)
	}
}

func TestNoFailureShowsAWebhooksURL(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	echoing := serveHook(t, func(w http.ResponseWriter, r *http.Request) {
		connection, _, _ := http.NewResponseController(w).Hijack()
		defer connection.Close()
		fmt.Fprintf(connection, "%s\r\n\r\n", r.URL.Path)
	})
	a := hasty(newHome(t).mustVet(alerts(echoing, "{webhook-env: HOOK}"), "HOOK="+gone.URL+hookPath))
	a.Send(opened("a"))
	deliveries := a.Close(t.Context())
	if len(deliveries) != 2 || deliveries[0].Error == "" || deliveries[1].Error == "" || strings.Contains(fmt.Sprint(deliveries), "b1c2d3e4f5") {
		t.Errorf("got %+v", deliveries)
	}
}

func TestACommandGetsTheNoticeAndNoCredential(t *testing.T) {
	h := newHome(t)
	h.write("page", `{ cat; echo "$# $(pwd)"; env; } > "$HOME/got"`)
	vetted := h.mustVet("credentials: {env: MODEL}\n"+alerts("{command: ~/page}"),
		"MODEL="+secret, "ALIAS=Bearer "+secret, "PAGER_TOKEN=its-own-token", "PATH=.:"+h.path("work/bin")+":/usr/bin:/bin")
	var logged []event.Event
	a := NewAlerter(vetted, func(e event.Event) { logged = append(logged, e) })
	a.Send(opened("$(id) " + secret))
	a.Close(t.Context())
	got, err := os.ReadFile(h.path("got"))
	if err != nil || strings.Contains(string(got), secret) || strings.Contains(string(got), "MODEL=") {
		t.Fatalf("%v: %s", err, got)
	}
	for _, want := range []string{`"subject":"$(id) `, "}\n0 /\n", "\nPATH=/usr/bin:/bin\n", "PAGER_TOKEN=its-own-token"} {
		if !strings.Contains(string(got), want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	if len(logged) != 1 || logged[0].Kind != event.Alert || logged[0].Action != "delivered" {
		t.Errorf("the events are %+v", logged)
	}
}

func TestTheWorkloadsTextStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"/home/a/.aws/credentials": "`/home/a/.aws/credentials`",
		"<!channel> @all":          "`%3C%21channel%3E %40all`",
		"`[a](https://b.test/c)":   "`%60%5Ba%5D%28https[:]//b[.]test/c%29`",
		"a\n\x1b\u202e":            "`a%0A%1B%E2%80%AE`",
	} {
		if got := literal(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
