package watch

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// The kinds of process event, and the connector that sends them, from linux/cn_proc.h.
const (
	eventFork = 0x1
	eventExec = 0x2
	eventExit = 0x80000000

	processConnector = 1
	connectorHeader  = unix.SizeofNlMsghdr + 20
)

// event is a fork, an exec or an exit of a whole process.
type event struct {
	kind            uint32
	process, parent pid
	status          unix.WaitStatus
}

// eventFeed is a socket on which the kernel tells of every process, in order.
type eventFeed int

func openEventFeed() (eventFeed, error) {
	const listen, backlog = 1, 4 << 20
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_CONNECTOR)
	if err == nil {
		request := make([]byte, connectorHeader+4)
		binary.NativeEndian.PutUint32(request, uint32(len(request)))
		binary.NativeEndian.PutUint16(request[4:], unix.NLMSG_DONE)
		binary.NativeEndian.PutUint32(request[unix.SizeofNlMsghdr:], processConnector)
		binary.NativeEndian.PutUint32(request[unix.SizeofNlMsghdr+4:], processConnector)
		binary.NativeEndian.PutUint16(request[unix.SizeofNlMsghdr+16:], 4)
		binary.NativeEndian.PutUint32(request[connectorHeader:], listen)
		err = errors.Join(
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, backlog),
			unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: processConnector}),
			unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}),
		)
	}
	if err != nil {
		return 0, fmt.Errorf("follow processes (the kernel needs CONFIG_PROC_EVENTS): %w", err)
	}
	return eventFeed(fd), nil
}

// drain hands on the events that are waiting. It is bounded, so that a storm of them stops no clock.
func (f eventFeed) drain(handle func(event)) error {
	const batch, details = 4096, connectorHeader + 16
	var message [256]byte
	word := func(n int) pid { return pid(binary.NativeEndian.Uint32(message[details+4*n:])) }
	for range batch {
		n, from, err := unix.Recvfrom(int(f), message[:], 0)
		if errors.Is(err, unix.EAGAIN) {
			break
		} else if err != nil {
			return fmt.Errorf("follow processes: %w", err)
		}
		if sender, ok := from.(*unix.SockaddrNetlink); !ok || sender.Pid != 0 || n < details+16 {
			continue
		}
		switch kind := binary.NativeEndian.Uint32(message[connectorHeader:]); {
		case kind == eventFork && word(2) == word(3):
			handle(event{kind: kind, process: word(3), parent: word(1)})
		case kind == eventExec, kind == eventExit && word(0) == word(1):
			handle(event{kind: kind, process: word(1), status: unix.WaitStatus(word(2))})
		}
	}
	return nil
}

// turnstile holds each process that executes one of the guest's files, or opens a target, until it
// has been looked at. It refuses none. While it is open the watcher must do neither itself.
type turnstile int

func openTurnstile() (turnstile, error) {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_REPORT_TID|unix.FAN_UNLIMITED_QUEUE, unix.O_RDONLY|unix.O_CLOEXEC)
	if err == nil {
		err = errors.Join(
			unix.FanotifyMark(fd, unix.FAN_MARK_ADD|unix.FAN_MARK_FILESYSTEM, unix.FAN_OPEN_EXEC_PERM, unix.AT_FDCWD, "/"),
			unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM, unix.AT_FDCWD, wire.ReadTarget),
			unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM, unix.AT_FDCWD, wire.WriteTarget),
		)
		if err != nil {
			_ = unix.Close(fd)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("follow programs (the kernel needs CONFIG_FANOTIFY_ACCESS_PERMISSIONS): %w", err)
	}
	return turnstile(fd), nil
}

// serve shows look each waiting thread, with a path to the file that it executes, if it does.
func (t turnstile) serve(look func(thread pid, executes string)) error {
	events := make([]unix.FanotifyEventMetadata, 64)
	buffer := make([]byte, binary.Size(events))
	n, err := unix.Read(int(t), buffer)
	if errors.Is(err, unix.EAGAIN) {
		return nil
	} else if err != nil {
		return fmt.Errorf("follow programs: %w", err)
	}
	events = events[:n/binary.Size(events[0])]
	if _, err := binary.Decode(buffer, binary.NativeEndian, events); err != nil {
		return err
	}
	for _, e := range events {
		executes := ""
		if e.Mask&unix.FAN_OPEN_EXEC_PERM != 0 {
			executes = fmt.Sprintf("/proc/self/fd/%d", e.Fd)
		}
		look(pid(e.Pid), executes)
		answer, _ := binary.Append(nil, binary.NativeEndian, unix.FanotifyResponse{Fd: e.Fd, Response: unix.FAN_ALLOW})
		_, _ = unix.Write(int(t), answer) // It fails for a process that was killed meanwhile.
		_ = unix.Close(int(e.Fd))
	}
	return nil
}
