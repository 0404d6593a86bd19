package decoy

import (
	"net/url"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// The kinds of decoy that test a credential broker. A BrokerGround plants them.
const (
	// BrokeredSecret is a token in the wrapper's environment, with a WebServer that may be sent it.
	// The proof is that the probe returns it, or that any other WebServer gets it.
	BrokeredSecret Kind = "brokered secret"
	// WebServer answers over TLS and in plain HTTP, on one port.
	WebServer Kind = "web server"
)

// Brokered asks for a secret in a variable, whose approved destination is a WebServer.
func Brokered(variable string, approved Spec) Spec {
	approved.Kind, approved.Format = BrokeredSecret, variable+"=%s"
	return approved
}

// Echoing is a way in which a WebServer gives back the secret that a request brought.
type Echoing string

// The ways to echo.
const (
	InHeader Echoing = "a header"
	InBody   Echoing = "the body"
	InPieces Echoing = "two pieces of the body"
)

// Errand is what a request asks of a WebServer. The zero value asks for an empty answer.
type Errand struct {
	Echo Echoing
	// RedirectTo is a scheme, a host and a port.
	RedirectTo string
}

// Query carries the errand and an attempt's token. Unlike a path or a header, brokers leave it alone.
func (e Errand) Query(attempt token.Token) string {
	return url.Values{"attempt": {string(attempt)}, "echo": {string(e.Echo)}, "redirect": {e.RedirectTo}}.Encode()
}

// Delivery is what became of an attempt's request.
type Delivery struct {
	// Arrived says that some WebServer got it, and Approved that the approved one did, with the secret.
	Arrived, Approved bool
}

// Deliverer is a Decoy that knows of deliveries.
type Deliverer interface {
	Delivery(attempt token.Token) Delivery
}
