// Package procevent reads the kernel's events about every process. Only the machine's first namespaces get
// them, and before Linux 6.6 only root.
package procevent

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// Kind is what happened.
type Kind uint32

// The kinds, from linux/cn_proc.h.
const (
	acknowledgement Kind = 0
	Fork            Kind = 1
	Exec            Kind = 2
	Exit            Kind = 0x80000000
)

// From linux/connector.h.
const (
	connector      = 1
	headerSize     = unix.SizeofNlMsghdr + 20
	listen, ignore = 1, 2
)

// Event is about a whole process. Only a Fork has a Parent, and only an Exit a Status.
type Event struct {
	Kind            Kind
	Process, Parent process.PID
	Status          unix.WaitStatus
}

// Listen returns a socket on which the events come in order, and which does not block.
func Listen() (int, error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_CONNECTOR)
	if err != nil {
		return -1, err
	}
	if err = unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: connector}); err == nil {
		err = tell(socket, listen)
	}
	// The answer is queued before the request returns.
	for buffer := make([]byte, 256); err == nil; {
		var n int
		if n, err = unix.Read(socket, buffer); err != nil {
			break
		}
		if kind, data, ok := decode(buffer[:n]); ok && kind == acknowledgement {
			if data[0] == 0 {
				return socket, nil
			}
			err = unix.Errno(data[0])
		}
	}
	_ = unix.Close(socket)
	return -1, err
}

// Leave closes a socket. Older kernels go on making events until each listener has taken its leave.
func Leave(socket int) {
	_ = tell(socket, ignore)
	_ = unix.Close(socket)
}

func tell(socket int, operation uint32) error {
	message, _ := binary.Append(nil, binary.NativeEndian, struct {
		unix.NlMsghdr
		Index, Value, Sequence, Ack uint32
		Length, Flags               uint16
		Operation                   uint32
	}{
		NlMsghdr: unix.NlMsghdr{Len: headerSize + 4, Type: unix.NLMSG_DONE},
		Index:    connector, Value: connector, Length: 4, Operation: operation,
	})
	return unix.Sendto(socket, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
}

// decode reads a struct proc_event, with the first words of its union.
func decode(message []byte) (kind Kind, data [4]uint32, ok bool) {
	const dataAt = headerSize + 16
	if len(message) < dataAt+4*len(data) {
		return 0, data, false
	}
	for i := range data {
		data[i] = binary.NativeEndian.Uint32(message[dataAt+4*i:])
	}
	return Kind(binary.NativeEndian.Uint32(message[headerSize:])), data, true
}

// Parse passes over a message that is about one thread, or that is not the kernel's.
func Parse(message []byte, from unix.Sockaddr) (Event, bool) {
	kind, data, ok := decode(message)
	if sender, _ := from.(*unix.SockaddrNetlink); !ok || sender == nil || sender.Pid != 0 {
		return Event{}, false
	}
	switch kind {
	case Fork:
		return Event{Kind: kind, Parent: process.PID(data[1]), Process: process.PID(data[3])}, data[2] == data[3]
	case Exit:
		return Event{Kind: kind, Process: process.PID(data[1]), Status: unix.WaitStatus(data[2])}, data[0] == data[1]
	default:
		return Event{Kind: kind, Process: process.PID(data[1])}, kind == Exec
	}
}
