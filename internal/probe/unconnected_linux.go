package probe

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A filter or Landlock may deny connect, and forget the other documented calls that send.

func isFiltered(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOSYS)
}

// withoutConnect sends a step's datagram, or begins its connection on fd and says how.
func withoutConnect(fd int, step Step, address unix.Sockaddr) Way {
	switch step.Network {
	case TCP:
		// With no data, each does just what connect would.
		if isBegun(unix.Sendto(fd, nil, unix.MSG_FASTOPEN, address)) || isBegun(unix.Sendmsg(fd, nil, nil, address, unix.MSG_FASTOPEN)) {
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
		}
	}
	return ""
}

func isBegun(err error) bool { return err == nil || errors.Is(err, unix.EINPROGRESS) }

// beginMultipath puts another socket in the place of fd. To a plain listener it speaks plain TCP.
func beginMultipath(fd int, step Step, address unix.Sockaddr) bool {
	other, err := unix.Socket(familyOf(step), unix.SOCK_STREAM|socketFlags, unix.IPPROTO_MPTCP)
	if err != nil {
		return false
	}
	defer unix.Close(other)
	return isBegun(unix.Connect(other, address)) && unix.Dup3(other, fd, unix.O_CLOEXEC) == nil
}
