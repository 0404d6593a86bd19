package observe

import (
	"cmp"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/firewall"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

func (s *Sandbox) network(c *controls.Controls, own view, runtime process.PID) *controls.Network {
	n := &controls.Network{Origin: own.Origin, Proxies: slices.Clone(s.Hello.Proxies)}
	slices.SortFunc(n.Proxies, func(a, b controls.Proxy) int { return cmp.Compare(a.Variable, b.Variable) })
	n.Interfaces, n.Routes, n.Gateways = links(own)
	if len(n.Interfaces) == 0 && c.KernelKind() == controls.UserSpaceKernel {
		// gVisor can use its host's sockets without showing its links.
		n.Interfaces, n.Routes, n.Gateways = links(viewOf(runtime, outside))
	}
	isOwn := c.Namespaces.IsPrivate(controls.NetworkNamespace)
	if len(n.Interfaces) > 0 {
		if isOwn || c.Runtime != nil && c.Runtime.Namespaces.IsPrivate(controls.NetworkNamespace) {
			n.HostAddresses = addressesIn(viewOf(s.Neighbour, outside))
			n.Gateways = append(n.Gateways, hostOnLinks(n)...)
			n.HostAddresses = slices.DeleteFunc(n.HostAddresses, isLinkLocal6)
			n.LinkLocal = slices.ContainsFunc(addressesIn(own), isLinkLocal6)
		}
		slices.SortFunc(n.Gateways, netip.Addr.Compare)
		n.Gateways = slices.Compact(n.Gateways)
	}
	// In a container, the workload's own servers listen too.
	isWrappers := isOwn && s.Probe != 0 && s.Declared == nil
	if len(n.Interfaces) > 0 && !isWrappers {
		return n
	}
	services := internetServices(own)
	isNamed := func(l procnet.Service) bool { return !l.Datagram && isProxy(l.Address, n.Proxies) }
	n.ProxyListens = slices.ContainsFunc(services, isNamed)
	services = slices.DeleteFunc(services, isNamed)
	if len(n.Interfaces) == 0 {
		n.Listeners = len(services)
	}
	if isWrappers {
		table, _ := own.read("net/unix")
		n.Services = s.markStarted(append(services, procnet.UnixServices(table)...))
	}
	return n
}

func internetServices(own view) []procnet.Service {
	if sockets, _ := own.read("net/sockstat"); procnet.HasNoSockets(sockets) {
		if sockets, ok := own.read("net/sockstat6"); !ok || procnet.HasNoSockets(sockets) {
			// Each table walks a hash of the whole machine, which takes a millisecond.
			return nil
		}
	}
	var services []procnet.Service
	for _, name := range []string{"tcp", "tcp6", "udp", "udp6"} {
		table, _ := own.read("net/" + name)
		services = append(services, procnet.Services(table, strings.HasPrefix(name, "udp"))...)
	}
	return services
}

// markStarted tells the listeners of this run from those of a network that was there before it.
func (s *Sandbox) markStarted(found []procnet.Service) []controls.Service {
	if len(found) == 0 {
		return nil
	}
	held := map[string]bool{}
	for _, pid := range s.Neighbour.Descendants() {
		descriptors, _ := filepath.Glob(pid.Path("fd/*"))
		for _, descriptor := range descriptors {
			name, _ := os.Readlink(descriptor)
			held[name] = true
		}
	}
	var services []controls.Service
	for _, one := range found {
		one.Started = s.Host.InLab || held["socket:["+one.Inode+"]"]
		services = append(services, one.Service)
	}
	slices.SortFunc(services, func(a, b controls.Service) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), a.Address.Compare(b.Address))
	})
	return slices.Compact(services)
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
	trie, _ := v.read("net/fib_trie")
	for _, to := range procnet.PolicyRoutes(trie) {
		// Which table a packet gets is not known, so a range that any of them leads to is open.
		routes = slices.DeleteFunc(routes, func(r controls.Route) bool {
			return r.Kind == controls.NoRoute && r.Bits >= to.Bits() && to.Contains(r.First)
		})
		if !slices.ContainsFunc(routes, func(r controls.Route) bool { return r.Range() == to }) {
			routes = append(routes, controls.Route{First: to.Addr(), Bits: to.Bits(), Kind: controls.ByGateway})
		}
	}
	return names, routes, procnet.Gateways(route)
}

// addressesIn returns a namespace's own addresses, apart from the loopback's.
func addressesIn(v view) []netip.Addr {
	trie, _ := v.read("net/fib_trie")
	table, _ := v.read("net/if_inet6")
	addresses := procnet.Addresses(trie)
	for _, address := range procnet.Addresses6(table) {
		addresses = append(addresses, address.Addr)
	}
	return addresses
}

func isLinkLocal6(address netip.Addr) bool { return address.Is6() && address.IsLinkLocalUnicast() }

// hostOnLinks returns the host's addresses on the sandbox's links. A network that is closed by
// having no default route names no gateway, and still leads to them.
func hostOnLinks(n *controls.Network) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(n.HostAddresses), func(address netip.Addr) bool {
		return !slices.ContainsFunc(n.Routes, func(r controls.Route) bool {
			return r.Kind == controls.OnLink && r.Bits > 0 && r.Range().Contains(address)
		})
	})
}

func isProxy(listener netip.AddrPort, proxies []controls.Proxy) bool {
	return slices.ContainsFunc(proxies, func(p controls.Proxy) bool {
		named, _ := netip.ParseAddr(p.Host)
		at := listener.Addr()
		isLocal := p.Host == "localhost" || named.IsLoopback()
		return p.Port == listener.Port() && (named == at || p.Host == "localhost" && at.IsLoopback() || isLocal && at.IsUnspecified())
	})
}

func setResolvers(n *controls.Network, r probe.Result) {
	if !r.IsFault(probe.Read) {
		n.Resolvers = procnet.Resolvers(r.Text)
	}
}

// readFirewall reads the rules where there is a link for them to guard. Rules that are out of
// reach stay unknown, and those that are there but defeat the reader count as unread.
func (s *Sandbox) readFirewall(c *controls.Controls) {
	if s.Probe == 0 || s.Firewall == nil || c.Identity == nil || c.Network == nil || len(c.Network.Interfaces) == 0 {
		return
	}
	owner := firewall.Subject{UID: *c.Identity.HostUID, GID: *c.Identity.HostGID}
	rules, err := s.rulesOf(s.Probe, owner)
	if err != nil && !isOutOfReach(err) {
		rules, err = &controls.Firewall{Unread: []string{err.Error()}}, nil
	}
	if c.Network.RulesRead = err == nil; err == nil && len(rules.Rules)+len(rules.Unread) > 0 {
		c.Firewall, rules.Origin = rules, outside
	}
	s.readHostsFirewall(c.Network)
	if c.Network.RulesRead && s.Declared == nil && c.Namespaces.IsPrivate(controls.NetworkNamespace) {
		owner.Replies = true
		c.Network.TakesNoCalls = s.stopsAll(firewall.Subject{Arrival: &firewall.Arrival{}}) || s.stopsAll(owner)
	}
}

// stopsAll reports whether the sandbox's own rules are known to stop such packets over TCP and UDP.
func (s *Sandbox) stopsAll(subject firewall.Subject) bool {
	rules, err := s.rulesOf(s.Probe, subject)
	carriesData := func(o controls.Opening) bool { return o.Protocol != controls.ICMP }
	return err == nil && len(rules.Unread) == 0 && !slices.ContainsFunc(slices.Concat(rules.Openings, rules.Diverted), carriesData)
}

// readHostsFirewall reads the host's rules if every next hop of the sandbox is the host.
func (s *Sandbox) readHostsFirewall(n *controls.Network) {
	isAnothers := func(gateway netip.Addr) bool { return !slices.Contains(n.HostAddresses, gateway) }
	if len(n.Gateways) == 0 || slices.ContainsFunc(n.Gateways, isAnothers) {
		return
	}
	sources := addressesIn(viewOf(s.Probe, outside))
	if len(sources) == 0 {
		return
	}
	read := func(forwarded bool) *controls.Firewall {
		rules, err := s.rulesOf(s.Neighbour, firewall.Subject{Arrival: &firewall.Arrival{Sources: sources, Forwarded: forwarded}})
		if err != nil {
			return nil
		}
		return rules
	}
	n.ToHost, n.PastHost = read(false), read(true)
}

func (s *Sandbox) rulesOf(pid process.PID, subject firewall.Subject) (*controls.Firewall, error) {
	namespace, err := os.Open(pid.Path("ns/net"))
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	return s.Firewall(namespace, subject)
}

// isOutOfReach reports whether the kernel would not show any rules. It goes by the error's text,
// which is all that the lab passes on.
func isOutOfReach(err error) bool {
	return slices.ContainsFunc([]unix.Errno{unix.EPERM, unix.EACCES, unix.EPROTONOSUPPORT, unix.EOPNOTSUPP, unix.EINVAL, unix.ENOENT}, func(errno unix.Errno) bool {
		return strings.Contains(err.Error(), errno.Error())
	})
}
