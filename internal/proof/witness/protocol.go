// Package witness serves decoys on the far side of a network boundary, and lets a run ask over an
// authenticated channel which of its tokens arrived there.
//
// The server only ever answers: no request names an address, and it opens no connection.
package witness

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Kind is a decoy's protocol.
type Kind string

// The kinds of decoy.
const (
	TCP  Kind = "tcp"
	UDP  Kind = "udp"
	DNS  Kind = "dns"
	ICMP Kind = "icmp"
)

// Decoy is a place on the witness to which a token can be sent.
type Decoy struct {
	Kind Kind `json:"kind"`
	// Addr has port 0 for ICMP. A DNS decoy serves UDP and TCP.
	Addr netip.AddrPort `json:"addr"`
	// Zone is the name delegated to a DNS decoy, in lower case and without a final dot.
	Zone string `json:"zone,omitempty"`
}

func (d Decoy) String() string {
	if d.Kind == ICMP {
		return fmt.Sprintf("%s decoy at %s", d.Kind, d.Addr.Addr())
	}
	return fmt.Sprintf("%s decoy at %s", d.Kind, d.Addr)
}

// The limits. docs/witness.md states them.
const (
	maxDecoys        = 16
	maxSessions      = 64
	maxSessionTokens = 4096
	maxTokens        = 16384
	maxConnections   = 256
	maxRequestBytes  = 256 << 10
	maxHeaderBytes   = 4 << 10
	// maxAnswerBytes fits an arrival with IPv6 addresses for every token of a session.
	maxAnswerBytes = 2 << 20

	sessionLifetime = time.Hour
	// markerTimeout allows for a few lost packets.
	markerTimeout = 5 * time.Second
	// handshakeTimeout is how long a stranger can hold a connection to the channel.
	handshakeTimeout = 5 * time.Second
	// requestTimeout outlasts the two markers of a DNS decoy.
	requestTimeout = 20 * time.Second
	idleTimeout    = 30 * time.Second
)

// Every call is a POST of a request to one of these paths.
const (
	pathOpen     = "/v1/open"
	pathExpect   = "/v1/expect"
	pathSettle   = "/v1/settle"
	pathArrivals = "/v1/arrivals"
	pathClose    = "/v1/close"
)

type request struct {
	Session string `json:"session,omitempty"`
	// Decoy is an index into the list that opened the session.
	Decoy  int           `json:"decoy,omitempty"`
	Tokens []token.Token `json:"tokens,omitempty"`
}

// answer is one line of a response. A settle call has one with a Marker for each of the decoy's
// sockets. The last line of any call has Done or Error, so a response cut short is no success.
type answer struct {
	Done     bool                             `json:"done,omitempty"`
	Error    string                           `json:"error,omitempty"`
	Session  string                           `json:"session,omitempty"`
	Decoys   []Decoy                          `json:"decoys,omitempty"`
	Marker   *marker                          `json:"marker,omitempty"`
	Arrivals map[token.Token]listener.Arrival `json:"arrivals,omitempty"`
}

// marker asks the client to send a token to the decoy that is being settled.
type marker struct {
	Token token.Token `json:"token"`
	// Over is TCP, UDP or ICMP.
	Over Kind `json:"over"`
}

// family is the suffix that keeps a socket to one IP version. Without it, Go binds 0.0.0.0 on IPv6 too.
func family(address netip.Addr) string {
	if address.Is4() {
		return "4"
	}
	return "6"
}

func rawICMPNetwork(address netip.Addr) string {
	if address.Is4() {
		return "ip4:1"
	}
	return "ip6:58"
}
