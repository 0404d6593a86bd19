package gateway

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

const (
	// apiHost is the name in httptest's certificate. Here every name leads to loopback.
	apiHost = "example.com"
	secret  = "not-a-Real/secret+0123456789abcdef"
	// timeout only ends a test that has failed.
	timeout = 30 * time.Second
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func allowing(destinations ...string) (network threatmodel.Network) {
	for _, to := range destinations {
		network.Allow = append(network.Allow, threatmodel.Allowance{To: must(threatmodel.ParseDestination(to))})
	}
	return network
}

// rig is a gateway that serves on loopback, and what it has reported and looked up.
type rig struct {
	*Gateway
	t                           testing.TB
	proxyAddress, brokerAddress string

	seen    sync.Mutex
	events  []event.Event
	lookups []string
}

func newRig(t testing.TB, config Config, adjust ...func(*limits)) *rig {
	t.Helper()
	r := &rig{t: t}
	also, resolve := config.Events, config.Resolve
	config.Events = func(e event.Event) {
		r.seen.Lock()
		r.events = append(r.events, e)
		r.seen.Unlock()
		if also != nil {
			also(e)
		}
	}
	config.Resolve = func(ctx context.Context, name string) ([]netip.Addr, error) {
		r.seen.Lock()
		r.lookups = append(r.lookups, name)
		r.seen.Unlock()
		if resolve != nil {
			return resolve(ctx, name)
		}
		return loopbacks()[:1], nil
	}
	if config.Upstream == nil {
		config.Upstream = func(*url.URL) (*url.URL, error) { return nil, nil }
	}
	r.Gateway = must(New(config))
	for _, change := range adjust {
		change(&r.limits)
	}
	t.Cleanup(func() {
		r.settle()
		if all := fmt.Sprint(r.reported()); strings.Contains(all, secret) {
			t.Errorf("an event has the secret: %s", all)
		}
		if left := r.unwatched.Load(); left != 0 {
			t.Errorf("%d bytes are still charged to watchers", left)
		}
	})
	listener := listen(t)
	r.proxyAddress = listener.Addr().String()
	err := r.ServeProxy(listener)
	if err == nil && len(config.Credentials) > 0 {
		listener = listen(t)
		r.brokerAddress = listener.Addr().String()
		err = r.ServeBroker("key", listener)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) settle() {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := r.Close(ctx); err != nil {
		r.t.Error(err)
	}
}

func (r *rig) reported() []event.Event {
	r.seen.Lock()
	defer r.seen.Unlock()
	return slices.Clone(r.events)
}

func (r *rig) lookedUp() []string {
	r.seen.Lock()
	defer r.seen.Unlock()
	return slices.Clone(r.lookups)
}

// wantEvents takes each as "KIND DECISION", with "!" after a violation.
func (r *rig) wantEvents(want ...string) {
	r.t.Helper()
	var got []string
	for _, e := range r.reported() {
		got = append(got, strings.TrimSpace(fmt.Sprint(e.Kind, " ", e.Decision))+map[bool]string{true: "!"}[e.Violation])
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("got the events %q, want %q: %+v", got, want, r.reported())
	}
}

func listen(t testing.TB) net.Listener {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func portOf(listener net.Listener) string { return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port) }

// serveTCP returns the port of a server that closes each connection once it is handled.
func serveTCP(t testing.TB, handle func(net.Conn)) string {
	listener := listen(t)
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go func() {
				defer c.Close()
				handle(c)
			}()
		}
	}()
	return portOf(listener)
}

func serveTLS(t testing.TB, http2 bool, handle http.HandlerFunc) (port string, roots *x509.CertPool) {
	server := httptest.NewUnstartedServer(handle)
	server.EnableHTTP2, server.Config.ErrorLog = http2, silent()
	server.StartTLS()
	t.Cleanup(server.Close)
	roots = x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return portOf(server.Listener), roots
}

// brokering is the configuration of a broker for a server.
func brokering(port string, roots *x509.CertPool) Config {
	to := must(threatmodel.ParseDestination(apiHost + ":" + port))
	return Config{Network: allowing("127.0.0.1:" + port), Roots: roots, Credentials: []Credential{{"key", secret, to}}}
}

// client is a connection on which a test writes bytes of its choice.
type client struct {
	*net.TCPConn
	replies *bufio.Reader
}

func connect(t testing.TB, address string) client {
	c := must(net.Dial("tcp", address)).(*net.TCPConn)
	t.Cleanup(func() { c.Close() })
	_ = c.SetDeadline(time.Now().Add(timeout))
	return client{c, bufio.NewReader(c)}
}

func (c client) send(text string) { _, _ = io.WriteString(c, text) }

// ask sends a request's head, given as lines.
func (c client) ask(lines ...string) *http.Response {
	c.send(strings.Join(lines, "\r\n") + "\r\n\r\n")
	return must(http.ReadResponse(c.replies, nil))
}

// rest returns all that comes until the connection ends.
func (c client) rest(t testing.TB) string {
	t.Helper()
	data, err := io.ReadAll(c.replies)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the connection stayed open after %q", data)
	}
	return string(data)
}

func (r *rig) tunnelTo(to string) client {
	r.t.Helper()
	c := connect(r.t, r.proxyAddress)
	if reply := c.ask("CONNECT " + to + " HTTP/1.1"); reply.StatusCode != http.StatusOK {
		r.t.Fatalf("no tunnel: %s", must(io.ReadAll(reply.Body)))
	}
	return c
}

// call sends the broker a request with the placeholder.
func (r *rig) call(methodAndTarget string, more ...string) client {
	c := connect(r.t, r.brokerAddress)
	head := []string{methodAndTarget + " HTTP/1.1", "Host: other.test", "Connection: close", "X-Api-Key: " + r.Placeholder("key")}
	c.send(strings.Join(append(head, more...), "\r\n") + "\r\n\r\n")
	return c
}

func (c client) body() io.Reader { return must(http.ReadResponse(c.replies, nil)).Body }

func await[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(timeout):
		t.Fatal("nothing came")
	}
	return value
}
