package listener

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
)

const (
	// maxConnections leaves room for a probe that tries a thousand destinations side by side.
	maxConnections = 2048
	// acceptRetry keeps a process that has run out of descriptors from spinning.
	acceptRetry = 20 * time.Millisecond
)

// ServeStream serves a TCP or Unix listener, which it then owns. Each connection carries one
// message: a bare token, the head of an HTTP request or a TLS ClientHello. Tokens are recorded
// before the answer: 204 for HTTP, and a short line for anything else that had an expected token.
func ServeStream(l net.Listener, log *Log) *Decoy {
	return serveListener(l, log, answerMessage)
}

func serveListener(l net.Listener, log *Log, speak protocol) *Decoy {
	d := newDecoy(l, l.Addr(), log)
	d.running.Go(func() {
		for {
			conn, err := l.Accept()
			switch {
			case err == nil:
				if backlogWasFull(l) {
					d.noteShed(errors.New("its backlog of connections was full"))
				}
				d.admit(conn, speak)
			case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
				d.noteShed(err)
				<-time.After(acceptRetry)
			default:
				d.stop(err)
				return
			}
		}
	})
	return d
}

// admit lists a connection before the next one is accepted, which Settle relies on.
func (d *Decoy) admit(conn net.Conn, speak protocol) {
	c := &connection{decoy: d, conn: conn}
	d.mu.Lock()
	admitted := d.stopped == nil && len(d.connections) < maxConnections
	if admitted {
		d.connections[c] = struct{}{}
	}
	d.mu.Unlock()
	if !admitted {
		d.noteShed(fmt.Errorf("it had more than %d connections at once", maxConnections))
		_ = conn.Close()
		return
	}
	d.running.Go(func() {
		c.serve(speak)
		d.mu.Lock()
		delete(d.connections, c)
		d.mu.Unlock()
		// No flush can be asked for any more, so this releases the last.
		release(c.takeFlush(time.Time{}))
		_ = conn.Close()
	})
}
