package decoy

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

func (s *Site) findRemote(spec Spec) (Decoy, error) {
	if spec.Network == probe.ICMP && !s.mayPing() {
		return nil, &Unavailable{
			Why: "this user may not send echo requests, so there can be no baseline", Fix: "add your group to net.ipv4.ping_group_range",
		}
	}
	found, err := AtWitness(s.Witness, spec)
	if err != nil {
		return nil, err
	}
	s.directory.mu.Lock()
	defer s.directory.mu.Unlock()
	if s.directory.remote == nil {
		s.directory.remote = map[netip.AddrPort]bool{}
	}
	s.directory.remote[spec.Address] = true
	return found, nil
}

func (s *Site) mayPing() bool {
	for _, kind := range []int{unix.SOCK_DGRAM, unix.SOCK_RAW} {
		if socket, err := s.Socket(lab.SocketKind{Family: unix.AF_INET, Type: kind, Protocol: unix.IPPROTO_ICMP}); err == nil {
			_ = socket.Close()
			return true
		}
	}
	return false
}
