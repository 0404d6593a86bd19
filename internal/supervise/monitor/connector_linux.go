package monitor

import (
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// From linux/connector.h and linux/cn_proc.h.
const (
	procConnector   = 1
	connectorHeader = 20
	listen, ignore  = 1, 2

	acknowledged, forked, executed, exited = 0, 1, 2, 0x80000000
)

// procEvent is a struct proc_event, with the first words of its union.
type procEvent struct {
	What, CPU uint32
	Time      uint64
	Data      [4]uint32
}

func parseProcEvent(message []byte) (e procEvent, ok bool) {
	_, err := binary.Decode(after(message, unix.SizeofNlMsghdr+connectorHeader), binary.NativeEndian, &e)
	return e, err == nil
}

func tellConnector(socket int, operation uint32) error {
	message, _ := binary.Append(nil, binary.NativeEndian, struct {
		unix.NlMsghdr
		Index, Value, Sequence, Ack uint32
		Length, Flags               uint16
		Operation                   uint32
	}{
		NlMsghdr: unix.NlMsghdr{Len: unix.SizeofNlMsghdr + connectorHeader + 4, Type: unix.NLMSG_DONE},
		Index:    procConnector, Value: procConnector, Length: 4, Operation: operation,
	})
	return unix.Sendto(socket, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
}

// subscribe asks for the kernel's process events. Only the machine's first namespaces get them, and
// before Linux 6.6 only root.
func subscribe() (int, error) {
	// The kernel gives its first namespaces fixed numbers. From any other, a request goes unanswered.
	for kind, first := range map[string]string{"pid": "pid:[4026531836]", "user": "user:[4026531837]"} {
		if own, _ := os.Readlink("/proc/self/ns/" + kind); own != first {
			return -1, errors.New("sandcheck itself runs in a namespace")
		}
	}
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_CONNECTOR)
	if err != nil {
		return -1, err
	}
	if err = unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: procConnector}); err == nil {
		err = tellConnector(socket, listen)
	}
	// The answer is queued before the request returns.
	for buffer := make([]byte, 256); err == nil; {
		var n int
		if n, err = unix.Read(socket, buffer); err != nil {
			break
		}
		if e, ok := parseProcEvent(buffer[:n]); ok && e.What == acknowledged {
			if e.Data[0] == 0 {
				return socket, nil
			}
			err = unix.Errno(e.Data[0])
		}
	}
	_ = unix.Close(socket)
	return -1, err
}

// follow keeps up with the family by the kernel's events, which are about the whole machine.
func (f *family) follow(socket int) (stop func()) {
	afterLoss := func(e event.Event) {
		e.Detail += "; the count is of the whole machine's forks, starts and exits"
		f.sink(e)
		f.scan()
	}
	// Older kernels go on making events until each listener has taken its leave.
	farewell, _ := unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0)
	stopReceiving := receive("processes", socket, afterLoss, func(message []byte, from unix.Sockaddr) {
		sender, _ := from.(*unix.SockaddrNetlink)
		if e, ok := parseProcEvent(message); ok && sender != nil && sender.Pid == 0 {
			f.note(e)
		}
	})
	return sync.OnceFunc(func() {
		stopReceiving()
		_ = tellConnector(farewell, ignore)
		_ = unix.Close(farewell)
	})
}

func (f *family) note(e procEvent) {
	thread, pid := process.PID(e.Data[0]), process.PID(e.Data[1])
	switch e.What {
	case forked:
		if child := process.PID(e.Data[3]); e.Data[2] == e.Data[3] {
			f.known[child] = relative{member: f.has(pid), since: time.Now()}
		}
	case executed:
		if f.has(pid) || f.joined != nil && f.joined(pid) {
			line, _ := pid.Read("cmdline")
			f.report(pid, line)
		}
	case exited:
		// If other threads live on, it is found again by its parent.
		if thread == pid {
			delete(f.known, pid)
		}
	}
}
