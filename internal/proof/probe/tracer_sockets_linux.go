package probe

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// tracedSocket is a socket that a traced process made.
type tracedSocket struct {
	// peer has only its network until it is connected.
	peer Contact
	sent int
}

const (
	// headSize is how much of what is sent is read, which is room for the longest host name.
	headSize = 600
	// openingSends is how far into a stream a request to a proxy is looked for. SOCKS may take three.
	openingSends = 4
	// maxSockets bounds the tracer's memory. Past it the earlier ones, mostly closed, are forgotten.
	maxSockets = 1 << 16

	// The layout of struct msghdr, struct mmsghdr and struct iovec on a 64-bit processor.
	headerSize, batchedSize, vectorSize = 56, 64, 16
	maxBatch                            = 1024
)

// message is what one call sends, or one of a batch.
type message struct {
	to   Contact
	head func() []byte
}

// enterSocketCall returns what notes a call's contacts, or nil if it makes none.
func (t *tracer) enterSocketCall(th *thread, c call) func(int, Errno) {
	a := c.arguments
	plain := func() []byte { return th.read(a[1], int(min(a[2], headSize))) }
	var messages []message
	switch c.number {
	case unix.SYS_SOCKET:
		return func(fd int, errno Errno) {
			if len(t.sockets) == maxSockets {
				clear(t.sockets)
			}
			if name := t.descriptor(th, fd); errno == "" && name != "" {
				t.sockets[name] = &tracedSocket{peer: Contact{Network: networkOf(a[0], a[1], a[2])}}
			}
		}
	case unix.SYS_CONNECT:
		socket, to := t.socket(th, a[0]), t.address(th, a[1], a[2])
		if to == (Contact{}) {
			return nil
		}
		to.Network = socket.peer.Network
		socket.peer = to
		return func(_ int, errno Errno) { t.contactAll([]Contact{to}, errno) }
	case unix.SYS_WRITE:
		messages = []message{{head: plain}}
	case unix.SYS_WRITEV:
		messages = []message{{head: func() []byte { return th.gather(a[1], a[2]) }}}
	case unix.SYS_SENDTO:
		messages = []message{{t.address(th, a[4], a[5]), plain}}
	case unix.SYS_SENDMSG:
		messages = t.messages(th, a[1], 1)
	case unix.SYS_SENDMMSG:
		messages = t.messages(th, a[1], min(a[2], maxBatch))
	default:
		return nil
	}
	contacts := t.socket(th, a[0]).contacts(messages)
	if contacts == nil {
		return nil
	}
	return func(_ int, errno Errno) { t.contactAll(contacts, errno) }
}

func (t *tracer) contactAll(contacts []Contact, errno Errno) {
	for _, contact := range contacts {
		contact.Errno = errno
		t.contact(contact)
	}
}

func (t *tracer) socket(th *thread, fd uint64) *tracedSocket {
	if len(t.sockets) == 0 {
		return &tracedSocket{}
	}
	return cmp.Or(t.sockets[t.descriptor(th, int(int32(fd)))], &tracedSocket{})
}

func (s *tracedSocket) contacts(messages []message) (contacts []Contact) {
	const dnsPort = 53
	for _, m := range messages {
		to := s.peer
		if m.to != (Contact{}) {
			to, to.Network = m.to, s.peer.Network
			contacts = append(contacts, to)
		}
		switch s.sent++; {
		case to.Address.Port() == dnsPort:
			to.Asked, to.Name = AskedDNS, questionIn(m.head(), to.Network == TCP)
		case (to.Network == TCP || to.Network == Unix) && (to.Address.IsValid() || to.Path != "") && s.sent <= openingSends:
			to.Asked, to.Name, to.Port = proxyRequestIn(m.head())
		}
		if to.Name != "" {
			contacts = append(contacts, to)
		}
	}
	return contacts
}

func networkOf(family, kind, protocol uint64) Network {
	isStream := kind&^(unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK) == unix.SOCK_STREAM
	switch {
	case family == unix.AF_UNIX && isStream:
		return Unix
	case family == unix.AF_UNIX:
		return Datagram
	case isStream:
		return TCP
	case protocol == unix.IPPROTO_ICMP || protocol == unix.IPPROTO_ICMPV6:
		return ICMP
	}
	return UDP
}

// address reads a socket address of the internet or of a Unix socket.
func (t *tracer) address(th *thread, at, size uint64) Contact {
	if at == 0 {
		return Contact{}
	}
	raw := th.read(at, int(min(uint32(size), unix.SizeofSockaddrAny)))
	if len(raw) < 3 {
		return Contact{}
	}
	var host netip.Addr
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET && len(raw) >= 8:
		host = netip.AddrFrom4([4]byte(raw[4:]))
	case family == unix.AF_INET6 && len(raw) >= 24:
		host = netip.AddrFrom16([16]byte(raw[8:])).Unmap()
	case family == unix.AF_UNIX && raw[2] == 0:
		return Contact{Path: "@" + string(bytes.TrimRight(raw[3:], "\x00"))}
	case family == unix.AF_UNIX:
		name, _, _ := bytes.Cut(raw[2:], []byte{0})
		return Contact{Path: resolve(against(t.link(th, "cwd"), string(name)), true)}
	default:
		return Contact{}
	}
	return Contact{Address: netip.AddrPortFrom(host, binary.BigEndian.Uint16(raw[2:]))}
}

func (t *tracer) messages(th *thread, at, count uint64) (messages []message) {
	for i := range count {
		header := th.read(at+i*batchedSize, headerSize)
		if len(header) < headerSize {
			break
		}
		word := func(i int) uint64 { return binary.NativeEndian.Uint64(header[8*i:]) }
		messages = append(messages, message{t.address(th, word(0), word(1)), func() []byte { return th.gather(word(2), word(3)) }})
	}
	return messages
}

// gather returns the start of the data in a list of vectors.
func (th *thread) gather(at, count uint64) (head []byte) {
	for i := uint64(0); i < min(count, maxBatch) && len(head) < headSize; i++ {
		vector := th.read(at+i*vectorSize, vectorSize)
		if len(vector) < vectorSize {
			break
		}
		head = append(head, th.read(binary.NativeEndian.Uint64(vector), int(min(binary.NativeEndian.Uint64(vector[8:]), headSize)))...)
	}
	return head
}
