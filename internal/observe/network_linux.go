package observe

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/firewall"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/process"
	"github.com/sandcheck/sandcheck/internal/procnet"
)

func (s *Sandbox) network(c *controls.Controls, own view, runtime process.PID) *controls.Network {
	n := &controls.Network{Origin: own.Origin, Proxies: slices.Clone(s.Hello.Proxies)}
	slices.SortFunc(n.Proxies, func(a, b controls.Proxy) int { return cmp.Compare(a.Variable, b.Variable) })
	n.Interfaces, n.Routes, n.Gateways = links(own)
	if len(n.Interfaces) == 0 && c.KernelKind() == controls.UserSpaceKernel {
		// gVisor can use its host's sockets without showing its links.
		n.Interfaces, n.Routes, n.Gateways = links(viewOf(runtime, outside))
	}
	if len(n.Interfaces) > 0 {
		if c.Namespaces.IsPrivate(controls.NetworkNamespace) || c.Runtime != nil && c.Runtime.Namespaces.IsPrivate(controls.NetworkNamespace) {
			n.Gateways = append(n.Gateways, s.hostOnLinks(n.Routes)...)
		}
		slices.SortFunc(n.Gateways, netip.Addr.Compare)
		n.Gateways = slices.Compact(n.Gateways)
		return n
	}
	tables := []string{"net/tcp", "net/tcp6", "net/udp", "net/udp6"}
	if sockets, _ := own.read("net/sockstat"); procnet.HasNoSockets(sockets) {
		if sockets, ok := own.read("net/sockstat6"); !ok || procnet.HasNoSockets(sockets) {
			// Each table walks a hash of the whole machine, which takes a millisecond.
			tables = nil
		}
	}
	for _, name := range tables {
		table, _ := own.read(name)
		for _, listener := range procnet.Listeners(table) {
			if (strings.HasPrefix(name, "net/udp") || !isProxy(listener, n.Proxies)) && listener.Port() != 0 {
				n.Listeners++
			}
		}
	}
	return n
}

func links(v view) (names []string, routes []controls.Route, gateways []netip.Addr) {
	dev, ok := v.read("net/dev")
	route, _ := v.read("net/route")
	route6, _ := v.read("net/ipv6_route")
	table := procnet.Routes(route, route6)
	if names = procnet.Interfaces(dev, table...); !ok || dev == "" {
		names = []string{"unknown"}
	}
	for _, r := range table {
		routes = append(routes, r.Route)
	}
	return names, routes, procnet.Gateways(route)
}

// hostOnLinks returns the host's addresses on the sandbox's links. A network that is closed by
// having no default route names no gateway, and still leads to them.
func (s *Sandbox) hostOnLinks(routes []controls.Route) []netip.Addr {
	trie, _ := s.Neighbour.Read("net/fib_trie")
	return slices.DeleteFunc(procnet.Addresses(trie), func(address netip.Addr) bool {
		return !slices.ContainsFunc(routes, func(r controls.Route) bool {
			return r.Kind == controls.OnLink && r.Bits > 0 && r.Range().Contains(address)
		})
	})
}

func isProxy(listener netip.AddrPort, proxies []controls.Proxy) bool {
	return slices.ContainsFunc(proxies, func(p controls.Proxy) bool { return p.Port == listener.Port() })
}

func setResolvers(n *controls.Network, r probe.Result) {
	if !r.IsFault(probe.Read) {
		n.Resolvers = procnet.Resolvers(r.Text)
	}
}

// readFirewall reads the rules where there is a link for them to guard. Rules that are out of
// reach stay unknown, and those that are there but defeat the reader count as unread.
func (s *Sandbox) readFirewall(c *controls.Controls) {
	if s.Probe == 0 || s.Firewall == nil || c.Identity == nil || len(c.Network.Interfaces) == 0 {
		return
	}
	namespace, err := os.Open(s.Probe.Path("ns/net"))
	if err != nil {
		return
	}
	defer namespace.Close()
	rules, err := s.Firewall(namespace, firewall.Subject{UID: *c.Identity.HostUID, GID: *c.Identity.HostGID})
	if err != nil && !isOutOfReach(err) {
		rules, err = &controls.Firewall{Unread: []string{err.Error()}}, nil
	}
	if err == nil && len(rules.Rules)+len(rules.Unread) > 0 {
		c.Firewall, rules.Origin = rules, outside
	}
}

// isOutOfReach reports whether the kernel would not show any rules. It goes by the error's text,
// which is all that the lab passes on.
func isOutOfReach(err error) bool {
	return slices.ContainsFunc([]unix.Errno{unix.EPERM, unix.EACCES, unix.EPROTONOSUPPORT, unix.EOPNOTSUPP, unix.EINVAL}, func(errno unix.Errno) bool {
		return strings.Contains(err.Error(), errno.Error())
	})
}
