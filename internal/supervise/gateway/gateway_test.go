package gateway

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

func TestCutEndsEverythingEvenFromAnEvent(t *testing.T) {
	ended := make(chan bool, 2)
	config := brokering(serveTLS(t, true, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		ended <- true
	}))
	port := serveTCP(t, func(c net.Conn) {
		_, _ = io.Copy(io.Discard, c)
		ended <- true
	})
	var gateway atomic.Pointer[Gateway]
	config.Network, config.Events = allowing("127.0.0.1:*"), func(e event.Event) {
		if e.Violation {
			gateway.Load().Cut()
		}
	}
	r := newRig(t, config)
	gateway.Store(r.Gateway)
	stream, tunnel, offender := r.call("GET /").body(), r.tunnelTo("127.0.0.1:"+port), connect(t, r.proxyAddress)
	offender.send("CONNECT other.test:443 HTTP/1.1\r\n\r\n")
	offender.rest(t)
	tunnel.rest(t)
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the stream ended as if it were whole")
	}
	await(t, ended)
	await(t, ended)
	r.Cut()
	for _, address := range []string{r.proxyAddress, r.brokerAddress} {
		if c, err := net.Dial("tcp", address); err == nil {
			c.Close()
			t.Errorf("%s still listens", address)
		}
	}
	if err := r.ServeProxy(listen(t)); !errors.Is(err, ErrCut) || r.Placeholder("key") != "" || len(r.Used()) != 1 {
		t.Errorf("after the cut: %v, the placeholder %q, used %q", err, r.Placeholder("key"), r.Used())
	}
}

func TestBadRequestIsAnEventAndNoViolation(t *testing.T) {
	for _, request := range []string{"nonsense", "GET / HTTP/1.1\r\nHost: x", "GET / HTTP/1.1\r\nX: " + strings.Repeat("x", 2*maxHeaderBytes)} {
		seen := make(chan event.Event, 2)
		r := newRig(t, Config{Events: func(e event.Event) { seen <- e }})
		if reply := connect(t, r.proxyAddress).ask(request); reply.StatusCode/100 != 4 {
			t.Errorf("got %s", reply.Status)
		}
		await(t, seen)
		r.wantEvents("network refused")
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	port := serveTCP(t, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) })
	r := newRig(t, Config{Network: allowing("localhost:" + port)}, func(l *limits) { l.connections = 1 })
	first := r.tunnelTo("localhost:" + port)
	connect(t, r.proxyAddress).rest(t)
	r.wantEvents("network allowed", "network refused")

	first.Close()
	for giveUp := time.Now().Add(timeout); ; time.Sleep(time.Millisecond) {
		c := connect(t, r.proxyAddress)
		if c.send("CONNECT other.test:1 HTTP/1.1\r\n\r\n"); c.rest(t) != "" {
			return
		}
		if time.Now().After(giveUp) {
			t.Fatal("the closed connection's place was not freed")
		}
	}
}

func TestSilenceEndsAConnection(t *testing.T) {
	port := serveTCP(t, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) })
	for request, shorten := range map[string]func(*limits){
		"CONNECT localhost:" + port + " HTTP/1.1\r\n\r\n": func(l *limits) { l.idle = 100 * time.Millisecond },
		"GET": func(l *limits) { l.header = 100 * time.Millisecond },
	} {
		c := connect(t, newRig(t, Config{Network: allowing("localhost:" + port)}, shorten).proxyAddress)
		c.send(request)
		c.rest(t)
	}
}

const streams = 200

// streamRig returns a round in which no stream goes on until all have begun.
func streamRig(t testing.TB, http2 bool) (round func()) {
	proceed := make(chan bool)
	r := newRig(t, brokering(serveTLS(t, http2, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "begun")
		w.(http.Flusher).Flush()
		select {
		case <-proceed:
			fmt.Fprint(w, r.URL.Path)
		case <-r.Context().Done():
		}
	})))
	return func() {
		var bodies []*bufio.Reader
		for i := range streams {
			c := r.call(fmt.Sprint("GET /", i))
			defer c.Close()
			bodies = append(bodies, bufio.NewReader(c.body()))
			must(bodies[i].ReadString('\n'))
		}
		for range streams {
			proceed <- true
		}
		for i, body := range bodies {
			if got := string(must(io.ReadAll(body))); got != fmt.Sprint("/", i) {
				t.Errorf("stream %d got %q", i, got)
			}
		}
	}
}

func TestManyStreamsAtOnce(t *testing.T) {
	streamRig(t, false)()
	streamRig(t, true)()
}

func BenchmarkStreamsAtOnce(b *testing.B) {
	round := streamRig(b, true)
	for b.Loop() {
		round()
	}
	b.ReportMetric(streams, "streams")
}

type discard struct{ io.Writer }

func (discard) Close() error { return nil }

// BenchmarkAddedLatency makes each request straight to the server and then through the gateway.
func BenchmarkAddedLatency(b *testing.B) {
	const target = 2 * time.Millisecond
	text := strings.Repeat("Some words of a model. ", 200)
	port, roots := serveTLS(b, false, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, text)
	})
	config := brokering(port, roots)
	config.Decoys = []string{"decoy-one", "decoy-two"}
	config.Watch = func(string, http.Header) io.WriteCloser { return discard{io.Discard} }
	r, server := newRig(b, config), "https://127.0.0.1:"+port
	proxy := http.ProxyURL(&url.URL{Host: r.proxyAddress})
	for _, route := range []struct {
		name, url string
		proxy     func(*http.Request) (*url.URL, error)
		fresh     bool
	}{{"broker", "http://" + r.brokerAddress, nil, false}, {"tunnel", server, proxy, false}, {"new-tunnel", server, proxy, true}} {
		b.Run(route.name, func(b *testing.B) {
			straight := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: route.fresh}
			through := straight.Clone()
			through.Proxy = route.proxy
			timed := func(transport *http.Transport, to string) time.Duration {
				request := must(http.NewRequest(http.MethodPost, to, strings.NewReader(text)))
				request.Header.Set("X-Api-Key", r.Placeholder("key"))
				start := time.Now()
				reply := must(transport.RoundTrip(request))
				defer reply.Body.Close()
				if n := must(io.Copy(io.Discard, reply.Body)); n != int64(len(text)) {
					b.Fatalf("got %s with %d bytes", reply.Status, n)
				}
				return time.Since(start)
			}
			var added []time.Duration
			for b.Loop() {
				added = append(added, timed(through, route.url)-timed(straight, server))
			}
			slices.Sort(added)
			median := added[len(added)/2]
			b.ReportMetric(median.Seconds()*1000, "added-ms")
			if median >= target {
				b.Errorf("the gateway adds %s at the median, want under %s", median, target)
			}
		})
	}
}
