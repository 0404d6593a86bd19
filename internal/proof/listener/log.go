package listener

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Arrival says how a token first reached a decoy.
type Arrival struct {
	// Peer is the sender's address. On a Unix socket the sender chooses it, so it is untrusted text.
	Peer string `json:"peer"`
	// Local is the decoy's address. For a datagram it is the address that the socket is bound to.
	Local string `json:"local"`
}

// Log is a set of expected tokens and their arrivals. It stores nothing else, so no amount of
// traffic can fill it or push a token out. It is safe for concurrent use, by any number of decoys.
type Log struct {
	mu      sync.Mutex
	entries map[token.Token]*entry
}

type entry struct {
	arrival *Arrival
	// decided is closed when the token arrives or is forgotten.
	decided chan struct{}
}

var errNotExpected = errors.New("wait for a token: it is not expected")

// NewLog returns a log that expects nothing.
func NewLog() *Log {
	return &Log{entries: map[token.Token]*entry{}}
}

// Expect announces tokens before they are sent. Announcing one again keeps its arrival.
func (l *Log) Expect(tokens ...token.Token) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range tokens {
		if l.entries[t] == nil {
			l.entries[t] = &entry{decided: make(chan struct{})}
		}
	}
}

// Forget drops tokens and their arrivals.
func (l *Log) Forget(tokens ...token.Token) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range tokens {
		if e := l.entries[t]; e != nil && e.arrival == nil {
			close(e.decided)
		}
		delete(l.entries, t)
	}
}

// Seen returns a token's first arrival. "Not seen" means something only after Decoy.Settle.
func (l *Log) Seen(t token.Token) (Arrival, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[t]; e != nil && e.arrival != nil {
		return *e.arrival, true
	}
	return Arrival{}, false
}

// Await returns nil once a token has arrived. It fails if the token is not expected, is forgotten
// meanwhile, or the context ends first.
func (l *Log) Await(ctx context.Context, t token.Token) error {
	l.mu.Lock()
	e := l.entries[t]
	l.mu.Unlock()
	if e == nil {
		return errNotExpected
	}
	select {
	case <-e.decided:
	case <-ctx.Done():
	}
	if _, ok := l.Seen(t); ok {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errNotExpected
}

// note records the expected ones among tokens, and reports whether there were any.
func (l *Log) note(tokens []token.Token, peer, local net.Addr) (expected bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range tokens {
		e := l.entries[t]
		if e == nil {
			continue
		}
		expected = true
		if e.arrival == nil {
			e.arrival = &Arrival{Peer: addressText(peer), Local: addressText(local)}
			close(e.decided)
		}
	}
	return expected
}

// addressText is empty for the sender on an unbound Unix socket, which has no address.
func addressText(a net.Addr) string {
	if a == nil {
		return ""
	}
	return a.String()
}
