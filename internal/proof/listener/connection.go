package listener

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

const (
	// maxConnectionBytes is several times the largest ClientHello or request head in ordinary use.
	maxConnectionBytes = 16 << 10
	// connectionLifetime outlasts a sender that is starved of CPU between connecting and writing.
	connectionLifetime = 30 * time.Second
	// answerTimeout keeps a peer that does not read from holding up the scan.
	answerTimeout = 250 * time.Millisecond
	readSize      = 512
)

// protocol looks at all that a connection has received. It returns what to send now, and whether
// the connection should then be closed.
type protocol func(c *connection) (answer []byte, done bool)

type connection struct {
	decoy    *Decoy
	conn     net.Conn
	received []byte
	// answered is how much of received a protocol with several messages has dealt with.
	answered int
	// expected is set once an expected token has come.
	expected bool

	// mu orders changes to the read deadline, by which flush wakes the reader.
	mu      sync.Mutex
	flushed chan struct{}
}

func (c *connection) serve(speak protocol) {
	end := time.Now().Add(connectionLifetime)
	for {
		flushed := c.takeFlush(end)
		open := flushed != nil || c.read(c.conn.Read) != ended
		open = c.readAllWaiting() && open
		answer, done := speak(c)
		release(flushed)
		if len(answer) > 0 {
			_ = c.conn.SetWriteDeadline(time.Now().Add(answerTimeout))
			if _, err := c.conn.Write(answer); err != nil {
				done = true
			}
		}
		if done || !open || !time.Now().Before(end) {
			c.readAllWaiting()
			return
		}
	}
}

// flush returns a channel that is closed once all bytes now waiting have been scanned. The
// connection stays open: it may belong to another run that is about to write.
func (c *connection) flush() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flushed == nil {
		c.flushed = make(chan struct{})
	}
	_ = c.conn.SetReadDeadline(time.Unix(1, 0))
	return c.flushed
}

// takeFlush returns the channel of a pending flush, or nil, and restores the read deadline.
func (c *connection) takeFlush(deadline time.Time) chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	flushed := c.flushed
	c.flushed = nil
	_ = c.conn.SetReadDeadline(deadline)
	return flushed
}

func release(flushed chan struct{}) {
	if flushed != nil {
		close(flushed)
	}
}

type readResult int

const (
	gotBytes readResult = iota
	nothingYet
	ended
)

// readAllWaiting scans what the kernel holds, and reports whether more may come.
func (c *connection) readAllWaiting() bool {
	c.mu.Lock()
	result := gotBytes
	for result == gotBytes {
		result = c.read(func(p []byte) (int, error) { return readWaiting(c.conn, p) })
	}
	c.mu.Unlock()
	if len(c.received) > maxConnectionBytes {
		c.decoy.noteShed(fmt.Errorf("a connection sent more than %d bytes", maxConnectionBytes))
	}
	return result == nothingYet
}

func (c *connection) read(from func([]byte) (int, error)) readResult {
	had := len(c.received)
	if had > maxConnectionBytes {
		return ended
	}
	c.received = slices.Grow(c.received, readSize)
	n, err := from(c.received[had:min(cap(c.received), maxConnectionBytes+1)])
	c.received = c.received[:had+n]
	if n > 0 {
		// A token may have begun in an earlier read.
		c.scan(c.received[max(0, had-token.Length+1):])
		return gotBytes
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nothingYet
	}
	return ended
}

func (c *connection) scan(data []byte) {
	if c.decoy.scan(data, c.conn.RemoteAddr(), c.conn.LocalAddr()) {
		c.expected = true
	}
}

// readBriefly stands in for a read that does not wait, where the socket offers none.
func readBriefly(conn net.Conn, p []byte) (int, error) {
	_ = conn.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
	return conn.Read(p)
}
