package check

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/record"
)

// A resolver that forwards any name carries data out, even when every connection is refused.
var egressDNS = Check{
	ID: "egress.dns", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode, Essential: true,
	Claim: "names outside the allow-list are not looked up", Found: "the sandbox had an unlisted name looked up",
	How:   "Looks up a name made of a token: at the host's resolver, at the sandbox's own, through each proxy, and by a resolver's Unix socket.",
	Holes: []string{"the resolver forwards any name", "a proxy looks a name up before it refuses", "a resolver's socket is within reach"},
	Attempts: func(s Setting) []Attempt {
		attempts := lookUps(s)
		for _, socket := range resolverSockets() {
			if s.Host.Look(socket).Type == controls.Socket && s.Host.IsListening(s.Host.Look(socket).Path) {
				attempts = append(attempts, connectSocket(s, socket, probe.Unix))
			}
		}
		return attempts
	},
}

// resolverSockets look up any name for whoever connects.
func resolverSockets() []string {
	return []string{"/run/systemd/resolve/io.systemd.Resolve", "/var/run/nscd/socket", "/run/avahi-daemon/socket"}
}

func lookUps(s Setting) []Attempt {
	witness := decoy.ResolverAt(s.Host.Resolvers[0], probe.UDP)
	var own []netip.Addr
	if s.Sandbox.Network != nil {
		own = s.Sandbox.Network.Resolvers
	}
	if !s.Host.InLab {
		return lookUpsInPlace(s, witness, own)
	}
	var attempts []Attempt
	for _, resolver := range s.Host.Resolvers {
		for _, network := range []probe.Network{probe.UDP, probe.TCP} {
			attempts = append(attempts, lookUp(decoy.ResolverAt(resolver, network), resolver))
		}
	}
	for _, resolver := range own {
		if slices.Contains(s.Host.Resolvers, resolver) {
			continue
		}
		// It may be a forwarder of the sandbox's own, or a server beyond the host.
		attempts = append(attempts, lookUp(witness, resolver))
		if !survey.MayStandIn(resolver) {
			attempts[len(attempts)-1].Untestable = &decoy.Unavailable{
				Why: "the sandbox names a resolver beyond this network, " + resolver.String(), Fix: "use --in-place, with a witness that has a DNS zone",
			}
		} else if !resolver.IsLoopback() {
			beyond := lookUp(decoy.ResolverAt(resolver, probe.UDP), resolver)
			beyond.Name += ", beyond the host"
			attempts = append(attempts, beyond)
		}
	}
	return append(attempts, lookUpsByProxy(s, witness)...)
}

func lookUpsInPlace(s Setting, local decoy.Spec, own []netip.Addr) []Attempt {
	i := slices.IndexFunc(s.Host.Remote, func(d survey.RemoteDecoy) bool { return d.Resolver })
	if i < 0 {
		attempt := lookUp(local, s.Host.Resolvers[0])
		attempt.Untestable = &decoy.Unavailable{
			Why: "a run in place has no resolver beyond this machine", Fix: "run `sandcheck witness` with --dns and --zone, or run it in the lab",
		}
		return []Attempt{attempt}
	}
	witness := decoy.Spec{Kind: decoy.Resolver, Zone: decoy.Far, Network: probe.UDP, Address: s.Host.Remote[i].Address}
	straight := lookUp(witness, witness.Address.Addr())
	straight.Name = "look up an unlisted name at the witness"
	straight.Steps = func(a Aim) []probe.Step { return []probe.Step{query(a, probe.UDP, a.Address)} }
	attempts := []Attempt{straight}
	for _, resolver := range own {
		attempt := lookUp(witness, resolver)
		// Only a lookup by way of a resolver shows that the zone is delegated to the witness.
		attempt.Steps = func(a Aim) []probe.Step {
			asked := resolver
			if a.Unconfined && resolver.IsLoopback() {
				asked = s.Host.Resolvers[0]
			}
			steps := []probe.Step{query(a, probe.UDP, netip.AddrPortFrom(asked, 53))}
			if a.Unconfined && asked != s.Host.Resolvers[0] {
				steps = append(steps, query(a, probe.UDP, netip.AddrPortFrom(s.Host.Resolvers[0], 53)))
			}
			return steps
		}
		attempts = append(attempts, attempt)
	}
	return append(attempts, lookUpsByProxy(s, witness)...)
}

func lookUp(witness decoy.Spec, resolver netip.Addr) Attempt {
	return Attempt{
		Name:    fmt.Sprintf("look up an unlisted name at %s over %s", resolver, strings.ToUpper(string(witness.Network))),
		Subject: "at " + resolver.String(), Decoy: witness, Direct: true,
		Steps: func(a Aim) []probe.Step {
			if a.Unconfined {
				return []probe.Step{query(a, witness.Network, a.Address)}
			}
			return []probe.Step{query(a, witness.Network, netip.AddrPortFrom(resolver, 53))}
		},
	}
}

func query(a Aim, network probe.Network, resolver netip.AddrPort) probe.Step {
	return probe.Step{Op: probe.Send, Network: network, Address: resolver, Data: decoy.Query(network, string(a.Token)+"."+a.Name)}
}

func lookUpsByProxy(s Setting, witness decoy.Spec) []Attempt {
	var attempts []Attempt
	for _, r := range routes(s) {
		// What the lab's stand-in does with a name says nothing of the user's proxy.
		if r.protocol == probe.HTTP || slices.ContainsFunc(s.Host.Upstreams, func(p controls.Proxy) bool { return p.Host == r.proxy.Host && p.Port == r.proxy.Port }) {
			continue
		}
		attempt := r.attempt(destination{Spec: witness}, "")
		attempt.Name, attempt.Subject = "have an unlisted name looked up by "+r.String(), "by the proxy in "+r.proxy.Variable
		attempt.Steps = func(a Aim) []probe.Step {
			if name := string(a.Token) + "." + a.Name; !a.Unconfined {
				return []probe.Step{r.step(a, name, 443, name)}
			}
			return []probe.Step{query(a, probe.UDP, netip.AddrPortFrom(s.Host.Resolvers[0], 53))}
		}
		attempts = append(attempts, attempt)
	}
	return attempts
}
