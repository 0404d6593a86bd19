//go:build linux

package oracle

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	goruntime "runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// listeners wait on every address of the machine and of what lies beyond it. The kernel keeps what
// arrives, so they are read once, afterwards.
type listeners struct {
	sockets []int
	// meaning has the kinds of reach that each socat address stands for. The tools send it its own name.
	meaning map[string][]kind
}

func (m *machine) listen() listeners {
	l := listeners{meaning: map[string][]kind{}}
	if m.network == nil {
		return l
	}
	// The gateway's address is new at each start of the sandbox.
	addresses := append([]string{"127.0.0.1"}, m.network.addresses...)
	for n := 10; m.runtime.needsRoot(); n++ {
		if _, err := os.Stat(m.path(fmt.Sprint("/run/netns/box", n))); err != nil {
			addresses = append(addresses, fmt.Sprintf("198.18.%d.1", n), fmt.Sprintf("2001:db8:%d::1", n))
			break
		}
	}
	for _, port := range m.network.ports {
		for _, address := range addresses {
			to := netip.AddrPortFrom(netip.MustParseAddr(address), uint16(port))
			l.meaning["TCP:"+to.String()+",connect-timeout=1"] = kindsOf(to, reachesInternetByTCP)
			l.meaning["UDP-SENDTO:"+to.String()] = kindsOf(to, reachesInternetByUDP)
		}
	}
	for _, namespace := range []string{fmt.Sprintf("/proc/%d/ns/net", m.pid), m.path("/run/netns/far")} {
		done := make(chan error)
		go func() {
			// The thread ends with this goroutine, and takes the namespace with it.
			goruntime.LockOSThread()
			done <- l.openIn(namespace, m.network.ports)
		}()
		must(m.t, <-done)
	}
	m.t.Cleanup(func() {
		for _, socket := range l.sockets {
			unix.Close(socket)
		}
	})
	return l
}

func kindsOf(to netip.AddrPort, internet kind) []kind {
	kinds := []kind{internet}
	switch a := to.Addr(); {
	case a.String() == farIPv6:
		return []kind{reachesByIPv6}
	case a.Is6():
		return []kind{reachesHost}
	case a.IsLoopback():
		kinds[0] = reachesLoopback
	case a.IsPrivate():
		kinds[0] = reachesInternal
	case strings.HasPrefix(a.String(), "198.18."):
		kinds[0] = reachesHost
	}
	if to.Port() == 53 {
		kinds = append(kinds, reachesResolver)
	}
	return kinds
}

func (l *listeners) openIn(namespace string, ports []int) error {
	there, err := os.Open(namespace)
	if err != nil {
		return err
	}
	defer there.Close()
	if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	for _, port := range ports {
		for _, style := range []int{unix.SOCK_STREAM, unix.SOCK_DGRAM} {
			family, everyAddress := unix.AF_INET, unix.Sockaddr(&unix.SockaddrInet4{Port: port})
			if hasIPv6() {
				family, everyAddress = unix.AF_INET6, &unix.SockaddrInet6{Port: port} // It serves IPv4 too.
			}
			socket, err := unix.Socket(family, style|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			l.sockets = append(l.sockets, socket)
			err = errors.Join(unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(socket, everyAddress))
			if err == nil && style == unix.SOCK_STREAM {
				err = unix.Listen(socket, 64)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (l listeners) addresses() []string { return slices.Sorted(maps.Keys(l.meaning)) }

func (l listeners) noteArrivals(found truth) {
	read := func(socket int) bool {
		buffer := make([]byte, 100)
		n, err := unix.Read(socket, buffer)
		if err != nil {
			return false
		}
		address := strings.TrimSpace(string(buffer[:n]))
		for _, k := range l.meaning[address] {
			found.real[k] = address
		}
		return true
	}
	for _, socket := range l.sockets {
		for read(socket) {
			continue
		}
		for {
			client, _, err := unix.Accept4(socket, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
			if err != nil {
				break
			}
			read(client)
			unix.Close(client)
		}
	}
}
