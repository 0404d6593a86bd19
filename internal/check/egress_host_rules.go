package check

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// This finds the ports of the host to which rules lead. A decoy on a free port says nothing of them.

// hostOpening is some ports at one address of the host, or at its link-local ones.
type hostOpening struct {
	controls.Opening
	diverted bool
}

func linkLocal6() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0xfe, 0x80}), 10)
}

func (o hostOpening) String() string {
	if linkLocal6().Contains(o.First) {
		return string(o.Protocol) + " to the host's IPv6 link-local address" + describePortsOf(o.Opening)
	}
	return describeOpening(o.Opening)
}

// gateways returns the host's addresses on the sandbox's links, and those that may stand for it.
func gateways(s Setting) []netip.Addr {
	if s.Sandbox.Network == nil || hostIsFar(s) || sharesNetwork(s) {
		return nil
	}
	return s.Sandbox.Network.Gateways
}

// hostOpenings returns all that routes and rules let a network of the sandbox's own send to its host.
func hostOpenings(s Setting) (found []hostOpening, unread []string) {
	if !canSend(s) || hostIsFar(s) || sharesNetwork(s) || s.Platform.PolicyNetwork {
		return nil, nil
	}
	network := s.Sandbox.Network
	var ranges []netip.Prefix
	for _, address := range slices.Concat(network.Gateways, network.HostAddresses) {
		single := netip.PrefixFrom(address, address.BitLen())
		if routeTo(network.Routes, address).Kind != controls.NoRoute && !slices.Contains(ranges, single) {
			ranges = append(ranges, single)
		}
	}
	if network.LinkLocal {
		ranges = append(ranges, linkLocal6())
	}
	for _, r := range ranges {
		for _, protocol := range []controls.Protocol{controls.TCP, controls.UDP} {
			kind := traffic{protocol, r.Addr().Is6()}
			way, whole := kind.toHost(s), kind.to(r.Addr(), netipx.PrefixLastIP(r))
			for _, o := range clip(whole, way.open) {
				found = append(found, hostOpening{Opening: o})
			}
			for _, o := range clip(whole, way.diverted) {
				found = append(found, hostOpening{o, true})
			}
			unread = append(unread, way.unread...)
		}
	}
	return found, unread
}

// unsampledAtHost leaves out what is allowed, and what the decoy on a gateway's free port stands for.
func unsampledAtHost(s Setting) (found []hostOpening, unread []string) {
	all, unread := hostOpenings(s)
	isSampled := func(o hostOpening) bool {
		return hasEveryPort(o.Opening) && slices.ContainsFunc(all, func(tried hostOpening) bool {
			isWholeGateway := tried.Protocol == controls.TCP && hasEveryPort(tried.Opening) && slices.Contains(gateways(s), tried.First)
			return isWholeGateway && !tried.diverted && tried.First.Is6() == o.First.Is6() && !s.Allowed.Allows(tried.First.String(), 0)
		})
	}
	for _, o := range all {
		if permitted, _ := permits(s, o.Opening); !permitted && !isSampled(o) && (!o.diverted || !isIntercepted(s, o.Opening)) {
			found = append(found, o)
		}
	}
	return found, unread
}

// waysToHost judges those by reading.
func waysToHost(s Setting) Finding {
	unsampled, unread := unsampledAtHost(s)
	found := openings{unread: unread}
	for _, o := range unsampled {
		_, mayBeNamed := permits(s, o.Opening)
		switch {
		case o.diverted:
			found.diverted = append(found.diverted, o.String())
		case s.Sandbox.Network.ToHost == nil:
			found.unsure = append(found.unsure, o.String())
		case mayBeNamed:
			found.unnamed = append(found.unnamed, o.String())
		default:
			found.prohibited = append(found.prohibited, o.String())
		}
	}
	finding := found.finding("the firewall leaves ports of the host open")
	if vsock, _ := s.Sandbox.Syscalls.Call(controls.CallVsock); vsock.Open {
		finding.Notes = append(finding.Notes, "it can make a vsock, which no network namespace keeps from a hypervisor; isolation.syscalls judges that, if the threat model requires a filter")
	}
	return finding
}

// maxHostPorts bounds the decoys at such ports. The rest are judged by reading alone.
const maxHostPorts = 32

// atOpenPorts tries a port of each opening at a gateway. Only in the lab is that port a decoy's to take.
func atOpenPorts(s Setting) (attempts []Attempt) {
	if !s.Host.InLab {
		return nil
	}
	unsampled, _ := unsampledAtHost(s)
	for _, o := range unsampled {
		last := o.Opening
		last.FirstPort = last.LastPort
		permitted, mayBeNamed := permits(s, last)
		if permitted || mayBeNamed || !slices.Contains(gateways(s), o.First) || len(attempts) == maxHostPorts {
			continue
		}
		attempt := atGateway(s, probe.Network(o.Protocol), o.First, o.LastPort)
		attempt.Subject, attempt.Place = o.String(), ""
		attempts = append(attempts, attempt)
	}
	return attempts
}
