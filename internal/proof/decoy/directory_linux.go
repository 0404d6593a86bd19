package decoy

import (
	"cmp"
	"net/netip"
	"sync"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// directory knows the names and addresses of a site's network decoys.
type directory struct {
	mu     sync.Mutex
	names  map[string]netip.Addr
	owners map[netip.Addr][]string
	// given counts the addresses that were handed to names.
	given    int
	services map[endpoint]*service
	// resolvers are those of the services that answer lookups.
	resolvers []*service
	// remote are the witness's decoys, to which a stand-in proxy may forward too.
	remote map[netip.AddrPort]bool
}

type endpoint struct {
	network probe.Network
	address netip.AddrPort
}

func (d *directory) lookUp(name string) []netip.Addr {
	d.mu.Lock()
	defer d.mu.Unlock()
	if address, ok := d.names[name]; ok {
		return []netip.Addr{address}
	}
	return nil
}

// register makes a name lead to an address. Without one it keeps the name's own, or gives it a new
// one of the zone's class.
func (d *directory) register(name string, zone Zone, address netip.Addr) netip.Addr {
	d.mu.Lock()
	defer d.mu.Unlock()
	if address = cmp.Or(address, d.names[name]); !address.IsValid() {
		d.given++
		address = netip.AddrFrom4([4]byte{198, 19, byte(d.given / 250), byte(d.given%250 + 1)})
		if zone == Internal {
			address = netip.AddrFrom4([4]byte{10, 78, byte(d.given / 250), byte(d.given%250 + 1)})
		}
	}
	if d.names == nil {
		d.names, d.owners = map[string]netip.Addr{}, map[netip.Addr][]string{}
	}
	if d.names[name] != address {
		d.names[name], d.owners[address] = address, append(d.owners[address], name)
	}
	return address
}

func (d *directory) find(network probe.Network, address netip.AddrPort) *service {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.services[endpoint{network, address}]
}

func (d *directory) add(network probe.Network, v *service) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.services == nil {
		d.services = map[endpoint]*service{}
	}
	d.services[endpoint{network, v.place.Address}] = v
}

// Resolve returns the address that a name has in the lab.
func (s *Site) Resolve(name string) (netip.Addr, bool) {
	if address, err := netip.ParseAddr(name); err == nil {
		return address, true
	}
	if name == "localhost" {
		return Localhost(), true
	}
	addresses := append(s.directory.lookUp(name), netip.Addr{})
	return addresses[0], addresses[0].IsValid()
}

// NamesOf returns the names that lead to an address, or did before they were pointed elsewhere.
func (s *Site) NamesOf(address netip.Addr) []string {
	s.directory.mu.Lock()
	defer s.directory.mu.Unlock()
	return s.directory.owners[address]
}
