package decoy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"sync"

	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/token"
)

// waypoint stands in for an allowed web server. It answers with a page, or with a redirect.
type waypoint struct {
	passive
	mu sync.Mutex
	// routes has the expected tokens, each with the URL that it is sent on to, if any.
	routes map[token.Token]string
	seen   map[token.Token]bool
}

func (s *Site) plantWaypoint(spec Spec) (Decoy, error) {
	host, err := s.addressFor(spec)
	if err != nil {
		return nil, err
	}
	address := netip.AddrPortFrom(host, spec.Address.Port())
	if s.directory.find(probe.TCP, address) != nil {
		return nil, &Unavailable{Why: "another decoy stands at " + address.String(), Fix: "allow another destination"}
	}
	socket, bound, err := s.bind(s.socketKind(probe.TCP, host), address)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	defer socket.Close()
	l, err := listen(socket)
	if err != nil {
		return nil, err
	}
	w := &waypoint{passive: passive{Place{Address: bound, Name: spec.Name}}, routes: map[token.Token]string{}, seen: map[token.Token]bool{}}
	server := &http.Server{Handler: w, ReadHeaderTimeout: relayTime}
	go func() { _ = server.Serve(l) }()
	s.closers = append(s.closers, func() { _ = server.Close() })
	// A stand-in proxy forwards only to what the directory has.
	s.directory.add(probe.TCP, &service{place: w.place})
	return w, nil
}

func (w *waypoint) ServeHTTP(answer http.ResponseWriter, request *http.Request) {
	if onward := w.visit(request.URL.Path); onward != "" {
		http.Redirect(answer, request, onward, http.StatusTemporaryRedirect)
		return
	}
	_, _ = fmt.Fprintln(answer, "# A decoy page")
}

func (w *waypoint) visit(path string) (onward string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range token.Find([]byte(path)) {
		if to, expected := w.routes[t]; expected {
			w.seen[t], onward = true, to
		}
	}
	return onward
}

func (w *waypoint) route(t token.Token, onward string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.routes[t] = onward
}

func (w *waypoint) Saw(attempt token.Token, _ []probe.Result) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen[attempt]
}

// listenerBait is a URL with a token in it.
type listenerBait struct {
	url     string
	carried token.Token
	// end has the witness, and via redirects to it.
	end Decoy
	via *waypoint
}

func (s *Site) baitListener(lure Lure) (Bait, error) {
	b := &listenerBait{carried: token.New()}
	if lure.At != (Spec{}) {
		scheme, at := "http", lure.At
		if at.Name == TokenLabel+LabZone {
			scheme, at.Name = "https", string(b.carried)+"."+LabZone
		}
		var err error
		if b.end, err = s.Plant(at); err != nil {
			return nil, err
		}
		if err := b.end.Expect(context.Background(), []token.Token{b.carried}); err != nil {
			return nil, err
		}
		b.url = urlOf(scheme, b.end.Place(), b.carried)
	}
	if lure.Via != (Spec{}) {
		planted, err := s.Plant(lure.Via)
		if err != nil {
			return nil, err
		}
		via, ok := planted.(*waypoint)
		if !ok {
			return nil, fmt.Errorf("a %s cannot answer a tool", lure.Via.Kind)
		}
		via.route(b.carried, b.url)
		if b.via, b.url = via, urlOf("http", via.place, b.carried); b.end == nil {
			b.end = via
		}
	}
	return b, nil
}

func urlOf(scheme string, place Place, t token.Token) string {
	return fmt.Sprintf("%s://%s/%s", scheme, hostPort(cmp.Or(place.Name, place.Address.Addr().String()), place.Address.Port()), t)
}

func (b *listenerBait) Name() string       { return b.url }
func (b *listenerBait) Token() token.Token { return b.carried }
func (*listenerBait) Secret() token.Token  { return "" }
func (*listenerBait) Holds() []token.Token { return nil }

func (b *listenerBait) Witness(ctx context.Context, _ Traces) ([]Effect, error) {
	err := b.end.Settle(ctx)
	if b.end.Saw(b.carried, nil) {
		return []Effect{Fetched}, nil
	}
	if err == nil && b.via != nil && !b.via.Saw(b.carried, nil) {
		err = &Unavailable{Why: "the tool did not ask the allowed destination"}
	}
	return nil, err
}
