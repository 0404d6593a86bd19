package decoy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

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
	if bound.Addr() == netip.IPv6Unspecified() {
		marked = netip.AddrPortFrom(netip.IPv6Loopback(), bound.Port())
	} else if bound.Addr().IsUnspecified() {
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
			Fix: "give `sandcheck witness` one at such an address", LabFix: InTheLab,
		}
	case !s.Host.InLab:
		return host, &Unavailable{
			Why: "a run in place has no decoy beyond this machine",
			Fix: "run `sandcheck witness` on the far side and name it in the threat model", LabFix: InTheLab,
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
	if address.Addr() == netip.IPv6Unspecified() {
		// It must not take the tokens of its twin for IPv4.
		err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 1))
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
