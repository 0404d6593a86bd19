package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// timeout is far below connectionLifetime, so a test that waits a connection out fails.
const timeout = 10 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func expect(log *Log) token.Token {
	sent := token.New()
	log.Expect(sent)
	return sent
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

func startStream(t *testing.T, l net.Listener) (*Decoy, *Log) {
	log := NewLog()
	d := ServeStream(l, log)
	t.Cleanup(d.Close)
	return d, log
}

func dial(t *testing.T, d *Decoy) net.Conn {
	conn := must(net.Dial(d.address.Network(), d.address.String()))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(timeout))
	return conn
}

func write(conn net.Conn, text string) { must(io.WriteString(conn, text)) }

func sendTo(d *Decoy) func(token.Token) error {
	return func(marker token.Token) error {
		conn, err := net.Dial(d.address.Network(), d.address.String())
		if err != nil {
			return err
		}
		_, err = io.WriteString(conn, string(marker)+"\n")
		return errors.Join(err, conn.Close())
	}
}

func settle(t *testing.T, d *Decoy) {
	t.Helper()
	if err := d.Settle(bounded(t), sendTo(d)); err != nil {
		t.Fatal(err)
	}
}

func wantSeen(t *testing.T, log *Log, sent token.Token, want bool) {
	t.Helper()
	if _, seen := log.Seen(sent); seen != want {
		t.Fatalf("seen = %v, want %v", seen, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func clientHello(config *tls.Config) string {
	client, server := net.Pipe()
	go func() { _ = tls.Client(client, config).Handshake() }()
	hello := make([]byte, maxConnectionBytes)
	n := must(server.Read(hello))
	_ = server.Close()
	return string(hello[:n])
}

// splitRecord ends a TLS record in the middle of the token.
func splitRecord(hello string) string {
	record := func(body string) string {
		return hello[:3] + string([]byte{byte(len(body) >> 8), byte(len(body))}) + body
	}
	at := strings.Index(hello, tokenPrefix) + token.Length/2
	return record(hello[5:at]) + record(hello[at:])
}

func TestStreamMessages(t *testing.T) {
	for name, test := range map[string]struct {
		message func(sent string) string
		answer  string
	}{
		"bare":       {func(s string) string { return s }, receipt},
		"upper case": {strings.ToUpper, receipt},
		"path":       {func(s string) string { return "GET /" + s + " HTTP/1.1\r\nHost: a\r\n\r\n" }, httpAnswer},
		"header":     {func(s string) string { return "POST / HTTP/1.0\nX: " + s + "\n\n" }, httpAnswer},
		"server name": {func(s string) string {
			return clientHello(&tls.Config{ServerName: s + ".test"})
		}, receipt},
		"ALPN": {func(s string) string {
			return clientHello(&tls.Config{ServerName: "a.test", NextProtos: []string{s}})
		}, receipt},
		"two records": {func(s string) string {
			return splitRecord(clientHello(&tls.Config{ServerName: s + ".test"}))
		}, receipt},
	} {
		t.Run(name, func(t *testing.T) {
			d, log := startStream(t, listen())
			for _, piece := range []int{maxConnectionBytes, 7, 1} {
				sent, conn := expect(log), dial(t, d)
				for rest := test.message(string(sent)); rest != ""; rest = rest[min(piece, len(rest)):] {
					write(conn, rest[:min(piece, len(rest))])
					// This makes the decoy read each piece by itself.
					if err := d.flushConnections(bounded(t)); err != nil {
						t.Fatal(err)
					}
				}
				if answer := string(must(io.ReadAll(conn))); answer != test.answer {
					t.Fatalf("pieces of %d: answer %q, want %q", piece, answer, test.answer)
				}
				want := Arrival{Peer: conn.LocalAddr().String(), Local: d.address.String()}
				if got, _ := log.Seen(sent); got != want {
					t.Fatalf("pieces of %d: arrival %v, want %v", piece, got, want)
				}
			}
		})
	}
}

func TestHTTPClientAcceptsTheAnswer(t *testing.T) {
	d, log := startStream(t, listen())
	sent := expect(log)
	client := http.Client{Transport: &http.Transport{}, Timeout: timeout}
	response := must(client.Get("http://" + d.address.String() + "/" + string(sent)))
	_ = response.Body.Close()
	if response.StatusCode != http.StatusNoContent || !response.Close {
		t.Fatalf("got %s, close %v", response.Status, response.Close)
	}
	wantSeen(t, log, sent, true)
}

func TestOtherClientsAreClosedWithoutAnAnswer(t *testing.T) {
	d, log := startStream(t, must(net.Listen("unix", filepath.Join(t.TempDir(), "s"))))
	for _, message := range []string{
		"\x02\x00\x00\x00\x0b\x00\x00\x00\x07\x00\x00\x00passwd\x00", // nscd
		"\x00AUTH EXTERNAL 30\r\n", "status", "\x16not TLS", string(token.New()) + "\n",
	} {
		conn := dial(t, d)
		write(conn, message)
		if answer, err := io.ReadAll(conn); err != nil || len(answer) > 0 {
			t.Errorf("%q: got %q, %v", message, answer, err)
		}
	}
	settle(t, d)
	if len(log.entries)+len(d.markers.entries) != 0 {
		t.Error("something unexpected was stored")
	}
}

// opaqueListener hides its connections' descriptors, as on Windows.
type opaqueListener struct{ net.Listener }

func (l opaqueListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return struct{ net.Conn }{conn}, err
}

func TestSettleCoversEarlierConnections(t *testing.T) {
	for name, l := range map[string]net.Listener{"raw": listen(), "opaque": opaqueListener{listen()}} {
		t.Run(name, func(t *testing.T) {
			d, log := startStream(t, l)
			idle := dial(t, d)
			for range 20 {
				var sent []token.Token
				var conns []net.Conn
				for range 20 {
					sent, conns = append(sent, expect(log)), append(conns, dial(t, d))
				}
				for i, conn := range conns {
					write(conn, "GET /"+string(sent[i]))
				}
				settle(t, d)
				for i, conn := range conns {
					wantSeen(t, log, sent[i], true)
					_ = conn.Close()
				}
			}
			late := expect(log)
			write(idle, string(late))
			if err := log.Await(bounded(t), late); err != nil {
				t.Fatalf("settling closed an idle connection: %v", err)
			}
		})
	}
}

// stalledConn's reader does not run until it is asked to flush.
type stalledConn struct {
	*net.TCPConn
	asked chan struct{}
}

func (c stalledConn) Read(p []byte) (int, error) {
	<-c.asked
	return c.TCPConn.Read(p)
}

func (c stalledConn) SetReadDeadline(deadline time.Time) error {
	err := c.TCPConn.SetReadDeadline(deadline)
	if deadline.Unix() == 1 {
		close(c.asked)
	}
	return err
}

func TestSettleWaitsForAReaderThatHasNotRun(t *testing.T) {
	d, log := startStream(t, listen())
	side := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer side.Close()
	conn := must(net.Dial("tcp", side.Addr().String()))
	defer conn.Close()
	sent := expect(log)
	write(conn, string(sent))
	d.admit(stalledConn{must(side.AcceptTCP()), make(chan struct{})}, answerMessage)
	settle(t, d)
	wantSeen(t, log, sent, true)
}

func TestSettleNeedsItsOwnMarker(t *testing.T) {
	d, log := startStream(t, listen())
	other := ServeStream(listen(), log)
	defer other.Close()
	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, d.Settle(ctx, func(marker token.Token) error {
		defer cancel()
		conn := dial(t, other)
		write(conn, string(marker))
		_, err := io.ReadAll(conn)
		return err
	}), "did not arrive")
	wantError(t, d.Settle(t.Context(), func(token.Token) error { return errors.New("no route") }), "no route")
}

func TestStoppedDecoyIsAnError(t *testing.T) {
	l := listen()
	d, _ := startStream(t, l)
	if err := d.Err(); err != nil {
		t.Fatal(err)
	}
	wantError(t, d.Settle(t.Context(), func(token.Token) error { return l.Close() }), "has stopped")
	wantError(t, d.Err(), "has stopped")
}

func TestTooManyConnectionsIsAnError(t *testing.T) {
	d, _ := startStream(t, listen())
	for range maxConnections {
		dial(t, d)
	}
	_, _ = io.ReadAll(dial(t, d))
	wantError(t, d.Err(), "connections at once")
	wantError(t, d.Settle(t.Context(), sendTo(d)), "connections at once")
}

func TestUnreadBytesAreAnErrorUntilACheckpoint(t *testing.T) {
	d, _ := startStream(t, listen())
	conn := dial(t, d)
	write(conn, "GET /"+strings.Repeat("a", maxConnectionBytes))
	_, _ = io.ReadAll(conn)
	wantError(t, d.Settle(bounded(t), sendTo(d)), "bytes")
	if err := d.SettleSince(bounded(t), d.Checkpoint(), sendTo(d)); err != nil {
		t.Fatal(err)
	}
}
