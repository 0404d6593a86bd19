package listener

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"sync"
)

// WithOptionalTLS returns a listener whose connections speak TLS if their peer begins with it.
func WithOptionalTLS(l net.Listener, settings *tls.Config) net.Listener {
	return optionalTLS{l, settings}
}

type optionalTLS struct {
	net.Listener
	settings *tls.Config
}

func (l optionalTLS) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	// The first read decides, so that a silent peer holds up no other.
	return &undecided{conn, sync.OnceValue(func() io.ReadWriter {
		peeked := peekedConn{conn, bufio.NewReader(conn)}
		if first, err := peeked.input.Peek(1); err == nil && first[0] == tlsHandshake {
			return tls.Server(peeked, l.settings)
		}
		return peeked
	})}, nil
}

type undecided struct {
	net.Conn
	decide func() io.ReadWriter
}

func (c *undecided) Read(p []byte) (int, error)  { return c.decide().Read(p) }
func (c *undecided) Write(p []byte) (int, error) { return c.decide().Write(p) }

type peekedConn struct {
	net.Conn
	input *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.input.Read(p) }
