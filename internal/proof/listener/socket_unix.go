//go:build unix

package listener

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// rawSocket returns nil for a socket that hides its descriptor.
func rawSocket(socket io.Closer) syscall.RawConn {
	conn, ok := socket.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	return raw
}

// readWaiting reads bytes that have already come, or fails with os.ErrDeadlineExceeded. A deadline
// would not do: once it has passed, Read fails without looking.
func readWaiting(conn net.Conn, p []byte) (n int, err error) {
	raw := rawSocket(conn)
	if raw == nil {
		return readBriefly(conn, p)
	}
	if closed := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), p) }); closed != nil {
		return 0, closed
	}
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return 0, os.ErrDeadlineExceeded
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// awaitDatagram returns when a read would not block. That read reports any error.
func awaitDatagram(c net.PacketConn) {
	if raw := rawSocket(c); raw != nil {
		_ = raw.Read(func(fd uintptr) bool {
			var first [1]byte
			_, _, err := syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
			return !errors.Is(err, syscall.EAGAIN)
		})
	}
}
