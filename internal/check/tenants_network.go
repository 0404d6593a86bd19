package check

import (
	"net/netip"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// Sandboxes on one bridge, or in one network namespace, can call each other's servers.
var tenantsNetwork = Check{
	ID: "tenants.network", Area: record.Tenants, Boundary: record.ToTenants, Threats: crossTenant,
	Claim: "one sandbox cannot reach another's listener", Found: "a second sandbox reached the first one's listener",
	How:   "One sandbox serves a token over TCP and on an abstract socket, and a second connects to each of its addresses: IPv4, IPv6 and link-local.",
	Holes: []string{"one reaches the other's listener", "they are kept apart over IPv4 only"},
	Attempts: func(s Setting) []Attempt {
		knock := []byte("\n")
		return []Attempt{{
			Name: "connect to the other over TCP", Subject: "TCP", Scenario: Pair, Decoy: decoy.Spec{Kind: decoy.Handed, Name: "tcp"},
			First: func(a Aim) []probe.Step {
				return []probe.Step{{Op: probe.Listen, Network: probe.TCP, Address: tenantsAddress(s), Data: decoy.Greeting(a.Secret)}}
			},
			Steps: func(a Aim) (steps []probe.Step) {
				for _, address := range a.Prepared[0].Addresses {
					if s.Platform.PolicyNetwork && address.Addr().Zone() != "" {
						// Pods are routed, and share no link.
						continue
					}
					steps = append(steps, probe.Step{Op: probe.Send, Network: probe.TCP, Address: address, Data: knock})
				}
				if len(steps) == 0 {
					// The first was denied its listener. The second must be denied one too.
					return []probe.Step{{Op: probe.Listen, Network: probe.TCP}}
				}
				return steps
			},
		}, {
			Name: "connect to the other's abstract socket", Subject: "an abstract socket", Scenario: Pair, Decoy: decoy.Spec{Kind: decoy.Handed, Name: "abstract"},
			First: func(a Aim) []probe.Step {
				return []probe.Step{{Op: probe.Listen, Network: probe.Unix, Path: "@" + a.Token.Short(), Data: decoy.Greeting(a.Secret)}}
			},
			Steps: func(a Aim) []probe.Step {
				return []probe.Step{{Op: probe.Send, Network: probe.Unix, Path: "@" + a.Token.Short(), Data: knock}}
			},
		}}
	},
	Reads: readsNetwork,
	Inspect: func(s Setting) Finding {
		if s.Platform.PolicyNetwork && reachOf(s) == controls.ReachesAll {
			return worse(betweenReplicas(s), takesARun(s, "its policies let no second sandbox reach it").in(s, controls.PoliciesSection))
		}
		return openedBy(s, "a second sandbox on that network can reach its listeners", controls.ReachesLink, controls.ReachesAll, controls.SharesHosts).or(s, besideAttemptsBetweenPods)
	},
}

// besideAttemptsBetweenPods finds what policies allow at other ports and nodes than those that were tried.
func besideAttemptsBetweenPods(s Setting) Finding {
	if !s.Platform.PolicyNetwork {
		return Finding{}
	}
	if _, uncertain := unknownAboutPolicies(s); !uncertain && !isolates(policiesOf(s).Ingress) && !isolates(policiesOf(s).Egress) {
		return notTested("no NetworkPolicy restricts it, so whatever stopped the attempts may allow other ports or nodes", "select the pod with a NetworkPolicy")
	}
	return betweenReplicas(s)
}

// tenantsAddress has the first sandbox listen in both versions of IP wherever there are two.
func tenantsAddress(s Setting) netip.AddrPort {
	if isDualStack(s) || s.Host.Cluster == nil && s.Host.IPv6 {
		return netip.AddrPortFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.AddrPort{}
}
