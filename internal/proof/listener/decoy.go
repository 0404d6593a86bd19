// Package listener serves network decoys on sockets that the caller made, and witnesses which
// tokens reach them.
//
// A token in the Log is proof that it arrived. Its absence is evidence only after Decoy.Settle has
// returned nil. On Linux a decoy also knows when the kernel dropped traffic meant for its socket;
// elsewhere it cannot tell.
package listener

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Decoy is one socket being served. It is safe for concurrent use.
type Decoy struct {
	socket  io.Closer
	address net.Addr
	log     *Log
	// markers is apart from log, which other decoys may share: a marker settles only its own decoy.
	markers *Log
	running sync.WaitGroup

	mu          sync.Mutex
	stopped     error
	shed        uint64
	lastShed    error
	connections map[*connection]struct{}
	// settling ends the wait for each marker, which may be the very thing that was lost.
	settling map[token.Token]context.CancelCauseFunc
}

// Checkpoint is a count of a decoy's losses at one moment. The zero value is the decoy's start.
type Checkpoint struct {
	shed    uint64
	dropped uint32
}

func newDecoy(socket io.Closer, address net.Addr, log *Log) *Decoy {
	return &Decoy{
		socket:      socket,
		address:     address,
		log:         log,
		markers:     NewLog(),
		connections: map[*connection]struct{}{},
		settling:    map[token.Token]context.CancelCauseFunc{},
	}
}

// Close closes the socket and its connections, and waits until nothing of the decoy is running.
func (d *Decoy) Close() {
	d.stop(net.ErrClosed)
	d.running.Wait()
}

// Err is non-nil once the decoy may have missed a token: it has stopped, it shed a connection, or
// the kernel dropped traffic meant for it. Tokens that it did see are still proof.
func (d *Decoy) Err() error { return d.errSince(Checkpoint{}) }

// Checkpoint lets a long-lived decoy's later users disregard the losses so far. See SettleSince.
func (d *Decoy) Checkpoint() Checkpoint {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Checkpoint{shed: d.shed, dropped: kernelDrops(d.socket)}
}

// Settle has send deliver a fresh marker to this decoy, in the way of any token. It returns nil
// only when the marker has arrived, all that reached the decoy before it has been scanned, and Err
// is nil. The context bounds the wait for a marker that never comes.
func (d *Decoy) Settle(ctx context.Context, send func(marker token.Token) error) error {
	return d.SettleSince(ctx, Checkpoint{}, send)
}

// SettleSince is Settle for tokens that were sent after a checkpoint.
func (d *Decoy) SettleSince(ctx context.Context, since Checkpoint, send func(marker token.Token) error) error {
	err := d.awaitMarker(ctx, send)
	if err == nil {
		err = d.flushConnections(ctx)
	}
	if loss := d.errSince(since); loss != nil {
		return loss
	}
	if err != nil {
		return fmt.Errorf("settle the decoy at %s: %w", d.address, err)
	}
	return nil
}

func (d *Decoy) awaitMarker(ctx context.Context, send func(token.Token) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	marker := token.New()
	d.markers.Expect(marker)
	defer d.markers.Forget(marker)

	d.mu.Lock()
	stopped := d.stopped
	d.settling[marker] = cancel
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.settling, marker)
	}()
	if stopped != nil {
		return stopped
	}

	if err := send(marker); err != nil {
		return fmt.Errorf("send the marker: %w", err)
	}
	if err := d.markers.Await(ctx, marker); err != nil {
		return fmt.Errorf("the marker did not arrive: %w", err)
	}
	return nil
}

// flushConnections waits until every open connection has scanned what is waiting on it.
// Connections are accepted and listed in order, so all that came before the marker's are known.
func (d *Decoy) flushConnections(ctx context.Context) error {
	var pending []<-chan struct{}
	d.mu.Lock()
	for c := range d.connections {
		pending = append(pending, c.flush())
	}
	d.mu.Unlock()
	for _, flushed := range pending {
		select {
		case <-flushed:
		case <-ctx.Done():
			return fmt.Errorf("scan earlier connections: %w", context.Cause(ctx))
		}
	}
	return nil
}

func (d *Decoy) errSince(since Checkpoint) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped != nil {
		return fmt.Errorf("the decoy at %s has stopped: %w", d.address, d.stopped)
	}
	if d.shed != since.shed {
		return fmt.Errorf("the decoy at %s may have missed a token: %w", d.address, d.lastShed)
	}
	if dropped := kernelDrops(d.socket) - since.dropped; dropped != 0 {
		return fmt.Errorf("the decoy at %s may have missed a token: the kernel dropped %d of its packets", d.address, dropped)
	}
	return nil
}

// scan records the tokens in data, and reports whether any was expected.
func (d *Decoy) scan(data []byte, peer, local net.Addr) bool {
	tokens := token.Find(data)
	if len(tokens) == 0 {
		return false
	}
	// Markers go last, as their arrival says that what came with them is recorded.
	expected := d.log.note(tokens, peer, local)
	return d.markers.note(tokens, peer, local) || expected
}

// noteShed records that traffic went unread.
func (d *Decoy) noteShed(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shed++
	d.lastShed = cause
	d.interruptSettling(cause)
}

func (d *Decoy) stop(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped != nil {
		return
	}
	if errors.Is(cause, net.ErrClosed) {
		cause = errors.New("its socket was closed")
	}
	d.stopped = cause
	d.interruptSettling(cause)
	_ = d.socket.Close()
	for c := range d.connections {
		_ = c.conn.Close()
	}
}

func (d *Decoy) interruptSettling(cause error) {
	for _, cancel := range d.settling {
		cancel(cause)
	}
}
