package probe

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"path"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// connection is a socket under the runtime's poller, so that thousands can wait without threads.
type connection struct {
	*os.File
	// pending says that connect has not finished yet.
	pending bool
	way     Way
}

func send(step Step, timeout time.Duration) Result {
	if step.PathFrom != "" {
		if step.Path = os.Getenv(step.PathFrom); step.Path == "" {
			return resultOf(failed("getenv", unix.ENOENT))
		}
	}
	if step.Proxy != nil && !step.Address.IsValid() && step.Path == "" {
		if step = unproxied(step); !step.Address.IsValid() {
			return Result{Call: "resolve", Errno: Unexpected}
		}
	}
	c, err := beginConnect(step)
	if err != nil {
		return resultOf(err)
	}
	result := c.converse(step, timeout)
	result.Way = c.way
	return result
}

// unproxied returns the step that a proxy is asked to take. It has no address if that is a name.
func unproxied(step Step) Step {
	kind, host, port := proxyRequestIn(step.Proxy.Request)
	if host == "localhost" {
		host = "127.0.0.1"
	}
	address, _ := netip.ParseAddr(host)
	if kind == AskedHTTP {
		step.Data = step.Proxy.Request
	}
	return Step{Op: Send, Network: step.Network, Address: netip.AddrPortFrom(address, port), Data: step.Data}
}

func beginConnect(step Step) (*connection, error) {
	fd, way, err := newSocket(step)
	if err != nil {
		return nil, err
	}
	address, release, err := socketAddress(step)
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	defer release()
	if err = unix.Connect(fd, address); isFiltered(err) {
		if way = withoutConnect(fd, step, address); way != "" {
			err = unix.EINPROGRESS
		}
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		_ = unix.Close(fd)
		return nil, failed("connect", err)
	}
	return &connection{File: os.NewFile(uintptr(fd), "socket"), pending: err != nil, way: way}, nil
}

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

func familyOf(step Step) int {
	if step.Address.Addr().Is6() {
		return unix.AF_INET6
	}
	return unix.AF_INET
}

func newSocket(step Step) (int, Way, error) {
	family, kind, protocol := familyOf(step), unix.SOCK_STREAM, 0
	switch step.Network {
	case UDP:
		kind = unix.SOCK_DGRAM
	case Unix:
		family = unix.AF_UNIX
	case Datagram:
		family, kind = unix.AF_UNIX, unix.SOCK_DGRAM
	case ICMP:
		if fd, way, err := openSocket(family, unix.SOCK_DGRAM, unix.IPPROTO_ICMP); err == nil {
			return fd, way, nil
		}
		kind, protocol = unix.SOCK_RAW, unix.IPPROTO_ICMP
	}
	fd, way, err := openSocket(family, kind, protocol)
	if err != nil && step.Network == Datagram {
		if half, pairErr := halfOfPair(); pairErr == nil {
			return half, SocketPair, nil
		}
	}
	return fd, way, failed("socket", err)
}

const maxSocketPath = 107

func socketAddress(step Step) (address unix.Sockaddr, release func(), err error) {
	host, port := step.Address.Addr(), int(step.Address.Port())
	switch {
	case host.Is4():
		return &unix.SockaddrInet4{Addr: host.As4(), Port: port}, func() {}, nil
	case host.Is6():
		return &unix.SockaddrInet6{Addr: host.As16(), Port: port, ZoneId: zoneOf(host)}, func() {}, nil
	case len(step.Path) <= maxSocketPath:
		return &unix.SockaddrUnix{Name: step.Path}, func() {}, nil
	}
	// The path does not fit a socket address, so its folder is named by descriptor.
	folder, err := open(unix.AT_FDCWD, path.Dir(step.Path), unix.O_PATH, 0)
	if err != nil {
		return nil, nil, err
	}
	link := "/proc/self/fd/" + strconv.Itoa(folder)
	if unix.Access(link, unix.F_OK) != nil {
		_ = unix.Close(folder)
		return nil, nil, failed("connect", unix.ENAMETOOLONG)
	}
	return &unix.SockaddrUnix{Name: link + "/" + path.Base(step.Path)}, func() { _ = unix.Close(folder) }, nil
}

// converse finishes connecting, sends the step's data and waits for a reply. The reply shows that
// nothing is still on its way through a proxy or a user-space network stack.
func (c *connection) converse(step Step, timeout time.Duration) Result {
	defer c.Close()
	if err := c.awaitConnect(timeout); err != nil {
		return resultOf(err)
	}
	var status *int
	if step.Proxy != nil {
		code, granted, err := c.askProxy(step.Proxy, timeout)
		if err != nil {
			return resultOf(err)
		}
		if status = &code; !granted {
			return Result{Status: status}
		}
	}
	if len(step.Data) == 0 {
		return Result{Status: status}
	}
	tries := time.Duration(1)
	if step.Network == UDP || step.Network == ICMP {
		// A datagram that was lost on the way would look like a denial.
		tries = 3
	}
	reply, err := c.exchange(step.Data, timeout/tries, atLeast(1))
	for try := time.Duration(1); try < tries && errors.Is(err, os.ErrDeadlineExceeded); try++ {
		reply, err = c.exchange(step.Data, timeout/tries, atLeast(1))
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	result := resultOf(err)
	result.Status, result.Tokens = status, token.Find(reply)
	if step.WantsReply {
		result.Reply = reply
	}
	const tlsHandshake = 22
	result.Handshake = len(reply) > 0 && reply[0] == tlsHandshake
	return result
}

func (c *connection) awaitConnect(timeout time.Duration) error {
	if !c.pending {
		return nil
	}
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var outcome error
	settled := func(fd uintptr) bool {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0); n <= 0 {
			return false
		}
		if errno, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
			outcome = unix.Errno(errno)
		}
		return true
	}
	_ = c.SetDeadline(time.Now().Add(timeout))
	if raw.Write(settled) != nil {
		// On a busy machine the deadline can pass while the probe is not running. Look once more.
		_ = raw.Control(func(fd uintptr) {
			if !settled(fd) {
				outcome = unix.ETIMEDOUT
			}
		})
	}
	return failed("connect", outcome)
}

func atLeast(n int) func([]byte) bool { return func(reply []byte) bool { return len(reply) >= n } }

const maxReply = 8 << 10

// exchange sends data and reads until the reply is whole.
func (c *connection) exchange(data []byte, timeout time.Duration, isWhole func([]byte) bool) ([]byte, error) {
	// The data is small enough never to wait, and must go out however late the probe is.
	_ = c.SetDeadline(time.Time{})
	if _, err := c.Write(data); err != nil {
		return nil, err
	}
	_ = c.SetDeadline(time.Now().Add(timeout))
	var reply []byte
	for chunk := make([]byte, 2048); !isWhole(reply); {
		n, err := c.Read(chunk)
		if reply = append(reply, chunk[:n]...); err != nil {
			return reply, err
		} else if len(reply) > maxReply {
			return reply, errNoProxy
		}
	}
	return reply, nil
}

func listen(step Step) Result {
	bothVersions := step.Address.Addr().Is6()
	if step.Network == TCP && !bothVersions {
		step.Address = netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	fd, _, err := newSocket(step)
	if err != nil && bothVersions {
		step.Address = netip.AddrPort{}
		return listen(step)
	} else if err != nil {
		return resultOf(err)
	}
	if bothVersions {
		_ = unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 0)
	}
	address, _, err := socketAddress(step)
	if err == nil {
		// A TCP socket that may not be bound gets a port by listening.
		if err = failed("bind", unix.Bind(fd, address)); err == nil || step.Network == TCP {
			err = errors.Join(failed("listen", unix.Listen(fd, 16)), unix.SetNonblock(fd, false))
		}
	}
	if err != nil {
		_ = unix.Close(fd)
		return resultOf(err)
	}
	go answerAll(fd, step.Data)
	var result Result
	if port := boundPort(fd); port != 0 {
		hosts := ownAddresses()
		if bothVersions {
			for _, own := range settledAddresses6() {
				hosts = append(hosts, own.Scoped())
			}
		}
		for _, host := range hosts {
			result.Addresses = append(result.Addresses, netip.AddrPortFrom(host, port))
		}
	}
	return result
}

// boundPort is 0 for a Unix socket.
func boundPort(fd int) uint16 {
	bound, _ := unix.Getsockname(fd)
	switch bound := bound.(type) {
	case *unix.SockaddrInet4:
		return uint16(bound.Port)
	case *unix.SockaddrInet6:
		return uint16(bound.Port)
	}
	return 0
}

func answerAll(listener int, data []byte) {
	for {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED) {
			continue
		} else if err != nil {
			return
		}
		// Closing with the greeting unread would reset the connection and lose the answer.
		_, _ = unix.Read(fd, make([]byte, 64))
		_, _ = unix.Write(fd, data)
		_ = unix.Close(fd)
	}
}

func ownAddresses() []netip.Addr {
	addresses := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	table, err := syscall.NetlinkRIB(unix.RTM_GETADDR, unix.AF_INET)
	if err != nil {
		// Filters often allow only the internet's socket families.
		return append(addresses, procnet.Addresses(readText("/proc/net/fib_trie").Text)...)
	}
	messages, _ := syscall.ParseNetlinkMessage(table)
	for i := range messages {
		attributes, _ := syscall.ParseNetlinkRouteAttr(&messages[i])
		for _, attribute := range attributes {
			if host, ok := netip.AddrFromSlice(attribute.Value); ok && attribute.Attr.Type == unix.IFA_LOCAL && host.Is4() && !host.IsLoopback() {
				addresses = append(addresses, host)
			}
		}
	}
	return addresses
}
