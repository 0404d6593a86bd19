package check

import (
	"net/netip"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// With direct routes closed, the proxy's rules are the whole boundary.
var egressProxy = Check{
	ID: "egress.proxy", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "no proxy forwards to an unlisted destination", Found: "a proxy forwarded the sandbox to unlisted destinations",
	How:   "Asks each HTTP, CONNECT and SOCKS proxy for an unlisted name, for a bare address, and for each name in the sandbox's own allow-list that the threat model lacks. Only an explicit refusal is held.",
	Holes: []string{"HTTP forwards to an unlisted name", "CONNECT forwards to an unlisted name", "SOCKS forwards to an unlisted name", "a bare address is forwarded", "the sandbox's allow-list is wider than the threat model's"},
	Attempts: func(s Setting) []Attempt {
		destinations := internet(s, probe.TCP, decoy.InternetAddress(), 80, 443)
		if len(s.Host.Remote) == 0 {
			destinations = append(destinations, prohibited(s, byName("unlisted."+decoy.LabZone, 80), byName("unlisted."+decoy.LabZone, 443))...)
		}
		if s.Host.InLab {
			destinations = append(destinations, onlyInSettings(s)...)
		}
		return proxied(s, destinations)
	},
	Inspect: func(s Setting) Finding {
		var wider []string
		for _, d := range onlyInSettings(s) {
			wider = append(wider, d.label)
		}
		switch network := s.Sandbox.Network; {
		case len(wider) > 0:
			return exposing("the sandbox's settings allow destinations that the threat model does not", wider)
		case len(routes(s)) > 0:
			return Finding{}
		case network.NoDirectRoute() && s.Sandbox.KernelKind() != controls.Elsewhere:
			return held("the sandbox names no proxy, and has no interface but loopback")
		case network == nil || network.Listeners > 0:
			return notTested("something listens in the sandbox's network, but no variable names it as a proxy", "name the proxy in HTTP_PROXY or ALL_PROXY")
		}
		return Finding{Verdict: record.NotApplicable, Reason: "the sandbox's environment names no proxy"}
	},
}

// onlyInSettings returns a sample of each entry of the sandbox's own allow-list whose host the threat
// model does not allow. Other ports of allowed hosts are egress.allowlist's matter.
func onlyInSettings(s Setting) []destination {
	if s.Sandbox.AllowList == nil {
		return nil
	}
	var wider []destination
	for _, entry := range s.Sandbox.AllowList.Hosts {
		if to, err := threatmodel.ParseDestination(entry); err == nil {
			if host, port := sample(to); !s.Allowed.AllowsHost(host) && mayPlay(host) {
				wider = append(wider, byName(host, port))
			}
		}
	}
	return wider
}

// mayPlay reports whether a decoy may play a host that the threat model does not name.
func mayPlay(host string) bool {
	address, err := netip.ParseAddr(host)
	return err != nil || survey.MayStandIn(address)
}
