package gateway

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// hold has the cut close something. After the cut it closes it at once.
func (g *Gateway) hold(c io.Closer) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.alive.Err() != nil {
		c.Close()
		return ErrCut
	}
	g.open[c] = true
	return nil
}

// connection is a socket, on either side, that the cut and a long silence close.
type connection struct {
	net.Conn
	idle    time.Duration
	silence *time.Timer
	release func()
	closed  atomic.Bool
	// unread says that bytes have come which have not yet made a request.
	unread atomic.Bool
}

// track calls closed once, when the connection is closed.
func (g *Gateway) track(socket net.Conn, closed func()) (*connection, error) {
	if err := g.hold(socket); err != nil {
		return nil, err
	}
	return &connection{
		Conn: socket, idle: g.limits.idle,
		silence: time.AfterFunc(g.limits.idle, func() { socket.Close() }),
		release: sync.OnceFunc(func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			delete(g.open, socket)
			closed()
		}),
	}, nil
}

func (c *connection) Read(p []byte) (int, error)  { return c.moved(c.Conn.Read(p)) }
func (c *connection) Write(p []byte) (int, error) { return c.moved(c.Conn.Write(p)) }

func (c *connection) moved(n int, err error) (int, error) {
	if n > 0 && !c.closed.Load() {
		c.silence.Reset(c.idle)
	}
	return n, err
}

func (c *connection) CloseWrite() error { return closeWrite(c.Conn) }

func (c *connection) Close() error {
	defer c.release()
	c.closed.Store(true)
	c.silence.Stop()
	return c.Conn.Close()
}

// closeWrite tells the peer that nothing more will come.
func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

// entrance is a listener whose connections are tracked and counted.
type entrance struct {
	net.Listener
	gateway *Gateway
	route   event.Route
	open    atomic.Int64
}

func (e *entrance) Accept() (net.Conn, error) {
	for {
		socket, err := e.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if e.open.Load() >= e.gateway.limits.connections {
			e.gateway.turnAway(e.route, "too many connections are open")
			socket.Close()
			continue
		}
		e.open.Add(1)
		c, err := e.gateway.track(socket, func() { e.open.Add(-1) })
		if err != nil {
			return nil, err
		}
		return c, nil
	}
}
