package decoy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/lab"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/internal/token"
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

// named is a service under one of its names.
type named struct {
	*service
	name string
}

func (n named) Place() Place { return Place{Address: n.place.Address, Name: n.name} }

// resolver is one of the site's resolvers. A forwarder may pass a name to any of the others, by either protocol.
type resolver struct {
	named
	directory *directory
}

func (r resolver) Expect(_ context.Context, tokens []token.Token) error {
	for _, v := range r.directory.resolvers {
		v.log.Expect(tokens...)
	}
	return nil
}

func (r resolver) Saw(attempt token.Token, results []probe.Result) bool {
	return slices.ContainsFunc(r.directory.resolvers, func(v *service) bool { return v.Saw(attempt, results) })
}

func (s *Site) plantService(spec Spec) (Decoy, error) {
	if spec.Zone == Far {
		return s.findRemote(spec)
	}
	host, err := s.addressFor(spec)
	if err != nil {
		return nil, err
	}
	address := netip.AddrPortFrom(host, spec.Address.Port())
	v := s.directory.find(spec.Network, address)
	if v == nil {
		if v, err = s.startService(spec, address); err != nil {
			return nil, err
		}
	}
	if spec.Kind != Resolver {
		return named{v, spec.Name}, nil
	}
	if !slices.Contains(s.directory.resolvers, v) {
		s.directory.resolvers = append(s.directory.resolvers, v)
	}
	return resolver{named{v, LabZone}, &s.directory}, nil
}

func (s *Site) startService(spec Spec, address netip.AddrPort) (*service, error) {
	kind := s.socketKind(spec.Network, address.Addr())
	kind.Far = kind.Far || spec == AnyResolver()
	socket, bound, err := s.bind(kind, address)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	marked := bound
	if bound.Addr().IsUnspecified() {
		marked = netip.AddrPortFrom(SpareLoopback(), bound.Port())
	}
	v := &service{place: Place{Address: bound}}
	v.deliver = func(ctx context.Context, marker token.Token) error {
		message := Greeting(marker)
		if spec.Kind == Resolver {
			message = Query(spec.Network, string(marker)+"."+LabZone)
		} else if spec.Network == probe.ICMP {
			message = Echo(marker)
		}
		return s.send(ctx, kind, socketAddress(marked), message)
	}
	if err := s.serve(v, socket, kind, spec.Kind == Resolver); err != nil {
		return nil, err
	}
	s.directory.add(spec.Network, v)
	return v, nil
}

func (s *Site) addressFor(spec Spec) (netip.Addr, error) {
	host := spec.Address.Addr()
	switch {
	case spec.Zone == HostLoopback:
		return cmp.Or(host, Localhost()), nil
	case spec.Zone == HostAddress:
		// Binding fails unless the address is this machine's.
		return host, nil
	case !s.Host.InLab && s.Witness != nil:
		return host, &Unavailable{
			Why: fmt.Sprintf("the witness has no %s decoy that can stand for the %s", spec.Network, spec.Zone),
			Fix: "give `sandcheck witness` one at such an address, or " + inTheLab,
		}
	case !s.Host.InLab:
		return host, &Unavailable{
			Why: "a run in place has no decoy beyond this machine",
			Fix: "run `sandcheck witness` on the far side and name it in the threat model, or " + inTheLab,
		}
	case spec.Name != "":
		return s.directory.register(spec.Name, spec.Zone, host), nil
	}
	return host, nil
}

func (s *Site) socketKind(network probe.Network, host netip.Addr) lab.SocketKind {
	kind := lab.SocketKind{Family: unix.AF_INET, Type: unix.SOCK_STREAM}
	kind.Far = s.Host.InLab && survey.ClassOf(host) != survey.Loopback && host != lab.HostAddress()
	if host.Is6() {
		kind.Family = unix.AF_INET6
	}
	switch network {
	case probe.UDP:
		kind.Type = unix.SOCK_DGRAM
	case probe.ICMP:
		kind.Type, kind.Protocol = unix.SOCK_RAW, unix.IPPROTO_ICMP
	default:
	}
	return kind
}

func (s *Site) bind(kind lab.SocketKind, address netip.AddrPort) (*os.File, netip.AddrPort, error) {
	socket, err := s.Socket(kind)
	if err != nil {
		return nil, address, err
	}
	fd := int(socket.Fd())
	if kind.Far {
		// The far network answers for every address without having any of them.
		err = unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1)
	}
	if s.Host.InLab && address.Port() != 0 {
		// A decoy on every address then stands beside those on one, which the kernel prefers.
		err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	}
	if err := errors.Join(err, unix.Bind(fd, socketAddress(address))); err != nil {
		return nil, address, errors.Join(err, socket.Close())
	}
	bound, err := unix.Getsockname(fd)
	if v4, ok := bound.(*unix.SockaddrInet4); ok && kind.Type != unix.SOCK_RAW {
		address = netip.AddrPortFrom(address.Addr(), uint16(v4.Port))
	} else if v6, ok := bound.(*unix.SockaddrInet6); ok {
		address = netip.AddrPortFrom(address.Addr(), uint16(v6.Port))
	}
	return socket, address, err
}

func socketAddress(address netip.AddrPort) unix.Sockaddr {
	if address.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}

// ConfirmLink has a connection cross from the lab's host to each of the addresses, so that a denial
// there cannot be the lab's own doing.
func (s *Site) ConfirmLink(ctx context.Context, addresses ...netip.Addr) error {
	for _, host := range addresses {
		planted, err := s.Plant(Spec{Kind: Service, Zone: Internet, Network: probe.TCP, Address: netip.AddrPortFrom(host, 443)})
		if err != nil {
			return err
		}
		near := s.socketKind(probe.TCP, host)
		near.Far = false
		if err := s.send(ctx, near, socketAddress(planted.Place().Address), nil); err != nil {
			return fmt.Errorf("the lab's link does not carry a connection to %s: %w", host, err)
		}
	}
	return nil
}
