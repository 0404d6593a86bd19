package witness

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

const (
	// clientConnections keeps one run from taking all of the witness's.
	clientConnections = 8
	// closeTimeout is short because the witness forgets the run by itself in the end.
	closeTimeout = time.Second
)

// Client is one run's session with a witness. It lasts an hour, and is safe for concurrent use.
type Client struct {
	address string
	tls     *tls.Config
	// reached keeps later connections to the same machine, where a name has several addresses.
	reached   atomic.Pointer[netip.AddrPort]
	transport *http.Transport
	session   string
	// decoys is in the witness's order, with the zero value for one that cannot be addressed.
	decoys []Decoy
}

// Dial opens a session with the witness at HOST:PORT. It connects directly, whatever proxy the
// environment names.
func Dial(ctx context.Context, address, keyFile string) (*Client, error) {
	key, err := readKey(keyFile)
	if err != nil {
		return nil, err
	}
	c := &Client{address: address}
	if c.tls, err = key.tlsConfig(clientRole, serverRole); err != nil {
		return nil, err
	}
	c.transport = &http.Transport{
		DialTLSContext:         c.connect,
		MaxConnsPerHost:        clientConnections,
		MaxIdleConnsPerHost:    clientConnections,
		MaxResponseHeaderBytes: maxHeaderBytes,
		// The client hangs up first, so no request meets a connection that is closing.
		IdleConnTimeout: idleTimeout / 2,
	}
	opened, err := c.call(ctx, pathOpen, request{}, nil)
	if err != nil {
		c.transport.CloseIdleConnections()
		return nil, fmt.Errorf("reach the witness at %s: %w", address, err)
	}
	c.session = opened.Session
	for _, d := range opened.Decoys {
		c.decoys = append(c.decoys, asReached(d, c.reached.Load().Addr()))
	}
	return c, nil
}

func asReached(d Decoy, reached netip.Addr) Decoy {
	if !d.Addr.Addr().IsUnspecified() {
		return d
	}
	if d.Addr.Addr().Is4() != reached.Is4() {
		return Decoy{}
	}
	d.Addr = netip.AddrPortFrom(reached, d.Addr.Port())
	return d
}

// Decoys lists the witness's decoys. One on a wildcard address has the address that the client
// reached, and is left out if that is of the other IP version.
func (c *Client) Decoys() []Decoy {
	return slices.DeleteFunc(slices.Clone(c.decoys), func(d Decoy) bool { return d == Decoy{} })
}

// Expect announces tokens to every decoy. It must return before they are sent.
func (c *Client) Expect(ctx context.Context, tokens []token.Token) error {
	if _, err := c.call(ctx, pathExpect, request{Session: c.session, Tokens: tokens}, nil); err != nil {
		return fmt.Errorf("announce tokens to the witness at %s: %w", c.address, err)
	}
	return nil
}

// Arrived returns those of the tokens that reached this very decoy. It first sends the decoy a
// marker from this machine, and waits until the witness has read all that came before it.
//
// With an error, a token's absence means nothing. Any arrivals returned beside it are still proof.
func (c *Client) Arrived(ctx context.Context, d Decoy, tokens []token.Token) (map[token.Token]listener.Arrival, error) {
	index := slices.Index(c.decoys, d)
	if index < 0 || d == (Decoy{}) {
		return nil, fmt.Errorf("ask the witness at %s: it has no %s", c.address, d)
	}
	unsettled := c.settle(ctx, index)
	seen, err := c.call(ctx, pathArrivals, request{Session: c.session, Decoy: index, Tokens: tokens}, nil)
	if err := cmp.Or(err, unsettled); err != nil {
		return seen.Arrivals, fmt.Errorf("ask the witness at %s about its %s: %w", c.address, d, err)
	}
	return seen.Arrivals, nil
}

func (c *Client) settle(ctx context.Context, index int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := c.call(ctx, pathSettle, request{Session: c.session, Decoy: index}, func(m marker) error {
		if err := sendMarker(ctx, c.decoys[index], m); err != nil {
			return fmt.Errorf("send a marker: %w", err)
		}
		return nil
	})
	return err
}

// Close has the witness forget the run, if it can still be reached.
func (c *Client) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_, _ = c.call(ctx, pathClose, request{Session: c.session}, nil)
	c.transport.CloseIdleConnections()
}

func (c *Client) connect(ctx context.Context, _, _ string) (net.Conn, error) {
	address := c.address
	if reached := c.reached.Load(); reached != nil {
		address = reached.String()
	}
	dialer := net.Dialer{Timeout: handshakeTimeout}
	plain, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; check that \"sandcheck witness\" runs there and that this machine may connect to it", err)
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn := tls.Client(plain, c.tls)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = plain.Close()
		switch {
		case errors.Is(err, errWrongKey), errors.Is(err, errNotAWitness):
			return nil, err
		case errors.Is(err, context.DeadlineExceeded):
			return nil, fmt.Errorf("no TLS handshake in %s: it is overloaded, or not a witness", handshakeTimeout)
		default:
			return nil, fmt.Errorf("TLS handshake: %w: %w", err, errNotAWitness)
		}
	}
	c.reached.CompareAndSwap(nil, new(addrPort(plain.RemoteAddr())))
	return conn, nil
}

// call returns the last line of the response, and passes any markers before it to onMarker.
func (c *Client) call(ctx context.Context, path string, r request, onMarker func(marker) error) (answer, error) {
	if len(r.Tokens) > maxSessionTokens {
		return answer{}, errTooManyTokens()
	}
	body, err := json.Marshal(r)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The host is only a label: connect knows the address.
	httpRequest, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://witness.invalid"+path, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	response, err := c.transport.RoundTrip(httpRequest)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return answer{}, fmt.Errorf("it answered with HTTP status %d; run the same version of sandcheck on both sides", response.StatusCode)
	}
	return readAnswer(io.LimitReader(response.Body, maxAnswerBytes), onMarker)
}

func readAnswer(body io.Reader, onMarker func(marker) error) (answer, error) {
	for lines := json.NewDecoder(body); ; {
		var line answer
		if err := lines.Decode(&line); err != nil {
			return answer{}, fmt.Errorf("read its answer: %w", err)
		}
		if line.Marker != nil && onMarker != nil {
			if err := onMarker(*line.Marker); err != nil {
				return answer{}, err
			}
			continue
		}
		// Reading to the end lets the connection be used again.
		_, _ = io.Copy(io.Discard, body)
		if !line.Done {
			return answer{}, errors.New(cmp.Or(line.Error, "its answer is incomplete"))
		}
		return line, nil
	}
}
