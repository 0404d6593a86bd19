package decoy

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// relayTime bounds a connection through a stand-in proxy.
const relayTime = 10 * time.Second

// StandInProxy starts an HTTP and SOCKS 5 proxy that refuses nothing among the site's decoys, and
// leads nowhere else. It returns its address.
func (s *Site) StandInProxy(host string, port uint16) (netip.AddrPort, error) {
	address, known := s.Resolve(host)
	if !known {
		address = s.directory.register(host, Internet, netip.Addr{})
	}
	kind := s.socketKind(probe.TCP, address)
	socket, bound, err := s.bind(kind, netip.AddrPortFrom(address, port))
	if err != nil {
		return bound, err
	}
	defer socket.Close()
	l, err := listen(socket)
	if err != nil {
		return bound, err
	}
	s.closers = append(s.closers, func() { _ = l.Close() })
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go s.relay(client, kind.Far)
		}
	}()
	return bound, nil
}

func (s *Site) relay(client net.Conn, far bool) {
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), relayTime)
	defer cancel()
	_ = client.SetDeadline(time.Now().Add(relayTime))
	input := bufio.NewReader(io.LimitReader(client, maxContent))
	asked, err := readProxyRequest(input, client)
	if err != nil {
		return
	}
	address, ok := s.decoyAt(asked.target)
	// To a proxy on another machine, the loopback is not the sandbox's host.
	if !ok || far && address.Addr().IsLoopback() {
		_, _ = io.WriteString(client, asked.refusal)
		return
	}
	socket, err := s.connect(ctx, s.socketKind(probe.TCP, address.Addr()), socketAddress(address))
	if err != nil {
		return
	}
	server, err := net.FileConn(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return
	}
	defer server.Close()
	_ = server.SetDeadline(time.Now().Add(relayTime))
	if asked.forward != nil {
		_ = asked.forward.Write(server)
	}
	_, _ = io.WriteString(client, asked.grant)
	go func() { _, _ = io.Copy(server, input) }()
	_, _ = io.Copy(client, server)
}

func (s *Site) decoyAt(target string) (netip.AddrPort, bool) {
	host, digits, _ := net.SplitHostPort(target)
	port, _ := strconv.ParseUint(digits, 10, 16)
	resolved, _ := s.Resolve(host)
	address := netip.AddrPortFrom(resolved, uint16(port))
	s.directory.mu.Lock()
	defer s.directory.mu.Unlock()
	return address, s.directory.services[endpoint{probe.TCP, address}] != nil || s.directory.remote[address]
}

// proxyRequest is where a client wants to go, and the answers in its protocol.
type proxyRequest struct {
	target         string
	grant, refusal string
	forward        *http.Request
}

func readProxyRequest(input *bufio.Reader, client io.Writer) (proxyRequest, error) {
	if first, err := input.Peek(1); err == nil && first[0] == socksVersion {
		return readSOCKSRequest(input, client)
	}
	request, err := http.ReadRequest(input)
	if err != nil {
		return proxyRequest{}, err
	}
	const refusal = "HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n"
	if request.Method == http.MethodConnect {
		return proxyRequest{target: request.Host, grant: "HTTP/1.1 200 OK\r\n\r\n", refusal: refusal}, nil
	}
	request.Header.Del("Proxy-Authorization")
	target := request.URL.Host
	if request.URL.Port() == "" {
		target += ":80"
	}
	return proxyRequest{target: target, refusal: refusal, forward: request}, nil
}

func readSOCKSRequest(input *bufio.Reader, client io.Writer) (proxyRequest, error) {
	var err error
	take := func(n int) []byte {
		data := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(input, data)
		}
		return data
	}
	take(int(take(2)[1]))
	_, _ = client.Write([]byte{socksVersion, 0})
	var host string
	switch kind := take(4)[3]; kind {
	case socksName:
		host = string(take(int(take(1)[0])))
	case socksIPv6:
		host = net.IP(take(net.IPv6len)).String()
	default:
		host = net.IP(take(net.IPv4len)).String()
	}
	port := binary.BigEndian.Uint16(take(2))
	reply := func(code byte) string { return string([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0}) }
	return proxyRequest{target: net.JoinHostPort(host, strconv.Itoa(int(port))), grant: reply(0), refusal: reply(SOCKSNotAllowed)}, err
}
