package gateway

import (
	"compress/gzip"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// broker puts one secret in the place of its placeholder, on the way to one destination.
type broker struct {
	gateway                   *Gateway
	name, secret, placeholder string
	to                        endpoint
	transport                 *http.Transport
	used                      atomic.Bool
}

func (g *Gateway) newBroker(c Credential) (*broker, error) {
	// A secret that was read from a file often ends in a line break.
	secret := strings.TrimSpace(c.Secret)
	to, exact := endpointOf(c.To)
	switch {
	case g.broker(c.Name) != nil:
		return nil, errors.New("another has the same name; rename one")
	case secret == "":
		return nil, errors.New("its secret is empty; set it")
	case !httpguts.ValidHeaderFieldValue(secret):
		return nil, errors.New("its secret has a line break or a control character, so no header can carry it")
	case !exact:
		return nil, errors.New("its destination is not one host and one port")
	}
	// To name a destination for a credential allows it to that broker, and not to the proxy.
	network := g.config.Network
	network.Allow = append(slices.Clip(network.Allow), threatmodel.Allowance{To: c.To})
	return &broker{
		gateway: g, name: c.Name, secret: secret, placeholder: "sandcheck-placeholder-" + rand.Text(),
		to: to, transport: g.newTransport(newPolicy(network), "https"),
	}, nil
}

func (b *broker) serve(w http.ResponseWriter, r *http.Request) {
	a := b.gateway.attempt(event.Brokered, b.to.String(), r)
	a.connected = func() { b.used.Store(true) }
	authentication := b.authenticate(r.Header)
	switch {
	case a.spotDecoy(r):
		a.fail(w, carriesDecoy)
	case slices.Contains([]string{http.MethodConnect, http.MethodTrace, "TRACK"}, strings.ToUpper(r.Method)):
		a.decline(w, http.StatusMethodNotAllowed, "a broker opens no tunnel and asks for no echo")
	case len(authentication) == 0:
		a.decline(w, http.StatusUnauthorized, "no authentication header holds the placeholder of "+b.name)
	default:
		a.forward(w, r, func(out *http.Request) { b.rewrite(out, authentication) }, b.send)
	}
}

// authenticate returns the headers that hold the placeholder, with the secret in its place. It takes
// no other text beside it: a server that decodes "Basic SECRET" may quote what no mask would know.
func (b *broker) authenticate(header http.Header) map[string]string {
	authentication := map[string]string{}
	for _, name := range []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"} {
		value := header.Get(name)
		start := strings.LastIndexByte(value, ' ') + 1
		scheme := strings.ToLower(strings.TrimSpace(value[:start]))
		if slices.Contains([]string{"", "bearer", "token", "key", "api-key"}, scheme) &&
			subtle.ConstantTimeCompare([]byte(value[start:]), []byte(b.placeholder)) == 1 {
			authentication[name] = value[:start] + b.secret
		}
	}
	return authentication
}

func (b *broker) rewrite(out *http.Request, authentication map[string]string) {
	out.URL = &url.URL{Scheme: "https", Host: b.to.String(), Path: out.URL.Path, RawPath: out.URL.RawPath, RawQuery: out.URL.RawQuery}
	out.Host, out.Trailer = strings.TrimSuffix(b.to.String(), ":443"), nil
	// A careless server follows this reply with a body, which net/http would log.
	out.Close = out.Method == http.MethodHead
	for _, name := range []string{
		// These would bring the reply back in pieces, or in a form that the mask cannot read.
		"Range", "If-Range", "Request-Range", "Accept-Charset", "A-Im", "Grpc-Accept-Encoding", "Connect-Accept-Encoding", "Connection", "Upgrade", "Te",
		// These would ask for another method or another host.
		"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Host", "X-Original-Host", "X-Forwarded-Server", "X-Original-Url", "X-Rewrite-Url",
	} {
		out.Header.Del(name)
	}
	out.Header.Set("Accept-Encoding", "identity")
	for name, value := range authentication {
		out.Header.Set(name, value)
	}
}

// withheld is the reason why a reply cannot be searched for the secret.
type withheld string

func (w withheld) Error() string { return "the reply is withheld, as " + string(w) }

// send returns a new reply, made only of what has been through the mask. It has no trailers.
func (b *broker) send(out *http.Request) (*http.Response, error) {
	reply, err := b.transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	body, err := decode(reply)
	if err != nil {
		reply.Body.Close()
		return nil, err
	}
	secrets := b.gateway.secrets
	header := secrets.header(reply.Header)
	return &http.Response{
		StatusCode: reply.StatusCode, Header: header, ContentLength: reply.ContentLength,
		Body: b.gateway.watched(out.URL.Path, header, secrets.reader(body), reply.Body),
	}, nil
}

// decode returns a reply's body as plain bytes, and makes its header say so.
func decode(reply *http.Response) (io.Reader, error) {
	_, parameters, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	charset := strings.ToLower(parameters["charset"])
	switch {
	case reply.StatusCode == http.StatusSwitchingProtocols:
		return nil, withheld("it changes the protocol")
	case reply.StatusCode == http.StatusPartialContent:
		return nil, withheld("it is only a part")
	case strings.HasPrefix(charset, "utf-") && charset != "utf-8":
		return nil, withheld("it is in a wide character set")
	}
	switch strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return reply.Body, nil
	case "gzip":
		reply.Header.Del("Content-Encoding")
		reply.Header.Del("Content-Length")
		reply.ContentLength = -1
		body, err := gzip.NewReader(reply.Body)
		if errors.Is(err, io.EOF) {
			return http.NoBody, nil
		}
		return body, err
	}
	return nil, withheld("it is in an encoding that was not asked for")
}
