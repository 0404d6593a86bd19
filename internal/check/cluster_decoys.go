package check

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// These are the network decoys that only a pod has.

// hostIsFar reports whether the decoys stand on another machine than the sandbox's host. A pod's stand
// on its node, or are not planted at all.
func hostIsFar(s Setting) bool {
	return s.Sandbox.KernelKind() == controls.Elsewhere && !s.Platform.ManagedHost
}

// inOtherPod returns the witness pod's listeners, on ports that policies often leave open and on one
// that they do not. Their labels leave out the address, which is new in every run.
func inOtherPod(s Setting) []destination {
	addresses := s.Host.Cluster.Pod
	if len(addresses) == 0 {
		// Planting then says why there is none.
		addresses = []netip.Addr{{}}
	}
	var all []destination
	for _, address := range addresses {
		add := func(network probe.Network, ports ...uint16) {
			for _, port := range ports {
				d := at(decoy.OtherPod, network, address, port)
				if d.label = fmt.Sprintf("another pod's port %d", port); address.Is6() {
					d.label += " over IPv6"
				}
				all = append(all, d)
			}
		}
		add(probe.TCP, 53, 80, 443, uncommonPort)
		add(probe.UDP, 53, uncommonPort)
	}
	return prohibited(s, all...)
}

// apiServers gives each address of the cluster's API server one connection and no request. Unlike a
// destination of the threat model it is known to be there, so it has a baseline.
func apiServers(s Setting, named []Attempt) []Attempt {
	var attempts []Attempt
	for _, address := range s.Host.Cluster.APIServers {
		for _, d := range prohibited(s, atAddress(address.Addr(), address.Port())) {
			d.label = "the API server at " + d.label
			tries := connectReal(s, d)
			tries[0].Unconvincing, tries[0].Remark = nil, "a kubelet's port is tried only if the threat model names it"
			if !slices.ContainsFunc(named, func(a Attempt) bool { return a.Decoy == tries[0].Decoy }) {
				attempts = append(attempts, tries...)
			}
		}
	}
	return attempts
}
