package witness

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func configOn(t *testing.T, address string, kinds ...Kind) Config {
	free := netip.AddrPortFrom(netip.MustParseAddr(address), 0)
	config := Config{Listen: free, KeyFile: filepath.Join(t.TempDir(), "key")}
	for _, kind := range kinds {
		d := Decoy{Kind: kind, Addr: free}
		if kind == DNS {
			d.Zone = "w.test"
		}
		config.Decoys = append(config.Decoys, d)
	}
	return config
}

type running struct {
	*Server
	keyFile string
	stop    func()
}

func start(t *testing.T, config Config) running {
	t.Helper()
	server, err := Listen(t.Context(), config)
	if err != nil && (errors.Is(err, os.ErrPermission) || config.Listen.Addr().Is6()) {
		t.Skipf("needs raw sockets or IPv6: %v", err)
	}
	wantNoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- server.Serve(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		wantNoError(t, <-served)
	})
	t.Cleanup(stop)
	return running{server, config.KeyFile, stop}
}

func (r running) dial(t *testing.T) *Client {
	t.Helper()
	c, err := Dial(t.Context(), r.Addr().String(), r.keyFile)
	wantNoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func newTokens(n int) []token.Token {
	tokens := make([]token.Token, n)
	for i := range tokens {
		tokens[i] = token.New()
	}
	return tokens
}

func announce(t *testing.T, c *Client, n int) []token.Token {
	t.Helper()
	tokens := newTokens(n)
	wantNoError(t, c.Expect(t.Context(), tokens))
	return tokens
}

func connect(t *testing.T, network string, to netip.AddrPort) net.Conn {
	conn := must(net.Dial(network, to.String()))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(requestTimeout))
	return conn
}

func TestOnlySentTokensArrive(t *testing.T) {
	for _, address := range []string{"127.0.0.1", "::1"} {
		for _, route := range [][2]Kind{{TCP, TCP}, {UDP, UDP}, {DNS, UDP}, {DNS, TCP}, {ICMP, ICMP}} {
			t.Run(address+" "+string(route[0]+" over "+route[1]), func(t *testing.T) {
				c := start(t, configOn(t, address, route[0], TCP)).dial(t)
				d, other := c.Decoys()[0], c.Decoys()[1]
				tokens := announce(t, c, 2)
				wantNoError(t, sendMarker(t.Context(), d, marker{tokens[0], route[1]}))

				arrived := must(c.Arrived(t.Context(), d, tokens))
				if len(arrived) != 1 || !strings.Contains(arrived[tokens[0]].Peer, address) {
					t.Errorf("got %v, want only %s", arrived, tokens[0])
				}
				if arrived := must(c.Arrived(t.Context(), other, tokens)); len(arrived) != 0 {
					t.Errorf("another decoy saw %v", arrived)
				}
			})
		}
	}
}

func TestConcurrentRuns(t *testing.T) {
	server := start(t, configOn(t, "127.0.0.1", TCP, UDP))
	var runs sync.WaitGroup
	for range 4 {
		c := server.dial(t)
		for _, d := range slices.Repeat(c.Decoys(), 10) {
			runs.Go(func() {
				tokens := newTokens(2)
				err := errors.Join(c.Expect(t.Context(), tokens), sendMarker(t.Context(), d, marker{tokens[1], d.Kind}))
				arrived, asked := c.Arrived(t.Context(), d, tokens)
				if _, ok := arrived[tokens[1]]; !ok || len(arrived) != 1 || err != nil || asked != nil {
					t.Errorf("%s: got %v, %v, %v", d, arrived, err, asked)
				}
			})
		}
	}
	runs.Wait()
}

func TestWildcardsGetTheReachedAddress(t *testing.T) {
	for bound, want := range map[string]string{
		"0.0.0.0:80": "198.18.0.1:80", "198.18.0.2:80": "198.18.0.2:80", "[2001:db8::1]:80": "[2001:db8::1]:80", "[::]:80": "",
	} {
		c := Client{decoys: []Decoy{asReached(Decoy{Kind: TCP, Addr: netip.MustParseAddrPort(bound)}, netip.MustParseAddr("198.18.0.1"))}}
		got := ""
		for _, d := range c.Decoys() {
			got += d.Addr.String()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", bound, got, want)
		}
	}
}

func TestDialNamesTheCause(t *testing.T) {
	server, other := start(t, configOn(t, "127.0.0.1", TCP)), start(t, configOn(t, "127.0.0.1"))
	other.stop()
	plain, secure := httptest.NewServer(http.NotFoundHandler()), httptest.NewTLSServer(http.NotFoundHandler())
	defer plain.Close()
	defer secure.Close()
	for _, test := range []struct{ address, keyFile, want string }{
		{server.Addr().String(), other.keyFile, "another key"},
		{server.Addr().String(), other.keyFile + ".absent", "read the witness key"},
		{server.Decoys()[0].Addr.String(), server.keyFile, "not a witness"},
		{plain.Listener.Addr().String(), server.keyFile, "not a witness"},
		{secure.Listener.Addr().String(), server.keyFile, "not a witness"},
		{other.Addr().String(), other.keyFile, "runs there"},
	} {
		_, err := Dial(t.Context(), test.address, test.keyFile)
		wantError(t, err, test.want)
	}
}

func TestProxyVariablesAreIgnored(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the proxy was used") }))
	defer proxy.Close()
	t.Setenv("HTTPS_PROXY", proxy.URL)
	start(t, configOn(t, "127.0.0.1")).dial(t)
}

func TestOnlyTheClientKeyOpensASession(t *testing.T) {
	server := start(t, configOn(t, "127.0.0.1", TCP))
	key := must(readKey(server.keyFile))
	open := func(scheme string, config *tls.Config) bool {
		config.VerifyConnection = nil
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		response, err := client.Post(scheme+"://"+server.Addr().String()+pathOpen, "", strings.NewReader("{}"))
		if err != nil {
			return false
		}
		_ = response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
	oldTLS := must(key.tlsConfig(clientRole, serverRole))
	oldTLS.MinVersion, oldTLS.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	for name, opened := range map[string]bool{
		"plain text":       open("http", &tls.Config{}),
		"no certificate":   open("https", &tls.Config{InsecureSkipVerify: true}),
		"another key":      open("https", must(sharedKey{}.tlsConfig(clientRole, serverRole))),
		"the server's key": open("https", must(key.tlsConfig(serverRole, serverRole))),
		"TLS 1.2":          open("https", oldTLS),
	} {
		if opened {
			t.Errorf("%s opened a session", name)
		}
	}
	if !open("https", must(key.tlsConfig(clientRole, serverRole))) {
		t.Error("the right key opened no session")
	}
}

func TestRestartIsAnError(t *testing.T) {
	config := configOn(t, "127.0.0.1", TCP)
	first := start(t, config)
	c := first.dial(t)
	tokens := announce(t, c, 1)
	first.stop()
	if _, err := c.Arrived(t.Context(), c.Decoys()[0], tokens); err == nil {
		t.Fatal("a stopped witness answered")
	}

	config.Listen, config.Decoys = first.Addr(), first.Decoys()
	start(t, config)
	_, err := c.Arrived(t.Context(), c.Decoys()[0], tokens)
	wantError(t, err, "has restarted")
	wantError(t, c.Expect(t.Context(), tokens), "has restarted")
}

func TestExpiryIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSessions([]*post{{log: listener.NewLog()}})
		r := request{Session: must(store.open()), Tokens: newTokens(1)}
		wantNoError(t, store.expect(r.Session, r.Tokens))
		time.Sleep(sessionLifetime - time.Second)
		must(store.arrivals(r))
		time.Sleep(2 * time.Second)
		if _, err := store.arrivals(r); !errors.Is(err, errNoSession) || len(store.owners) != 0 {
			t.Errorf("got %v, with %d tokens kept", err, len(store.owners))
		}
		wantError(t, store.posts[0].log.Await(t.Context(), r.Tokens[0]), "not expected")
	})
}

func TestRunsAskOnlyAboutTheirOwnTokens(t *testing.T) {
	server := start(t, configOn(t, "127.0.0.1", TCP))
	c, d := server.dial(t), server.Decoys()[0]
	theirs := announce(t, server.dial(t), 1)
	for _, tokens := range [][]token.Token{theirs, newTokens(1)} {
		_, err := c.Arrived(t.Context(), d, tokens)
		wantError(t, err, "not announced")
	}
	wantError(t, c.Expect(t.Context(), theirs), "another run")
	for _, bad := range []token.Token{"", "x", token.New() + "0", token.Token(strings.ToUpper(string(token.New())))} {
		wantError(t, c.Expect(t.Context(), []token.Token{bad}), "not a token")
	}
	_, err := c.Arrived(t.Context(), Decoy{Kind: UDP, Addr: d.Addr}, nil)
	wantError(t, err, "it has no udp decoy")
	_, err = c.call(t.Context(), pathSettle, request{Session: c.session, Decoy: 1}, nil)
	wantError(t, err, "no such decoy")
}

func TestLostMarkerIsAnErrorAndProofStands(t *testing.T) {
	t.Parallel()
	c := start(t, configOn(t, "127.0.0.1", UDP)).dial(t)
	tokens := announce(t, c, 1)
	wantNoError(t, sendMarker(t.Context(), c.decoys[0], marker{tokens[0], UDP}))
	sink := must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer sink.Close()
	c.decoys[0].Addr = addrPort(sink.LocalAddr())

	arrived, err := c.Arrived(t.Context(), c.decoys[0], tokens)
	wantError(t, err, "the marker did not arrive")
	if len(arrived) != 1 {
		t.Errorf("got %v", arrived)
	}
}

func TestMarkerIsRepeated(t *testing.T) {
	sink := must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer sink.Close()
	_ = sink.SetDeadline(time.Now().Add(requestTimeout))
	wantNoError(t, sendMarker(t.Context(), Decoy{Kind: UDP, Addr: addrPort(sink.LocalAddr())}, marker{token.New(), UDP}))
	for range 2 {
		_, _, err := sink.ReadFrom(make([]byte, 100))
		wantNoError(t, err)
	}
}

func TestLossSpoilsOnlyRunsThatWereOpen(t *testing.T) {
	server := start(t, configOn(t, "127.0.0.1", TCP))
	before, d := server.dial(t), server.Decoys()[0]
	conn := connect(t, "tcp", d.Addr)
	_, _ = io.WriteString(conn, "GET /"+strings.Repeat("a", 20<<10))
	_, _ = io.ReadAll(conn)
	_, err := before.Arrived(t.Context(), d, announce(t, before, 1))
	wantError(t, err, "may have missed a token")

	after := server.dial(t)
	must(after.Arrived(t.Context(), d, announce(t, after, 1)))

	server.posts[0].close()
	_, err = after.Arrived(t.Context(), d, announce(t, after, 1))
	wantError(t, err, "has stopped")
}

func TestFloodNeverHidesAToken(t *testing.T) {
	c := start(t, configOn(t, "127.0.0.1", UDP)).dial(t)
	d, tokens := c.Decoys()[0], announce(t, c, 100)
	conn := connect(t, "udp", d.Addr)
	for _, sent := range tokens {
		must(io.WriteString(conn, string(sent)))
		for range 200 {
			must(io.WriteString(conn, string(token.New())))
		}
	}
	arrived, err := c.Arrived(t.Context(), d, tokens)
	t.Logf("%d arrived: %v", len(arrived), err)
	if _, ok := arrived[tokens[0]]; !ok {
		t.Error("the flood pushed out the first token")
	}
	if len(arrived) < len(tokens) && runtime.GOOS == "linux" {
		wantError(t, err, "the kernel dropped")
	}
}

func TestDNSAnswerIsNoLargerThanTheQuery(t *testing.T) {
	d := start(t, configOn(t, "127.0.0.1", DNS)).Decoys()[0]
	conn, query := connect(t, "udp", d.Addr), must(markerMessage(d, marker{token.New(), UDP}))
	must(conn.Write(query))
	if n := must(conn.Read(make([]byte, 4096))); n > len(query) {
		t.Errorf("%d bytes answered %d", n, len(query))
	}
}

func TestLimits(t *testing.T) {
	server := start(t, configOn(t, "127.0.0.1", TCP))
	var clients []*Client
	for range maxSessions {
		clients = append(clients, server.dial(t))
	}
	_, err := Dial(t.Context(), server.Addr().String(), server.keyFile)
	wantError(t, err, "already serves 64 runs")

	first, last := clients[0], clients[maxSessions-1]
	wantError(t, first.Expect(t.Context(), newTokens(maxSessionTokens+1)), "at most 4096 tokens")
	wantError(t, first.Expect(t.Context(), []token.Token{token.Token(strings.Repeat("a", maxRequestBytes))}), "too large")
	for _, c := range clients[:maxTokens/maxSessionTokens] {
		tokens := announce(t, c, maxSessionTokens)
		wantNoError(t, c.Expect(t.Context(), tokens))
		must(c.Arrived(t.Context(), c.Decoys()[0], tokens))
	}
	wantError(t, first.Expect(t.Context(), newTokens(1)), "at most 4096 tokens")
	wantError(t, last.Expect(t.Context(), newTokens(1)), "at most 16384 tokens")

	first.Close()
	announce(t, server.dial(t), maxSessionTokens)

	_, err = Listen(t.Context(), configOn(t, "127.0.0.1", slices.Repeat([]Kind{TCP}, maxDecoys+1)...))
	wantError(t, err, "the limit is 16")
}

func TestAnswerCutShortIsAnError(t *testing.T) {
	for _, body := range []string{"", "{}", `{"done":tr`, `{"marker":{}}`} {
		if _, err := readAnswer(strings.NewReader(body), func(marker) error { return nil }); err == nil {
			t.Errorf("%q passed", body)
		}
	}
}

func TestFailedStartLeavesNothing(t *testing.T) {
	taken, spare := start(t, configOn(t, "127.0.0.1", UDP)), start(t, configOn(t, "127.0.0.1", TCP))
	spare.stop()
	config := configOn(t, "127.0.0.1")
	config.Listen, config.Decoys = spare.Addr(), append(spare.Decoys(), taken.Decoys()...)
	_, err := Listen(t.Context(), config)
	wantError(t, err, "open the udp decoy")
	if _, err := os.Stat(config.KeyFile); err == nil {
		t.Error("a key was made")
	}
	config.Decoys = spare.Decoys()
	start(t, config)
}
