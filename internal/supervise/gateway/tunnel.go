package gateway

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

func (g *Gateway) tunnel(w http.ResponseWriter, r *http.Request, a *attempt, to endpoint) {
	// The request's context ends when a client has sent all that it has, though it awaits the reply.
	server, err := g.dial(g.alive, g.policy, "https", to)
	if err != nil {
		a.fail(w, err)
		return
	}
	defer server.Close()
	a.report(event.Allowed, false, "")
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	finish := func(receiver net.Conn, err error) {
		if err != nil || closeWrite(receiver) != nil {
			client.Close()
			server.Close()
		}
	}
	// The server is heard from the start, as in many protocols it speaks first.
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		_, err := io.Copy(client, server)
		finish(client, err)
	}()

	early, _ := buffered.Peek(buffered.Reader.Buffered())
	within := &attempt{gateway: g, route: event.Proxied, subject: to.String(), action: "connect"}
	err = relay(server, io.MultiReader(bytes.NewReader(early), client), func(hosts []string, request *http.Request) error {
		if request != nil && within.spotDecoy(request) {
			return carriesDecoy
		}
		for _, host := range hosts {
			named, valid := parseEndpoint(net.JoinHostPort((&url.URL{Host: host}).Hostname(), strconv.Itoa(int(to.port))))
			if host != "" && (!valid || !g.policy.allows(named)) {
				if within.subject = host; valid {
					within.subject = named.String()
				}
				return refusal("a tunnel to " + to.String() + " named this host, which the threat model does not allow")
			}
		}
		return nil
	})
	if why, refused := errors.AsType[refusal](err); refused {
		within.report(event.Refused, true, string(why))
	} else if errors.Is(err, errUnreadable) {
		within.report(event.Refused, false, err.Error())
	}
	finish(server, err)
	<-replied
}
