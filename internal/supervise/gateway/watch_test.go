package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestWatchGetsAMaskedCopy(t *testing.T) {
	config := brokering(serveTLS(t, true, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: ", secret)
	}))
	copied, watcher := io.Pipe()
	config.Watch = func(path string, header http.Header) io.WriteCloser {
		fmt.Fprint(watcher, path, " ", header.Get("Content-Type"), " ")
		return watcher
	}
	// The whole reply arrives while the watcher is stuck.
	body := string(must(io.ReadAll(newRig(t, config).call("GET /v1/messages?beta").body())))
	if got := string(must(io.ReadAll(copied))); got != "/v1/messages text/event-stream "+body || !strings.HasPrefix(body, "data: ***") {
		t.Errorf("the client got %q and the watcher %q", body, got)
	}
}

func TestFailingWatchIsReportedAndSparesTheReply(t *testing.T) {
	const size = 1 << 20
	config := brokering(serveTLS(t, false, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat("x", size)) }))
	done := make(chan bool)
	for _, test := range []struct {
		backlog int64
		watch   func()
	}{
		{0, func() { panic("a fault") }},
		{maxUnwatched - size/2, func() { <-done }},
	} {
		config.Watch = func(string, http.Header) io.WriteCloser {
			test.watch()
			return nil
		}
		r := newRig(t, config)
		r.unwatched.Add(test.backlog)
		if n, err := io.Copy(io.Discard, r.call("GET /").body()); n != size {
			t.Errorf("got %d bytes: %v", n, err)
		}
		if r.unwatched.Add(-test.backlog); test.backlog > 0 {
			close(done)
		}
		r.settle()
		r.wantEvents("network allowed", "dropped")
	}
}
