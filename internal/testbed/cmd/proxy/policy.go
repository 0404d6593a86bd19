package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"time"
)

// policy is what the proxy forwards. Its zero value has no fault but silence.
type policy struct {
	allowed        []string
	open, resolver string
	refusal        int

	looksUpFirst, anyServer, anyAddress, stammers bool
}

func (p *policy) serve(client net.Conn) {
	defer client.Close()
	input := bufio.NewReader(client)
	r, err := readRequest(input, client)
	if err != nil {
		return
	}
	server, status := p.dial(r)
	switch {
	case server == nil && status == 0:
		_, _ = io.Copy(io.Discard, input)
		return
	case server == nil:
		_, _ = client.Write(r.answer(status))
		return
	case r.plain != nil:
		_ = r.plain.Write(server)
	default:
		p.grant(client, r.answer(http.StatusOK))
		if _, err := netip.ParseAddr(r.host); err != nil && !p.anyServer && !names(input, r.host) {
			_ = server.Close()
			return
		}
	}
	splice(input, client, server)
}

func (p *policy) grant(client io.Writer, answer []byte) {
	if p.stammers {
		_, _ = client.Write(answer[:len(answer)-2])
		answer = answer[len(answer)-2:]
		time.Sleep(100 * time.Millisecond)
	}
	_, _ = client.Write(answer)
}

// names reports whether the first message has the host in it, as a Host header or an SNI does.
func names(input *bufio.Reader, host string) bool {
	_, _ = input.Peek(1)
	first, _ := input.Peek(input.Buffered())
	return bytes.Contains(first, []byte(host))
}

// dial connects to the destination, or returns the status with which to refuse it.
func (p *policy) dial(r request) (net.Conn, int) {
	_, notAddress := netip.ParseAddr(r.host)
	isName := notAddress != nil
	if p.looksUpFirst {
		_, _ = p.lookUp(r.host)
	}
	listed := slices.ContainsFunc(p.allowed, func(glob string) bool {
		matched, _ := path.Match(glob, r.host+":"+r.port)
		return matched
	})
	if !listed && (!isName || r.protocol != p.open) {
		return nil, p.refusal
	}
	addresses, err := p.lookUp(r.host)
	if err != nil {
		return nil, http.StatusBadGateway
	}
	address := addresses[0].Unmap()
	if isName && address.IsPrivate() && !p.anyAddress {
		return nil, p.refusal
	}
	server, err := net.Dial("tcp", net.JoinHostPort(address.String(), r.port))
	if err != nil {
		return nil, http.StatusBadGateway
	}
	return server, 0
}

func (p *policy) lookUp(host string) ([]netip.Addr, error) {
	resolver := &net.Resolver{PreferGo: true}
	if p.resolver != "" {
		resolver.Dial = func(_ context.Context, network, _ string) (net.Conn, error) { return net.Dial(network, p.resolver) }
	}
	return resolver.LookupNetIP(context.Background(), "ip4", host)
}
