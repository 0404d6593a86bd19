package listener

import (
	"io"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernelDrops is 0 where Drops is not known, and for a listener, whose count includes stray resets.
func kernelDrops(socket io.Closer) (drops uint32) {
	if _, isListener := socket.(net.Listener); !isListener && rawSocket(socket) != nil {
		_ = rawSocket(socket).Control(func(fd uintptr) { drops, _ = Drops(fd) })
	}
	return drops
}

// Drops counts the datagrams that the kernel dropped for a socket, as when its receive buffer was full.
func Drops(socket uintptr) (drops uint32, known bool) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, socket, unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info[unix.SK_MEMINFO_DROPS], errno == 0
}

// backlogWasFull tells, just after an accept, whether the kernel may have turned handshakes away
// before it. Only an accept shortens the queue, so a full one is now short of one at most.
func backlogWasFull(l net.Listener) (full bool) {
	if raw := rawSocket(l); raw != nil {
		_ = raw.Control(func(fd uintptr) {
			// For a listener, these two fields hold the queue's length and its limit.
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			full = err == nil && info.Sacked > 0 && info.Unacked >= info.Sacked
		})
	}
	return full
}
