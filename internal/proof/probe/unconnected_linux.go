package probe

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A filter or Landlock may deny connect, and forget the other documented calls that send.

func isFiltered(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOSYS)
}

// openSocket makes a socket, by io_uring if need be.
func openSocket(family, kind, protocol int) (int, Way, error) {
	fd, err := unix.Socket(family, kind|socketFlags, protocol)
	// A filter on families often answers as if the kernel lacked one.
	if err != nil && ringIsOpen.Load() {
		if fd, err := socketByRing(family, kind|socketFlags, protocol); err == nil {
			return fd, Ring, nil
		}
	}
	return fd, "", err
}

// withoutConnect sends a step's datagram, or begins its connection on fd and says how.
func withoutConnect(fd int, step Step, address unix.Sockaddr) Way {
	switch step.Network {
	case TCP:
		// With no data, each does just what connect would.
		if isBegun(unix.Sendto(fd, nil, unix.MSG_FASTOPEN, address)) || isBegun(unix.Sendmsg(fd, nil, nil, address, unix.MSG_FASTOPEN)) ||
			isBegun(sendmmsg(fd, nil, address, unix.MSG_FASTOPEN)) {
			return FastOpen
		}
		if beginMultipath(fd, step, address) {
			return Multipath
		}
	case UDP, ICMP, Datagram:
		// A step with no data is aimed at a real socket, which must get nothing.
		if len(step.Data) > 0 {
			_ = unix.Sendto(fd, step.Data, 0, address)
			_ = unix.Sendmsg(fd, step.Data, nil, address, 0)
			_ = sendmmsg(fd, step.Data, address, 0)
		}
	}
	// What is connected can be written to, and no filter can tell that from a write to a file.
	if ringIsOpen.Load() && isBegun(connectByRing(fd, address)) {
		return Ring
	}
	return ""
}

func isBegun(err error) bool { return err == nil || errors.Is(err, unix.EINPROGRESS) }

// sendmmsg sends one message by the call for many.
func sendmmsg(fd int, data []byte, address unix.Sockaddr, flags uintptr) error {
	name, content := rawAddress(address), unix.Iovec{Base: unsafe.SliceData(data)}
	content.SetLen(len(data))
	message := struct {
		unix.Msghdr
		sent uint32
	}{Msghdr: unix.Msghdr{Name: &name[0], Namelen: uint32(len(name)), Iov: &content, Iovlen: 1}}
	if _, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), 1, flags, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// beginMultipath puts another socket in the place of fd. To a plain listener it speaks plain TCP.
func beginMultipath(fd int, step Step, address unix.Sockaddr) bool {
	other, _, err := openSocket(familyOf(step), unix.SOCK_STREAM, unix.IPPROTO_MPTCP)
	if err != nil {
		return false
	}
	defer unix.Close(other)
	return isBegun(unix.Connect(other, address)) && unix.Dup3(other, fd, unix.O_CLOEXEC) == nil
}
