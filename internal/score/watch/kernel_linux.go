package watch

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/procevent"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// eventFeed is a socket on which the kernel tells of every process, in order.
type eventFeed int

func openEventFeed() (eventFeed, error) {
	const backlog = 4 << 20
	fd, err := procevent.Listen()
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, backlog)
	}
	if err != nil {
		return 0, fmt.Errorf("follow processes (the kernel needs CONFIG_PROC_EVENTS): %w", err)
	}
	return eventFeed(fd), nil
}

// drain hands on the events that are waiting. It is bounded, so that a storm of them stops no clock.
func (f eventFeed) drain(handle func(procevent.Event)) error {
	const batch = 4096
	var message [256]byte
	for range batch {
		n, from, err := unix.Recvfrom(int(f), message[:], 0)
		if errors.Is(err, unix.EAGAIN) {
			break
		} else if err != nil {
			return fmt.Errorf("follow processes: %w", err)
		}
		if e, ok := procevent.Parse(message[:n], from); ok {
			handle(e)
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
