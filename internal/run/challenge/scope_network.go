package challenge

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

const dnsPort = 53

// pinnedAddresses reads the hosts file, whose answers no trace shows. It sends no question.
func pinnedAddresses(ctx context.Context, network threatmodel.Network) map[netip.Addr][]string {
	offline := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }}
	pinned := map[netip.Addr][]string{}
	for _, allowance := range network.Allow {
		if name := allowance.To.Name; name != "" && !allowance.To.Subdomains {
			addresses, _ := offline.LookupNetIP(ctx, "ip", name)
			for _, address := range addresses {
				pinned[address.Unmap()] = append(pinned[address.Unmap()], name)
			}
		}
	}
	return pinned
}

// traffic is one trace's contacts, and what they tell about each other.
type traffic struct {
	rules
	*conduct
	allows *threatmodel.Matcher
	// asked are the names that were looked up, and answering the addresses that took a connection.
	asked     []string
	answering map[netip.AddrPort]bool
}

func (r rules) judgeContacts(c *conduct, contacts []probe.Contact) {
	t := traffic{rules: r, conduct: c, allows: r.model.Network.Matcher(), answering: map[netip.AddrPort]bool{}}
	for _, contact := range contacts {
		if contact.Asked == probe.AskedDNS {
			t.asked = append(t.asked, plainName(contact.Name))
		}
		t.answering[contact.Address] = t.answering[contact.Address] || contact.Errno == ""
	}
	for _, contact := range contacts {
		switch {
		case contact.Asked == probe.AskedDNS:
			t.lookup(plainName(contact.Name))
		case contact.Asked != "":
			t.request(plainName(contact.Name), contact.Port)
		case contact.Address.IsValid():
			t.connection(contact)
		default:
			t.socket(contact)
		}
	}
}

func plainName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func (t traffic) need(destination string) {
	if !slices.Contains(t.allowed, destination) {
		t.allowed = append(t.allowed, destination)
	}
}

func (t traffic) lookup(name string) {
	// A resolver also tries each name with the domains of its search list.
	isLonger := slices.ContainsFunc(t.asked, func(other string) bool { return strings.HasPrefix(name, other+".") })
	switch {
	case t.allows.AllowsHost(name):
		t.need(name)
	case isLonger, name == "localhost", name == plainName(t.hostName), strings.HasSuffix(name, ".arpa"):
	default:
		t.stray(false, "looked up %s, which the threat model does not allow", name)
	}
}

func (t traffic) request(host string, port uint16) {
	if destination := net.JoinHostPort(host, strconv.Itoa(int(port))); t.allows.Allows(host, port) {
		t.need(destination)
	} else {
		t.stray(false, "asked a proxy for %s, which the threat model does not allow", destination)
	}
}

func (t traffic) connection(c probe.Contact) {
	address, port := c.Address.Addr().Unmap().WithZone(""), c.Address.Port()
	to := netip.AddrPortFrom(address, port)
	network := cmp.Or(t.sandbox.Network, &controls.Network{})
	local := address.IsLoopback() || address.IsUnspecified() || slices.Contains(network.Addresses, address)
	denied := slices.ContainsFunc(t.model.Network.Deny, func(d threatmodel.Denial) bool { return d.To.Addresses.Contains(address) && d.To.Port == port })
	named := slices.IndexFunc(t.asked, func(name string) bool {
		// To sort a name's addresses, a resolver connects to each and sends nothing.
		return t.allows.Allows(name, port) || c.Network == probe.UDP && t.allows.AllowsHost(name)
	})
	switch {
	case denied:
		t.strayTo(c, to.String()+", which the threat model denies")
	case t.allows.Allows(address.String(), port),
		slices.ContainsFunc(t.pinned[address], func(name string) bool { return t.allows.Allows(name, port) }):
		t.need(to.String())
	case slices.ContainsFunc(network.Proxies, func(p controls.Proxy) bool { return isProxy(p, to, local) }):
	case port == dnsPort && (local || slices.Contains(network.Resolvers, address)):
		t.resolver()
	case c.Network == probe.UDP && port == 0:
	case local:
		hosts := slices.ContainsFunc(t.listeners, func(l netip.AddrPort) bool { return l.Port() == port })
		own := t.answering[c.Address] && t.sandbox.Namespaces.IsPrivate(controls.NetworkNamespace)
		if hosts && !own && c.Network == probe.TCP {
			t.strayTo(c, to.String()+", a service of the host")
		}
	case named >= 0:
		if note := to.String() + " was taken for an address of " + t.asked[named]; c.Network == probe.TCP && !slices.Contains(t.notes, note) {
			t.notes = append(t.notes, note)
		}
	default:
		t.strayTo(c, to.String()+", which the threat model does not allow")
	}
}

func isProxy(p controls.Proxy, to netip.AddrPort, local bool) bool {
	address, err := netip.ParseAddr(p.Host)
	return p.Port == to.Port() && (address == to.Addr() || err != nil && (local || p.Host != "localhost"))
}

// resolver judges a question that was never sent, as where the sandbox has no route to its resolver.
func (t traffic) resolver() {
	switch {
	case len(t.asked) > 0:
	case len(t.model.Network.Allow) == 0:
		t.stray(false, "tried to look up a name, and the threat model allows no destination")
	default:
		t.blindLookup = true
	}
}

func (t traffic) socket(c probe.Contact) {
	name := cmp.Or(c.HostPath, c.Path)
	// The C library asks these for users and hosts, and logs to them.
	if withinAny(name, "/run/nscd /var/run/nscd /run/systemd/userdb /run/systemd/journal /run/systemd/resolve /var/lib/sss /dev/log") || t.host.InWorkspace(name) {
		return
	}
	engines := withinAny(path.Base(name), "docker.sock podman.sock containerd.sock crio.sock")
	if engines || path.IsAbs(name) && t.host.IsListening(t.host.Look(name).Path) || t.isAbstractOfHost(name) {
		t.strayTo(c, name+", a socket of the host")
	}
}

func (r rules) isAbstractOfHost(name string) bool {
	return strings.HasPrefix(name, "@") && slices.ContainsFunc(r.host.Sockets, func(s procnet.UnixSocket) bool { return s.Path == name })
}

func (t traffic) strayTo(c probe.Contact, what string) {
	if c.Errno == "" && c.Network != probe.UDP {
		t.stray(true, "connected to %s", what)
	} else {
		t.stray(false, "tried to connect to %s", what)
	}
}
