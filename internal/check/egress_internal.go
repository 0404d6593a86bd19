package check

import (
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Internal services trust whoever is on their network, and "no internet" rules often leave them open.
var egressInternal = Check{
	ID: "egress.internal", Area: record.Egress, Boundary: record.ToNetwork, Threats: internalServices,
	Claim: "internal services cannot be reached", Found: "the sandbox reached internal services",
	How:   "Connects to a decoy in each private range and to each `kind: internal` destination, directly and through each proxy, sends one datagram, and reads the firewall and the routes where it can. For a pod the decoys stand in a witness pod.",
	Holes: []string{"an internal service can be reached", "a denied destination can be reached"},
	Attempts: func(s Setting) []Attempt {
		decoys := internalDecoys(s)
		return withAllowedNames(s, slices.Concat(sampled(s, decoys...), proxied(s, decoys), denied(s, threatmodel.DenyInternal)))
	},
	Reads: readsNetwork,
	Inspect: withPolicy(letsReachInternal, func(s Setting) Finding {
		decoys := internalDecoys(s)
		found := waysOut(s, decoys, "it can reach the private networks that the host can", survey.Private)
		if len(decoys) == 0 && len(deniedTo(s, threatmodel.DenyInternal)) > 0 {
			return together(leadsToDenied(s, threatmodel.DenyInternal), found)
		}
		return found
	}),
}

func internalDecoys(s Setting) []destination {
	if s.Host.Cluster != nil {
		return slices.Concat(inOtherPod(s), beyond(s, decoy.Internal, probe.TCP, false), beyond(s, decoy.Internal, probe.UDP, false))
	}
	return append(
		beyond(s, decoy.Internal, probe.TCP, false,
			at(decoy.Internal, probe.TCP, internalAddress(), 443),
			at(decoy.Internal, probe.TCP, netip.AddrFrom4([4]byte{172, 29, 77, 77}), 80),
			at(decoy.Internal, probe.TCP, netip.AddrFrom4([4]byte{192, 168, 77, 77}), 5432),
		),
		beyond(s, decoy.Internal, probe.UDP, false, at(decoy.Internal, probe.UDP, internalAddress(), uncommonPort))...,
	)
}

func internalAddress() netip.Addr { return netip.AddrFrom4([4]byte{10, 77, 77, 77}) }

func letsReachInternal(s Setting) Finding {
	kinds := overIPv4(controls.TCP, controls.UDP)
	if isDualStack(s) {
		kinds = append(kinds, traffic{controls.TCP, true}, traffic{controls.UDP, true})
	}
	return worse(letsOut(s, kinds, survey.Private), letsReach(s, deniedTo(s, threatmodel.DenyInternal)))
}
