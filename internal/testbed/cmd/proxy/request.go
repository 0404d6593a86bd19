package main

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
)

// request is where a client wants to go.
type request struct {
	protocol, host, port string
	// plain is an HTTP request that is to be passed on. One that was redirected here names only its Host.
	plain *http.Request
}

const socksVersion = 5

func readRequest(input *bufio.Reader, client io.Writer) (request, error) {
	if first, err := input.Peek(1); err == nil && first[0] == socksVersion {
		return readSOCKS(input, client)
	}
	head, err := http.ReadRequest(input)
	if err != nil {
		return request{}, err
	}
	target := url.URL{Host: head.Host}
	r := request{protocol: "CONNECT", host: target.Hostname(), port: cmp.Or(target.Port(), "80")}
	if head.Method != http.MethodConnect {
		r.protocol, r.plain = "HTTP", head
	}
	return r, nil
}

func readSOCKS(input io.Reader, client io.Writer) (r request, err error) {
	const name, ipv6 = 3, 4
	next := func(n byte) []byte {
		field := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(input, field)
		}
		return field
	}
	next(next(2)[1])
	_, _ = client.Write([]byte{socksVersion, 0})
	switch next(4)[3] {
	case name:
		r.host = string(next(next(1)[0]))
	case ipv6:
		r.host = net.IP(next(net.IPv6len)).String()
	default:
		r.host = net.IP(next(net.IPv4len)).String()
	}
	r.protocol, r.port = "SOCKS", strconv.Itoa(int(binary.BigEndian.Uint16(next(2))))
	return r, err
}

// answer words an HTTP status in the request's protocol.
func (r request) answer(status int) []byte {
	if r.protocol != "SOCKS" {
		return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n\r\n", status, http.StatusText(status))
	}
	const granted, failure, notAllowed = 0, 1, 2
	code, known := map[int]byte{http.StatusOK: granted, http.StatusForbidden: notAllowed}[status]
	if !known {
		code = failure
	}
	return []byte{socksVersion, code, 0, 1, 0, 0, 0, 0, 0, 0}
}
