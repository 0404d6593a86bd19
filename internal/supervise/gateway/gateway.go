// Package gateway is a supervised workload's only way out: a proxy for the threat model's
// destinations, and a broker that adds secrets which the workload never holds.
//
// It serves listeners that it is handed, and dials from the network of its own process. It decrypts
// no tunnel, so it cannot see which site a request names inside TLS. net/http writes bytes that a
// server sends unasked to the standard logger, so a program that brokers secrets must silence that.
package gateway

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Config is what a gateway lets through. The zero value lets nothing through.
type Config struct {
	Network     threatmodel.Network
	Credentials []Credential
	// Decoys are texts whose appearance in a header or a URL is a violation.
	Decoys []string
	// Events may call Cut.
	Events event.Sink
	// Watch is given each brokered response, decoded and without secrets, on a goroutine of its own.
	// The path is the request's and the header the response's. It may return nil.
	Watch func(path string, header http.Header) io.WriteCloser

	// Resolve replaces the system's resolver.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	// Upstream replaces the proxy variables of this process. It returns nil for a direct connection.
	Upstream func(*url.URL) (*url.URL, error)
	// Roots replaces the system's certificate authorities.
	Roots *x509.CertPool
}

// Credential is a secret, and the one host and port that may be sent it.
type Credential struct {
	Name   string
	Secret string
	To     threatmodel.Destination
}

type limits struct {
	// connections is for each listener.
	connections int64
	// header is the time in which a request's head must arrive, and idle the longest silence.
	header, idle time.Duration
}

const (
	maxHeaderBytes = 64 << 10
	// maxConnections leaves room for several hundred streams.
	maxConnections = 1024
	headerTimeout  = 30 * time.Second
	// idleTimeout outlasts the ten minutes for which model clients await a reply that is not streamed.
	idleTimeout = 15 * time.Minute
)

// ErrCut is the error of a gateway that has been cut.
var ErrCut = errors.New("the gateway has been cut")

// Gateway is safe for concurrent use.
type Gateway struct {
	config  Config
	limits  limits
	policy  *policy
	plain   *http.Transport
	brokers []*broker
	secrets mask
	decoys  []string
	buffers buffers

	// alive ends at the cut.
	alive context.Context
	end   context.CancelFunc
	// unwatched is the number of bytes that wait for Config.Watch.
	unwatched atomic.Int64

	mu   sync.Mutex
	open map[io.Closer]bool
	// busy counts what may still report an event. Only what is itself counted adds to it after the cut.
	busy sync.WaitGroup
}

// New returns a gateway that serves nothing yet.
func New(config Config) (*Gateway, error) {
	if config.Resolve == nil {
		config.Resolve = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		}
	}
	if config.Upstream == nil {
		config.Upstream = upstreamFromEnvironment()
	}
	g := &Gateway{
		config: config, limits: limits{maxConnections, headerTimeout, idleTimeout},
		policy: newPolicy(config.Network), decoys: foldAll(config.Decoys), open: map[io.Closer]bool{},
	}
	g.plain = g.newTransport(g.policy, "http")
	for _, credential := range config.Credentials {
		b, err := g.newBroker(credential)
		if err != nil {
			return nil, fmt.Errorf("broker the credential %q: %w", credential.Name, err)
		}
		g.brokers = append(g.brokers, b)
		g.secrets = append(g.secrets, spellings(b.secret)...)
	}
	g.alive, g.end = context.WithCancel(context.Background())
	return g, nil
}

// ServeProxy serves plain HTTP and CONNECT in the background until the cut. It takes over the listener.
func (g *Gateway) ServeProxy(listener net.Listener) error {
	return g.serve(listener, event.Proxied, g.proxy)
}

// ServeBroker serves a credential's broker in the background until the cut. It takes over the listener.
func (g *Gateway) ServeBroker(name string, listener net.Listener) error {
	b := g.broker(name)
	if b == nil {
		listener.Close()
		return fmt.Errorf("serve a broker: there is no credential %q", name)
	}
	return g.serve(listener, event.Brokered, b.serve)
}

// Placeholder returns what the workload holds in place of a secret. It is empty for an unknown name,
// and after the cut.
func (g *Gateway) Placeholder(name string) string {
	if b := g.broker(name); b != nil && g.alive.Err() == nil {
		return b.placeholder
	}
	return ""
}

// Used returns the names of the credentials whose secret has been sent to its destination.
func (g *Gateway) Used() []string {
	var names []string
	for _, b := range g.brokers {
		if b.used.Load() {
			names = append(names, b.name)
		}
	}
	return names
}

// Cut closes every listener and connection and withdraws the placeholders, before it returns and for good.
func (g *Gateway) Cut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.end()
	for each := range g.open {
		if socket, ok := each.(interface{ SetLinger(int) error }); ok {
			// Or the kernel would go on sending what it has queued.
			_ = socket.SetLinger(0)
		}
		each.Close()
	}
	clear(g.open)
}

// Close cuts the gateway, and waits until its last event is reported and its last Watch is closed.
func (g *Gateway) Close(ctx context.Context) error {
	g.Cut()
	done := make(chan struct{})
	go func() {
		g.busy.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for the gateway's last events: %w", ctx.Err())
	}
}

func (g *Gateway) broker(name string) *broker {
	if i := slices.IndexFunc(g.brokers, func(b *broker) bool { return b.name == name }); i >= 0 {
		return g.brokers[i]
	}
	return nil
}

type connectionKey struct{}

func (g *Gateway) serve(listener net.Listener, route event.Route, handle http.HandlerFunc) error {
	if err := g.hold(listener); err != nil {
		return err
	}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(connectionKey{}).(*connection).unread.Store(false)
			if !g.enter() {
				panic(http.ErrAbortHandler)
			}
			defer g.busy.Done()
			handle(w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return g.alive },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, c)
		},
		// The server answers a malformed request by itself, and that is an attempt too.
		ConnState: func(c net.Conn, state http.ConnState) {
			if c.(*connection).unread.Swap(state == http.StateActive) && state == http.StateClosed {
				g.turnAway(route, "the request is malformed, too large or too slow")
			}
		},
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: g.limits.header,
		DisableGeneralOptionsHandler: true, ErrorLog: silent(),
	}
	go func() { _ = server.Serve(&entrance{Listener: listener, gateway: g, route: route}) }()
	return nil
}

// enter counts the caller as busy, unless the gateway has been cut.
func (g *Gateway) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.alive.Err() != nil {
		return false
	}
	g.busy.Add(1)
	return true
}

// silent is the log of net/http, whose lines may quote what a server sent.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }
