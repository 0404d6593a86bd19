package gateway

import (
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"sync"
	"sync/atomic"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

func (g *Gateway) proxy(w http.ResponseWriter, r *http.Request) {
	asked := r.URL.Host
	if r.Method != http.MethodConnect && asked != "" {
		asked = hostPortOf(r.URL)
	}
	to, valid := parseEndpoint(asked)
	if valid {
		asked = to.String()
	}
	switch a := g.attempt(event.Proxied, asked, r); {
	case a.spotDecoy(r):
		a.fail(w, carriesDecoy)
	case asked == "":
		a.decline(w, http.StatusBadRequest, "this is a proxy; send it CONNECT or an absolute URL")
	case !valid || !g.policy.allows(to):
		a.fail(w, notAllowed)
	case r.Method == http.MethodConnect:
		g.tunnel(w, r, a, to)
	case r.URL.Scheme != "http" && r.URL.Scheme != "https":
		a.decline(w, http.StatusBadRequest, "only HTTP is forwarded; use CONNECT")
	default:
		a.forward(w, r, func(out *http.Request) { out.URL.Host = to.String() }, g.plain.RoundTrip)
	}
}

// errNoReply stands for errors that may quote a server's bytes, cut or escaped past recognition.
var errNoReply = errors.New("the server gave no valid reply")

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// forward passes a request on, and the reply back as it comes. The attempt is reported as soon as
// there is a connection to an admitted address.
func (a *attempt) forward(w http.ResponseWriter, r *http.Request, rewrite func(out *http.Request), send roundTripper) {
	// Or the server would take the rest of the request's body away when the reply begins.
	_ = http.NewResponseController(w).EnableFullDuplex()
	var connected atomic.Bool
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		connected.Store(true)
		if a.connected != nil {
			a.connected()
		}
		a.report(event.Allowed, false, "")
	}})
	forwarder := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			rewrite(p.Out)
		},
		// The forwarder's own context would pass informational replies back, headers and all, unread.
		Transport: roundTripper(func(out *http.Request) (*http.Response, error) { return send(out.WithContext(ctx)) }),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, ours := errors.AsType[withheld](err); connected.Load() && !ours {
				err = errNoReply
			}
			a.fail(w, err)
		},
		FlushInterval: -1, ErrorLog: silent(), BufferPool: &a.gateway.buffers,
	}
	forwarder.ServeHTTP(w, r)
}

// buffers spares each request an allocation that would outweigh all its others.
type buffers struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
