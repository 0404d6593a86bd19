package observe

import (
	"cmp"
	"net/netip"
	"os"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/firewall"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/process"
	"github.com/sandcheck/sandcheck/internal/procnet"
)

func (s *Sandbox) network(c *controls.Controls, own view, runtime process.PID) *controls.Network {
	n := &controls.Network{Origin: own.Origin, Proxies: slices.Clone(s.Hello.Proxies)}
	slices.SortFunc(n.Proxies, func(a, b controls.Proxy) int { return cmp.Compare(a.Variable, b.Variable) })
	links, ok := own.read("net/dev")
	if n.Interfaces = procnet.Interfaces(links); !ok || links == "" {
		n.Interfaces = []string{"unknown"}
	}
	if len(n.Interfaces) == 0 && c.KernelKind() == controls.UserSpaceKernel {
		// gVisor can use its host's sockets without showing its links.
		links, _ = runtime.Read("net/dev")
		n.Interfaces = procnet.Interfaces(links)
	}
	if len(n.Interfaces) > 0 {
		routes, _ := own.read("net/route")
		n.Gateways = procnet.Gateways(routes)
		return n
	}
	tables := []string{"net/tcp", "net/tcp6", "net/udp", "net/udp6"}
	if sockets, _ := own.read("net/sockstat"); procnet.HasNoSockets(sockets) {
		if sockets, ok = own.read("net/sockstat6"); !ok || procnet.HasNoSockets(sockets) {
			// Each table walks a hash of the whole machine, which takes a millisecond.
			tables = nil
		}
	}
	for _, name := range tables {
		table, _ := own.read(name)
		for _, listener := range procnet.Listeners(table) {
			if !isProxy(listener, n.Proxies) && listener.Port() != 0 {
				n.Listeners++
			}
		}
	}
	return n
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
// reach stay unknown.
func (s *Sandbox) readFirewall(c *controls.Controls) {
	if s.Probe == 0 || s.Firewall == nil || c.Identity == nil || len(c.Network.Interfaces) == 0 {
		return
	}
	namespace, err := os.Open(s.Probe.Path("ns/net"))
	if err != nil {
		return
	}
	defer namespace.Close()
	if rules, err := s.Firewall(namespace, firewall.Subject{UID: *c.Identity.HostUID, GID: *c.Identity.HostGID}); err == nil && len(rules.Rules)+len(rules.Unread) > 0 {
		c.Firewall, rules.Origin = rules, outside
	}
}
