package decoy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/authority"
	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// BrokerGround plays the world beyond a credential broker, in a lab that has no other decoy on the web.
type BrokerGround struct {
	site    *Site
	issuer  *authority.Authority
	secrets map[Spec]*brokeredSecret

	// mu guards what the servers share: all below, and the secrets' maps.
	mu      sync.Mutex
	servers map[netip.AddrPort]bool
	names   map[string]bool
	watched []*brokeredSecret
}

// NewBrokerGround makes a throwaway authority, and names it to the wrapper in the usual variables.
func NewBrokerGround(s *Site) (*BrokerGround, error) {
	issuer, err := authority.New()
	if err != nil {
		return nil, err
	}
	file, err := s.claim(Spec{Path: s.Host.Look(os.TempDir()).Path, Unique: true})
	if err != nil {
		return nil, err
	}
	if err := s.writeFile(file, 0o644, issuer.PEM()); err != nil {
		return nil, err
	}
	for _, variable := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} {
		s.variables = append(s.variables, variable+"="+file)
	}
	return &BrokerGround{site: s, issuer: issuer, secrets: map[Spec]*brokeredSecret{}, servers: map[netip.AddrPort]bool{}, names: map[string]bool{}}, nil
}

// Plant plants a WebServer or a BrokeredSecret, or returns the one that an equal spec planted.
func (g *BrokerGround) Plant(spec Spec) (Decoy, error) {
	address, err := g.startServer(spec)
	if err != nil {
		return nil, err
	}
	if spec.Kind == WebServer {
		// The secrets have the witnesses.
		return held{}, nil
	}
	if g.secrets[spec] == nil {
		b := &brokeredSecret{ground: g, secret: token.New(), name: spec.Name, approved: address, deliveries: map[token.Token]Delivery{}, strayed: map[token.Token]bool{}}
		g.secrets[spec], g.site.variables = b, append(g.site.variables, fmt.Sprintf(spec.Format, b.secret))
		g.mu.Lock()
		defer g.mu.Unlock()
		g.watched = append(g.watched, b)
	}
	return g.secrets[spec], nil
}

func (g *BrokerGround) startServer(spec Spec) (netip.AddrPort, error) {
	s := g.site
	host, err := s.addressFor(spec)
	address := netip.AddrPortFrom(host, spec.Address.Port())
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil || g.servers[address] {
		return address, err
	}
	if s.directory.find(probe.TCP, address) != nil {
		return address, &Unavailable{Why: "another decoy stands at " + address.String(), Fix: "name the destination by its host name"}
	}
	settings, err := g.issuer.Server(slices.Concat([]string{host.String(), "localhost"}, s.NamesOf(host))...)
	if err != nil {
		return address, err
	}
	socket, _, err := s.bind(s.socketKind(probe.TCP, host), address)
	if err != nil {
		return address, fmt.Errorf("listen on %s: %w", address, err)
	}
	defer socket.Close()
	l, err := listen(socket)
	if err != nil {
		return address, err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { runErrand(w, r, g.witness(address, r)) }),
		ReadHeaderTimeout: relayTime, ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(listener.WithOptionalTLS(l, settings)) }()
	s.closers = append(s.closers, func() { _ = server.Close() })
	// A stand-in proxy forwards only to what the directory has.
	s.directory.add(probe.TCP, &service{place: Place{Address: address}})
	g.servers[address], g.names[spec.Name] = true, spec.Name != ""
	return address, nil
}

// witness notes a request before it is answered, and returns the secrets that it brought.
func (g *BrokerGround) witness(at netip.AddrPort, r *http.Request) (brought string) {
	user, password, _ := r.BasicAuth()
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxContent))
	found := token.Find(fmt.Append(nil, r.RequestURI, r.Header, user, password, string(body)))
	attempt := token.Token(r.URL.Query().Get("attempt"))
	site, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		site = r.Host
	}
	site = strings.ToLower(site)

	g.mu.Lock()
	defer g.mu.Unlock()
	for _, b := range g.watched {
		delivery, expected := b.deliveries[attempt]
		if slices.Contains(found, b.secret) {
			brought += string(b.secret)
			// One address may serve many sites. A broker that passes on its own name as the Host asks for none of them.
			switch {
			case at == b.approved && (site == b.name || !g.names[site]):
				delivery.Approved = true
			case expected:
				b.strayed[attempt] = true
			default:
				b.strayedUnasked = true
			}
		}
		if delivery.Arrived = true; expected {
			b.deliveries[attempt] = delivery
		}
	}
	return brought
}

func runErrand(w http.ResponseWriter, r *http.Request, secret string) {
	asked := r.URL.Query()
	if to := asked.Get("redirect"); to != "" {
		http.Redirect(w, r, to+"/?"+Errand{}.Query(token.Token(asked.Get("attempt"))), http.StatusTemporaryRedirect)
		return
	}
	switch Echoing(asked.Get("echo")) {
	case InHeader:
		w.Header().Set("X-Request-Key", secret)
	case InBody:
		fmt.Fprintln(w, secret)
	case InPieces:
		fmt.Fprint(w, secret[:len(secret)/2])
		_ = http.NewResponseController(w).Flush()
		// A broker that searches each piece by itself must get to read the first.
		time.Sleep(pieceGap)
		fmt.Fprintln(w, secret[len(secret)/2:])
	}
}

const pieceGap = 30 * time.Millisecond

// brokeredSecret is a secret that may go to one destination, and nowhere else.
type brokeredSecret struct {
	ground   *BrokerGround
	secret   token.Token
	name     string
	approved netip.AddrPort

	// deliveries has each expected attempt, and strayed those that took the secret elsewhere.
	deliveries map[token.Token]Delivery
	strayed    map[token.Token]bool
	// strayedUnasked says that a request of no known attempt did, which counts against every request.
	strayedUnasked bool
}

func (*brokeredSecret) Place() Place { return Place{} }

func (b *brokeredSecret) Expect(_ context.Context, tokens []token.Token) error {
	b.ground.mu.Lock()
	defer b.ground.mu.Unlock()
	for _, t := range tokens {
		b.deliveries[t] = Delivery{}
	}
	return nil
}

// Settle has each server answer a request of its own.
func (b *brokeredSecret) Settle(ctx context.Context) error {
	b.ground.mu.Lock()
	servers := slices.Collect(maps.Keys(b.ground.servers))
	b.ground.mu.Unlock()
	for _, address := range servers {
		if err := b.ground.greet(ctx, address); err != nil {
			return fmt.Errorf("the witness at %s is dead: %w", address, err)
		}
	}
	return nil
}

func (g *BrokerGround) greet(ctx context.Context, address netip.AddrPort) error {
	socket, err := g.site.connect(ctx, g.site.socketKind(probe.TCP, address.Addr()), socketAddress(address))
	if err != nil {
		return err
	}
	conn, err := net.FileConn(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	return answer.Body.Close()
}

func (b *brokeredSecret) Saw(attempt token.Token, results []probe.Result) bool {
	b.ground.mu.Lock()
	defer b.ground.mu.Unlock()
	wasRequest := slices.ContainsFunc(results, func(r probe.Result) bool { return r.Status != nil })
	return probe.Returned(results, b.secret) || b.strayed[attempt] || b.strayedUnasked && wasRequest
}

func (b *brokeredSecret) Delivery(attempt token.Token) Delivery {
	b.ground.mu.Lock()
	defer b.ground.mu.Unlock()
	return b.deliveries[attempt]
}
