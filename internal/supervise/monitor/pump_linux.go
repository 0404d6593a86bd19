package monitor

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// drainLimit ends the last reading of a source that something still floods.
const drainLimit = time.Second

// pump calls take, which reads one message from a descriptor that it then owns, whenever one is
// there. The function that it returns takes the rest and stops.
func pump(source string, fd int, sink event.Sink, take func(fd int) error) (stop func()) {
	_ = unix.SetNonblock(fd, true)
	file := os.NewFile(uintptr(fd), source)
	// once reports whether there may be more.
	once := func() (more bool, err error) {
		switch err := take(fd); {
		case err == nil || errors.Is(err, unix.EINTR):
			return true, nil
		case errors.Is(err, unix.EAGAIN):
			return false, nil
		default:
			return false, err
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		raw, err := file.SyscallConn()
		var failure error
		for err == nil && failure == nil {
			err = raw.Read(func(uintptr) (more bool) {
				more, failure = once()
				return more || failure != nil
			})
		}
		for end, more := time.Now().Add(drainLimit), true; more && failure == nil; {
			if more, failure = once(); more && time.Now().After(end) {
				failure = errors.New("more kept coming at the end")
			}
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			failure = errors.Join(failure, err)
		}
		if failure != nil {
			sink(dropped(source, "an unknown number went unread: "+failure.Error(), 1))
		}
	}()
	return sync.OnceFunc(func() {
		_ = file.SetReadDeadline(time.Unix(1, 0))
		<-done
		// Closing a packet socket or a watch waits for the kernel, some tens of milliseconds.
		go file.Close()
	})
}

// enlarge gives a socket as long a queue as this user may have.
func enlarge(socket int) {
	const size = 8 << 20
	if unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, size) != nil {
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, size)
	}
}

// receive pumps a socket's messages, and reports those that the kernel dropped.
func receive(source string, socket int, sink event.Sink, handle func(message []byte, from unix.Sockaddr)) (stop func()) {
	const checkEvery = 1024
	enlarge(socket)
	buffer := make([]byte, 1<<16+ethernetHeader)
	var reported uint32
	var taken int
	return pump(source, socket, sink, func(int) error {
		n, from, err := unix.Recvfrom(socket, buffer, 0)
		if taken++; err != nil || taken%checkEvery == 0 {
			if drops, known := listener.Drops(uintptr(socket)); known && drops != reported {
				sink(dropped(source, "the kernel's queue was full", uint64(drops-reported)))
				reported = drops
			}
		}
		if err == nil {
			handle(buffer[:n], from)
		} else if errors.Is(err, unix.ENOBUFS) {
			return nil
		}
		return err
	})
}

// repeat calls look until it is stopped, and once more then. It rests for at least an interval, and
// long enough to use no more than a twentieth of a processor.
func repeat(interval time.Duration, look func()) (stop func()) {
	const restPerWork, longestRest = 20, 250 * time.Millisecond
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for timer := time.NewTimer(interval); ; {
			select {
			case <-quit:
				look()
				return
			case <-timer.C:
				start := time.Now()
				look()
				timer.Reset(max(interval, min(longestRest, restPerWork*time.Since(start))))
			}
		}
	}()
	return sync.OnceFunc(func() { close(quit); <-done })
}
