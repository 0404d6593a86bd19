package gateway

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var errUnreadable = errors.New("the tunnel's TLS greeting or HTTP request is malformed or too large, so the host that it names is unknown")

// inspector judges the hosts that a client names. The request is nil for a TLS greeting.
type inspector func(hosts []string, request *http.Request) error

// relay copies a client's bytes, unchanged, until they end. It holds a TLS greeting, and the header
// of each plain request, until the inspector has passed it.
func relay(server io.Writer, client io.Reader, inspect inspector) error {
	v := &valve{from: client, to: server}
	v.parsed = bufio.NewReaderSize(v, maxHeaderBytes)
	err := v.inspectAll(inspect)
	switch {
	case errors.Is(err, errUnreadable) && v.broken != nil:
		// The client went away, which is not the gateway's refusal.
		return v.broken
	case err != nil:
		return err
	}
	if err := v.release(0); err != nil {
		return err
	}
	_, err = io.Copy(server, client)
	return err
}

// valve keeps what a parser has read until it is released.
type valve struct {
	from   io.Reader
	to     io.Writer
	parsed *bufio.Reader
	held   []byte
	// open lets what is held go whenever the parser needs more, as the client may be awaiting a reply.
	open   bool
	broken error
}

func (v *valve) Read(p []byte) (n int, err error) {
	if v.open {
		err = v.release(0)
	}
	if len(v.held) > 2*maxHeaderBytes {
		return 0, errUnreadable
	}
	if err == nil {
		n, err = v.from.Read(p)
	}
	v.held, v.broken = append(v.held, p[:n]...), err
	return n, err
}

// release sends on all but the last bytes.
func (v *valve) release(keep int) error {
	n := len(v.held) - keep
	if n <= 0 {
		return nil
	}
	_, err := v.to.Write(v.held[:n])
	v.held = append(v.held[:0], v.held[n:]...)
	return err
}

// inspectAll returns nil when the rest of the stream is neither a greeting nor a request.
func (v *valve) inspectAll(inspect inspector) error {
	for {
		if v.open = false; v.atTLS() {
			name, ok := serverName(v.parsed)
			if !ok {
				return errUnreadable
			}
			return inspect([]string{name}, nil)
		}
		v.open = true
		if isRequest, err := v.atRequest(); !isRequest {
			return err
		}
		v.open = false
		request, hosts, err := v.readHead()
		if err != nil {
			return errUnreadable
		}
		if err := inspect(hosts, request); err != nil {
			return err
		}
		v.open = true
		if _, err := io.Copy(io.Discard, request.Body); err != nil {
			return errUnreadable
		}
		if err := v.release(v.parsed.Buffered()); err != nil {
			return err
		}
	}
}

// atTLS takes any kind of record, as servers overlook some before the greeting.
func (v *valve) atTLS() bool {
	const firstKind, lastKind, noVersion = 20, 23, 0x10
	if kind, err := v.parsed.Peek(1); err != nil || kind[0] < firstKind || kind[0] > lastKind {
		return false
	}
	start, err := v.parsed.Peek(2)
	return err == nil && start[1] < noVersion
}

// serverName has crypto/tls read a greeting, and stops it before it can answer.
func serverName(r io.Reader) (name string, ok bool) {
	_ = tls.Server(listenOnly{from: r}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name, ok = hello.ServerName, true
		return nil, io.EOF
	}}).Handshake()
	return name, ok
}

type listenOnly struct {
	net.Conn
	from io.Reader
}

func (c listenOnly) Read(p []byte) (int, error)  { return c.from.Read(p) }
func (c listenOnly) Write(p []byte) (int, error) { return len(p), nil }

// atRequest reports whether the next line is one that a lenient server would take for a request's
// first. It passes over the white space before it.
func (v *valve) atRequest() (bool, error) {
	const space = " \t\r\n"
	for {
		next, err := v.parsed.Peek(1)
		if err != nil {
			return false, nil
		}
		if !strings.Contains(space, string(next)) {
			break
		}
		_, _ = v.parsed.Discard(1)
	}
	inMethod := true
	for n := 1; ; n++ {
		line, err := v.parsed.Peek(n)
		switch {
		case errors.Is(err, bufio.ErrBufferFull) && !inMethod:
			return false, errUnreadable
		case err != nil:
			return false, nil
		case line[n-1] == '\n':
			words := bytes.Fields(bytes.ToUpper(line))
			return len(words) > 2 && bytes.HasPrefix(words[len(words)-1], []byte("HTTP/")), nil
		case strings.IndexByte(space, line[n-1]) >= 0:
			inMethod = false
		case inMethod && !httpguts.IsTokenRune(rune(line[n-1])):
			return false, nil
		}
	}
}

// readHead returns a request and each host that it names: net/http hides the Host beside an absolute URL.
func (v *valve) readHead() (request *http.Request, hosts []string, err error) {
	var head []byte
	for !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")) {
		if head, err = v.parsed.Peek(len(head) + 1); err != nil {
			return nil, nil, err
		}
	}
	_, fields, _ := bytes.Cut(head, []byte("\n"))
	header, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader()
	if err != nil {
		return nil, nil, err
	}
	for name := range header {
		// Some servers take "Host :" for the Host.
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, nil, errUnreadable
		}
	}
	if request, err = http.ReadRequest(v.parsed); err != nil {
		return nil, nil, err
	}
	return request, append(header.Values("Host"), request.Host), nil
}
