package listener

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernelDrops counts the packets that the kernel dropped for a socket: datagrams that found the
// receive buffer full, and handshakes that found the backlog full. It is 0 where it is not known.
func kernelDrops(socket io.Closer) uint32 {
	raw := rawSocket(socket)
	if raw == nil {
		return 0
	}
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_ = raw.Control(func(fd uintptr) {
		_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	})
	return info[unix.SK_MEMINFO_DROPS]
}
