package probe

import (
	"encoding/binary"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// io_uring makes sockets and connections with no system call that a filter could see.

// ringIsOpen is set once a child has tried io_uring and lived. A filter may kill for it.
var ringIsOpen atomic.Bool

// These follow linux/io_uring.h.
const (
	ringConnect       = 16
	ringSocket        = 45
	ringEntriesOffset = 0x10000000
	completionSize    = 16
)

type ringParameters struct {
	submissions, completions uint32
	_                        [8]uint32
	submission               struct{ _, tail, _, _, _, _, array, _, _, _ uint32 }
	completion               struct{ _, tail, _, _, _, entries, _, _, _, _ uint32 }
}

type ringEntry struct {
	operation       uint8
	_               [3]uint8
	fd              int32
	offset, address uint64
	length          uint32
	_               [9]uint32
}

// submit runs one operation on a ring of its own. One that would have to wait is left at EINPROGRESS.
func submit(entry ringEntry) (int, error) {
	var p ringParameters
	ring, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return -1, errno
	}
	defer unix.Close(int(ring))
	// Every kernel that has these operations keeps both queues in one mapping.
	size := max(p.submission.array+4*p.submissions, p.completion.entries+completionSize*p.completions)
	queues, err := unix.Mmap(int(ring), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return -1, err
	}
	defer unix.Munmap(queues) //nolint:errcheck // It fails only for what was never mapped.
	entries, err := unix.Mmap(int(ring), ringEntriesOffset, int(unsafe.Sizeof(entry)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return -1, err
	}
	defer unix.Munmap(entries) //nolint:errcheck // As above.
	*(*ringEntry)(unsafe.Pointer(&entries[0])) = entry
	binary.NativeEndian.PutUint32(queues[p.submission.tail:], 1)
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, ring, 1, 0, 0, 0, 0); errno != 0 {
		return -1, errno
	}
	if atomic.LoadUint32((*uint32)(unsafe.Pointer(&queues[p.completion.tail]))) == 0 {
		return -1, unix.EINPROGRESS
	}
	const resultOffset = 8
	result := int32(binary.NativeEndian.Uint32(queues[p.completion.entries+resultOffset:]))
	if result < 0 {
		return -1, unix.Errno(-result)
	}
	return int(result), nil
}

func socketByRing(family, kind, protocol int) (int, error) {
	return submit(ringEntry{operation: ringSocket, fd: int32(family), offset: uint64(kind), length: uint32(protocol)})
}

func connectByRing(fd int, address unix.Sockaddr) error {
	raw := rawAddress(address)
	var pinned runtime.Pinner
	pinned.Pin(&raw[0])
	defer pinned.Unpin()
	_, err := submit(ringEntry{operation: ringConnect, fd: int32(fd), address: uint64(uintptr(unsafe.Pointer(&raw[0]))), offset: uint64(len(raw))})
	return err
}

// rawAddress lays an address out as the kernel takes it, which x/sys/unix does only for its own calls.
func rawAddress(address unix.Sockaddr) []byte {
	head := func(family uint16, port int) []byte {
		return binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, family), uint16(port))
	}
	raw := binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX)
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		raw = append(append(head(unix.AF_INET, a.Port), a.Addr[:]...), make([]byte, 8)...)
	case *unix.SockaddrInet6:
		raw = binary.NativeEndian.AppendUint32(append(append(head(unix.AF_INET6, a.Port), 0, 0, 0, 0), a.Addr[:]...), a.ZoneId)
	case *unix.SockaddrUnix:
		if raw = append(raw, a.Name...); a.Name != "" && a.Name[0] == '@' {
			raw[2] = 0
		}
	}
	return raw
}
