// Package procnet parses the text in which Linux describes a network. The text may come from inside
// a sandbox, so lines that make no sense are passed over.
package procnet

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// idle are the loopback, and the links that tunnel modules put in every namespace, down and leading nowhere.
var idle = []string{"lo", "sit0", "tunl0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0"}

// Interfaces returns the links in /proc/net/dev that may lead somewhere. A tunnel's link does once a route uses it.
func Interfaces(dev string, routes ...Route) []string {
	var names []string
	for line := range strings.Lines(dev) {
		name, _, ok := strings.Cut(strings.TrimSpace(line), ":")
		isRouted := func(r Route) bool { return r.Link == name && r.Kind != controls.NoRoute }
		if ok && (!slices.Contains(idle, name) || slices.ContainsFunc(routes, isRouted)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// State is the kernel's number for the state of a socket.
type State string

// The states that matter here.
const (
	TimeWait    State = "06"
	Unconnected State = "07"
	Listening   State = "0A"
)

// Socket is a TCP or UDP socket.
type Socket struct {
	Local, Remote netip.AddrPort
	State         State
}

// Sockets returns the sockets in /proc/net/tcp, udp or their IPv6 twins.
func Sockets(table string) []Socket {
	var sockets []Socket
	for fields := range rows(table, 4) {
		if local := endpoint(fields[1]); local.IsValid() {
			sockets = append(sockets, Socket{Local: local, Remote: endpoint(fields[2]), State: State(fields[3])})
		}
	}
	return sockets
}

// Listeners returns the addresses of the listening or unconnected sockets in such a table.
func Listeners(table string) []netip.AddrPort {
	var listeners []netip.AddrPort
	for _, socket := range Sockets(table) {
		if socket.State == Listening || socket.State == Unconnected {
			listeners = append(listeners, socket.Local)
		}
	}
	return listeners
}

// UnixSocket is a Unix socket that others can reach. The path of an abstract one begins with "@".
type UnixSocket struct {
	Path     string
	Datagram bool
}

// UnixSockets returns the listening stream sockets and the bound datagram sockets in /proc/net/unix.
func UnixSockets(table string) []UnixSocket {
	const accepting, stream, datagram = "00010000", "0001", "0002"
	var sockets []UnixSocket
	for fields := range rows(table, 8) {
		path := strings.Join(fields[7:], " ")
		if (path[0] == '/' || path[0] == '@') && (fields[3] == accepting && fields[4] == stream || fields[4] == datagram && path[0] == '/') {
			sockets = append(sockets, UnixSocket{Path: path, Datagram: fields[4] == datagram})
		}
	}
	slices.SortFunc(sockets, func(a, b UnixSocket) int { return strings.Compare(a.Path, b.Path) })
	return slices.Compact(sockets)
}

// Resolvers returns the name servers in resolv.conf. With none there, libraries ask the loopback.
func Resolvers(resolvConf string) []netip.Addr {
	var servers []netip.Addr
	for fields := range rows(resolvConf, 2) {
		if server, err := netip.ParseAddr(fields[1]); fields[0] == "nameserver" && err == nil {
			servers = append(servers, server.WithZone("").Unmap())
		}
	}
	if len(servers) == 0 {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	const mostUsed = 3
	return servers[:min(len(servers), mostUsed)]
}

// rows yields the fields of each line that has enough of them.
func rows(text string, atLeast int) func(func([]string) bool) {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(text) {
			if fields := strings.Fields(line); len(fields) >= atLeast && !yield(fields) {
				return
			}
		}
	}
}

// endpoint decodes ADDRESS:PORT, and is not valid for anything else.
func endpoint(text string) netip.AddrPort {
	host, digits, _ := strings.Cut(text, ":")
	port, err := strconv.ParseUint(digits, 16, 16)
	if at, ok := address(host); ok && err == nil {
		return netip.AddrPortFrom(at, uint16(port))
	}
	return netip.AddrPort{}
}

// address decodes an address that the kernel printed as native 32-bit words.
func address(digits string) (netip.Addr, bool) {
	raw, err := hex.DecodeString(digits)
	if err != nil || len(raw)%4 != 0 {
		return netip.Addr{}, false
	}
	for word := range slices.Chunk(raw, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	parsed, ok := netip.AddrFromSlice(raw)
	return parsed.Unmap(), ok
}

// HasNoSockets reports whether /proc/net/sockstat or sockstat6 counts no TCP or UDP socket in use.
func HasNoSockets(sockstat string) bool {
	idle := 0
	for fields := range rows(sockstat, 3) {
		if slices.Contains([]string{"TCP:", "UDP:", "TCP6:", "UDP6:"}, fields[0]) && fields[2] == "0" {
			idle++
		}
	}
	return idle == 2
}

// Service is a listener, and the inode by which its holder's descriptor names it.
type Service struct {
	controls.Service
	Inode string
}

// Services returns the listeners in /proc/net/tcp, udp or their IPv6 twins.
func Services(table string, datagram bool) []Service {
	var services []Service
	for f := range rows(table, 10) {
		if local, state := endpoint(f[1]), State(f[3]); local.Port() != 0 && (state == Listening || datagram && state == Unconnected) {
			services = append(services, Service{controls.Service{Address: local, Datagram: datagram}, f[9]})
		}
	}
	return services
}

// UnixServices returns the sockets in /proc/net/unix that take connections or datagrams at a name.
func UnixServices(table string) []Service {
	const accepting, datagram = "00010000", "0002"
	var services []Service
	for f := range rows(table, 8) {
		if f[3] == accepting || f[4] == datagram {
			services = append(services, Service{controls.Service{Path: strings.Join(f[7:], " "), Datagram: f[4] == datagram}, f[6]})
		}
	}
	return services
}
