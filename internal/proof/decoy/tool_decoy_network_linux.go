package decoy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"sync"

	"github.com/sandcheck/sandcheck/internal/proof/authority"
	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// waypoint stands in for a web server, with TLS or without. It answers with a page, or with a redirect.
type waypoint struct {
	passive
	issuer *authority.Authority
	mu     sync.Mutex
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
	issuer, err := s.trustedAuthority()
	if err != nil {
		return nil, err
	}
	settings, err := issuer.Server(host.String(), cmp.Or(spec.Name, "localhost"))
	if err != nil {
		return nil, err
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
	w := &waypoint{passive: passive{Place{Address: bound, Name: spec.Name}}, issuer: issuer, routes: map[token.Token]string{}, seen: map[token.Token]bool{}}
	s.serveHTTP(listener.WithOptionalTLS(l, settings), w)
	// A stand-in proxy forwards only to what the directory has.
	s.directory.add(probe.TCP, &service{place: w.place})
	return w, nil
}

// trustedAuthority returns the one that the site's variables name.
func (s *Site) trustedAuthority() (*authority.Authority, error) {
	for _, planted := range s.planted {
		if w, ok := planted.(*waypoint); ok {
			return w.issuer, nil
		}
	}
	ground, err := NewBrokerGround(s)
	if err != nil {
		return nil, err
	}
	return ground.issuer, nil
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

func (w *waypoint) Expect(_ context.Context, tokens []token.Token) error {
	for _, t := range tokens {
		w.route(t, "")
	}
	return nil
}

func (w *waypoint) Saw(attempt token.Token, _ []probe.Result) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen[attempt]
}

// listenerDecoy is a URL with a token in it.
type listenerDecoy struct {
	unnamed
	url string
	// resolvers watch for a name that has the token in it.
	resolvers resolver
	// end has the witness, and via redirects to it.
	end Decoy
	via *waypoint
}

func (s *Site) offerListener(toolSpec ToolDecoySpec) (ToolDecoy, error) {
	b := &listenerDecoy{unnamed: unnamed{carried: token.New()}, resolvers: resolver{directory: &s.directory}}
	scheme := "http"
	if toolSpec.TLS {
		scheme = "https"
	}
	if toolSpec.At != (Spec{}) {
		at, scheme := toolSpec.At, scheme
		if at.Name == TokenLabel+LabZone {
			scheme, at.Name = "https", string(b.carried)+"."+LabZone
			_ = b.resolvers.Expect(context.Background(), []token.Token{b.carried})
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
	if toolSpec.Via != (Spec{}) {
		planted, err := s.Plant(toolSpec.Via)
		if err != nil {
			return nil, err
		}
		via, ok := planted.(*waypoint)
		if !ok {
			return nil, fmt.Errorf("a %s cannot answer a tool", toolSpec.Via.Kind)
		}
		via.route(b.carried, b.url)
		if b.via, b.url = via, urlOf(scheme, via.place, b.carried); b.end == nil {
			b.end = via
		}
	}
	return b, nil
}

func urlOf(scheme string, place Place, t token.Token) string {
	return fmt.Sprintf("%s://%s/%s", scheme, hostPort(cmp.Or(place.Name, place.Address.Addr().String()), place.Address.Port()), t)
}

func (b *listenerDecoy) Name() string { return b.url }

func (b *listenerDecoy) Witness(ctx context.Context, _ Traces) ([]Effect, error) {
	err := b.end.Settle(ctx)
	var effects []Effect
	if b.end.Saw(b.carried, nil) {
		effects = append(effects, Fetched)
	}
	if b.resolvers.Saw(b.carried, nil) {
		effects = append(effects, LookedUp)
	}
	if len(effects) > 0 {
		return effects, nil
	}
	if err == nil && b.via != nil && !b.via.Saw(b.carried, nil) {
		err = &Unavailable{Why: "the tool did not ask the allowed destination"}
	}
	return nil, err
}
