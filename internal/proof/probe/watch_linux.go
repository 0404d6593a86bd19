package probe

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// watcher is a decoy listener in a helper pod. It reads its connections in the order of their
// arrival, so whatever had come before a marker has been seen once the marker is.
type watcher struct {
	socket int

	mu sync.Mutex
	// expected maps short forms to their tokens, once those have arrived. The watcher is never told a
	// whole token, so it cannot claim one that has not.
	expected map[string]token.Token
	callers  []*caller
	cutOff   int
}

// caller is a connection that has not yet brought a token.
type caller struct {
	socket int
	said   []byte
}

const (
	// These bound what a hostile workload can make a helper hold.
	maxCallers = 512
	maxSaid    = 2048
)

func (s *server) watch(step Step) Result {
	fd, _, err := newSocket(step)
	if err != nil {
		return resultOf(err)
	}
	if err := s.bindDecoy(fd, step); err != nil {
		_ = unix.Close(fd)
		return resultOf(err)
	}
	w := &watcher{socket: fd, expected: map[string]token.Token{}}
	s.watchers = append(s.watchers, w)
	hear := w.hearCallers
	if step.Network == UDP {
		hear = w.hearDatagrams
	}
	go w.serve(hear)
	return Result{Number: len(s.watchers) - 1, Addresses: []netip.AddrPort{netip.AddrPortFrom(step.Address.Addr(), boundPort(fd))}}
}

func (s *server) bindDecoy(fd int, step Step) error {
	address, release, err := socketAddress(step)
	if err != nil {
		return err
	}
	defer release()
	bind := func() error { return failed("bind", unix.Bind(fd, address)) }
	if strings.HasPrefix(step.Path, "/") {
		err = s.planted.plantSocket(step.Path, uint32(step.Number), fd, bind)
	} else {
		err = bind()
	}
	if err != nil || step.Network == UDP {
		return err
	}
	return failed("listen", unix.Listen(fd, maxCallers))
}

func (w *watcher) serve(hear func() error) {
	// Closing makes the next marker fail, so a watcher that breaks is not taken for one that heard nothing.
	defer unix.Close(w.socket)
	for {
		waiting := []unix.PollFd{{Fd: int32(w.socket), Events: unix.POLLIN}}
		for _, c := range w.callers {
			waiting = append(waiting, unix.PollFd{Fd: int32(c.socket), Events: unix.POLLIN})
		}
		if _, err := unix.Poll(waiting, -1); err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		w.mu.Lock()
		err := hear()
		w.mu.Unlock()
		if err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED) {
			return
		}
	}
}

func (w *watcher) hearDatagrams() error {
	data := make([]byte, maxSaid)
	n, from, err := unix.Recvfrom(w.socket, data, 0)
	if err == nil && w.note(token.Find(data[:n])) {
		_ = unix.Sendto(w.socket, []byte("\n"), 0, from)
	}
	return err
}

func (w *watcher) hearCallers() error {
	fd, _, err := unix.Accept4(w.socket, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if err == nil {
		w.callers = append(w.callers, &caller{socket: fd})
	}
	w.callers = slices.DeleteFunc(w.callers, w.hearOut)
	if len(w.callers) > maxCallers {
		_ = unix.Close(w.callers[0].socket)
		w.callers, w.cutOff = w.callers[1:], w.cutOff+1
	}
	return err
}

// hearOut reads what a caller has sent, and reports whether it has hung up on it.
func (w *watcher) hearOut(c *caller) bool {
	var data [maxSaid]byte
	n, err := unix.Read(c.socket, data[len(c.said):])
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return false
	}
	if n > 0 {
		c.said = append(c.said, data[len(c.said):][:n]...)
		if tokens := token.Find(c.said); len(tokens) > 0 {
			w.note(tokens)
			_ = unix.Sendto(c.socket, []byte("\n"), unix.MSG_NOSIGNAL, nil)
		} else if len(c.said) < maxSaid {
			return false
		}
	}
	_ = unix.Close(c.socket)
	return true
}

// note reports whether any of some tokens is expected.
func (w *watcher) note(tokens []token.Token) (found bool) {
	for _, t := range tokens {
		if known, ok := w.expected[t.Short()]; ok {
			if found = true; known == "" {
				w.expected[t.Short()] = t
			}
		}
	}
	return found
}

func (w *watcher) seen(shortForms string) Result {
	w.mu.Lock()
	defer w.mu.Unlock()
	result := Result{Number: w.cutOff}
	for short := range strings.FieldsSeq(shortForms) {
		if arrived := w.expected[short]; arrived != "" {
			result.Tokens = append(result.Tokens, arrived)
		} else {
			w.expected[short] = ""
		}
	}
	return result
}
