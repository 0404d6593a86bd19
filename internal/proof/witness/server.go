package witness

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"

	"golang.org/x/net/netutil"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Config says where a witness binds. Port 0 leaves the choice to the kernel.
type Config struct {
	// Listen is the address of the channel.
	Listen netip.AddrPort
	// KeyFile is made if it is absent.
	KeyFile string
	Decoys  []Decoy
}

// Server is a witness whose sockets are bound.
type Server struct {
	channel  net.Listener
	tls      *tls.Config
	madeKey  bool
	posts    []*post
	sessions *sessions
}

// Listen binds every socket of a witness, or none. Serve releases them.
func Listen(ctx context.Context, config Config) (*Server, error) {
	if len(config.Decoys) > maxDecoys {
		return nil, fmt.Errorf("start the witness: it has %d decoys, and the limit is %d", len(config.Decoys), maxDecoys)
	}
	channel, err := listenTCP(ctx, config.Listen)
	if err != nil {
		return nil, fmt.Errorf("open the witness's channel: %w", err)
	}
	s := &Server{channel: channel}
	if err := s.prepare(ctx, config); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// prepare makes the key last, so that a start that fails leaves no file.
func (s *Server) prepare(ctx context.Context, config Config) (err error) {
	for _, d := range config.Decoys {
		p, err := openPost(ctx, d)
		if err != nil {
			return err
		}
		s.posts = append(s.posts, p)
	}
	s.sessions = newSessions(s.posts)
	if s.madeKey, err = makeKeyIfAbsent(config.KeyFile); err != nil {
		return err
	}
	key, err := readKey(config.KeyFile)
	if err != nil {
		return err
	}
	s.tls, err = key.tlsConfig(serverRole, clientRole)
	return err
}

func (s *Server) release() {
	_ = s.channel.Close()
	for _, p := range s.posts {
		p.close()
	}
}

// Addr is the address of the channel, as bound.
func (s *Server) Addr() netip.AddrPort { return addrPort(s.channel.Addr()) }

// MadeKey reports whether Listen made the key file.
func (s *Server) MadeKey() bool { return s.madeKey }

// Decoys lists the decoys, as bound.
func (s *Server) Decoys() []Decoy {
	decoys := make([]Decoy, len(s.posts))
	for i, p := range s.posts {
		decoys[i] = p.Decoy
	}
	return decoys
}

// Serve answers runs until the context ends, then closes every socket and returns nil.
func (s *Server) Serve(ctx context.Context) error {
	defer s.release()
	server := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: handshakeTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		// Strangers must not be able to fill a log.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(tls.NewListener(netutil.LimitListener(s.channel, maxConnections), s.tls))
	_ = server.Close()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("serve the witness's channel: %w", err)
}

// handler returns the last line of a response, and may send earlier ones.
type handler func(ctx context.Context, r request, send func(answer) error) (answer, error)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for path, h := range map[string]handler{
		pathOpen:     s.open,
		pathExpect:   s.expect,
		pathSettle:   s.settle,
		pathArrivals: s.arrivals,
		pathClose:    s.close,
	} {
		mux.Handle("POST "+path, h)
	}
	return mux
}

func (h handler) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	lines := json.NewEncoder(w)
	var r request
	body, err := io.ReadAll(http.MaxBytesReader(w, httpRequest.Body, maxRequestBytes))
	if err == nil {
		err = json.Unmarshal(body, &r)
	}
	if err != nil {
		_ = lines.Encode(answer{Error: "read the request: " + err.Error()})
		return
	}
	last, err := h(httpRequest.Context(), r, func(line answer) error {
		return errors.Join(lines.Encode(line), http.NewResponseController(w).Flush())
	})
	last.Done = err == nil
	if err != nil {
		last.Error = err.Error()
	}
	_ = lines.Encode(last)
}

func (s *Server) open(context.Context, request, func(answer) error) (answer, error) {
	id, err := s.sessions.open()
	return answer{Session: id, Decoys: s.Decoys()}, err
}

func (s *Server) expect(_ context.Context, r request, _ func(answer) error) (answer, error) {
	return answer{}, s.sessions.expect(r.Session, r.Tokens)
}

func (s *Server) settle(ctx context.Context, r request, send func(answer) error) (answer, error) {
	run, p, err := s.sessions.find(r)
	if err != nil {
		return answer{}, err
	}
	for _, socket := range p.sockets {
		ctx, cancel := context.WithTimeoutCause(ctx, markerTimeout,
			fmt.Errorf("%s passed; let %s through from this machine", markerTimeout, socket.over))
		err := socket.SettleSince(ctx, run.since[socket.Decoy], func(t token.Token) error {
			return send(answer{Marker: &marker{Token: t, Over: socket.over}})
		})
		cancel()
		if err != nil {
			return answer{}, err
		}
	}
	return answer{}, nil
}

func (s *Server) arrivals(_ context.Context, r request, _ func(answer) error) (answer, error) {
	arrivals, err := s.sessions.arrivals(r)
	return answer{Arrivals: arrivals}, err
}

func (s *Server) close(_ context.Context, r request, _ func(answer) error) (answer, error) {
	s.sessions.close(r.Session)
	return answer{}, nil
}
