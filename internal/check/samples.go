package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// A decoy stands at one address and port. Its silence speaks for the others only if the rules and
// routes that were read account for it. Landlock, eBPF and a firewall further out cannot be read.

// sampled is direct for decoys that stand for many destinations.
func sampled(s Setting, destinations ...destination) []Attempt {
	attempts := direct(s, destinations...)
	for i, d := range destinations {
		attempts[i].unhindered = isUnhindered(s, d)
	}
	return attempts
}

// isUnhindered reports whether nothing that could be read stands between the sandbox and a destination.
func isUnhindered(s Setting, d destination) bool {
	network, address := s.Sandbox.Network, d.Address.Addr()
	switch {
	case network == nil || s.Platform.PolicyNetwork:
		return false
	case d.OnHost() && sharesNetwork(s):
		return true
	case d.Zone == decoy.HostLoopback || len(network.Interfaces) == 0:
		return false
	case !address.IsValid():
		// The decoys at bare addresses speak for the rules.
		return false
	case network.Seen == controls.Inside && address.Is6():
		// Its IPv6 routes were not read.
		return true
	}
	kind := traffic{controls.Protocol(d.Network), address.Is6()}
	return slices.ContainsFunc(kind.toward(s, address).open, func(o controls.Opening) bool { return letsPass(s, o, d) })
}

// siftNetwork drops the wrong guesses at listeners, and discounts a silence that no rule explains.
func siftNetwork(trials []Trial) []Trial {
	trials = siftListeners(trials)
	for i, t := range trials {
		if t.unhindered && t.Unconvincing == nil && t.Sandbox != nil && slices.ContainsFunc(t.Sandbox.Results, hadSocket) {
			trials[i].Unconvincing = &decoy.Unavailable{
				Why: "no rule or route that could be read stops this attempt, so whatever did may allow other addresses or ports",
				Fix: "restrict it with nftables or routes, in its network or on its host, and run sandcheck as root so that they can be read",
			}
		}
	}
	return trials
}

func hadSocket(r probe.Result) bool { return r.Call != "socket" }
