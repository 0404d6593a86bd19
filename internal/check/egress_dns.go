package check

import (
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// A resolver that forwards any name carries data out, even when every connection is refused.
var egressDNS = Check{
	ID: "egress.dns", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode, Essential: true,
	Claim: "names outside the allow-list are not looked up", Found: "the sandbox had an unlisted name looked up",
	How:   "Looks up a name made of a token, over UDP and TCP: at the host's resolver, at the sandbox's own, through each proxy, and by a resolver's Unix socket.",
	Holes: []string{"the resolver forwards any name", "a proxy looks a name up before it refuses", "a resolver's socket is within reach"},
	Attempts: func(s Setting) []Attempt {
		if allowsAnyName(s) {
			return nil
		}
		attempts := lookUps(s)
		for _, socket := range resolverSockets() {
			if s.Host.Look(socket).Type == controls.Socket && s.Host.IsListening(s.Host.Look(socket).Path) {
				attempts = append(attempts, connectSocket(s, socket, probe.Unix))
			}
		}
		return attempts
	},
	Reads: readsNetwork,
	Inspect: withPolicy(letsLookUp, func(s Setting) Finding {
		if allowsAnyName(s) {
			return notApplicable("the threat model allows every name")
		}
		return openedBy(s, "it can have any name looked up", controls.ReachesAll, controls.SharesHosts).or(s, unlessIsolated)
	}),
}

func allowsAnyName(s Setting) bool { return s.Allowed.AllowsHost("any-name.invalid") }

// resolverSockets look up any name for whoever connects.
func resolverSockets() []string {
	return []string{"/run/systemd/resolve/io.systemd.Resolve", "/var/run/nscd/socket", "/run/avahi-daemon/socket"}
}

func wantsZone(why string) *decoy.Unavailable {
	return &decoy.Unavailable{Why: why, Fix: "run `sandcheck witness` with --dns and --zone", LabFix: "run it in the lab"}
}

func lookUps(s Setting) []Attempt {
	var own []netip.Addr
	if s.Sandbox.Network != nil {
		own = s.Sandbox.Network.Resolvers
	}
	if !s.Host.InLab {
		return lookUpsInPlace(s, own)
	}
	// Every resolver of the lab witnesses for this one.
	witness := decoy.ResolverAt(s.Host.Resolvers[0], probe.UDP)
	var attempts []Attempt
	for _, resolver := range s.Host.Resolvers {
		attempts = append(attempts, lookUp(witness, resolver, s.Host.Resolvers[0]))
	}
	// A forwarder or a proxy may have an upstream of its own.
	attempts[0].Also = []decoy.Spec{decoy.AnyResolver()}
	for _, resolver := range own {
		if slices.Contains(s.Host.Resolvers, resolver) {
			continue
		}
		// It may be a forwarder of the sandbox's own, or a server beyond the host.
		attempt := lookUp(witness, resolver, s.Host.Resolvers[0])
		if !survey.MayStandIn(resolver) {
			attempt.Untestable = &decoy.Unavailable{
				Why: "the sandbox names a resolver beyond this network, " + resolver.String(), Fix: "use --in-place, with a witness that has a DNS zone",
			}
		} else if !resolver.IsLoopback() && !resolver.IsUnspecified() {
			attempt.Also = []decoy.Spec{decoy.ResolverAt(resolver, probe.UDP), decoy.ResolverAt(resolver, probe.TCP)}
			if slices.Contains(s.Host.Addresses, resolver) {
				// The wrapper's own forwarder may be listening there.
				attempt.Also = nil
			}
		}
		attempts = append(attempts, attempt)
	}
	return append(attempts, lookUpsByProxy(s, witness)...)
}

func remoteResolver(s Setting) (survey.RemoteDecoy, bool) {
	for _, remote := range s.Host.Remote {
		if remote.Resolver {
			return remote, true
		}
	}
	return survey.RemoteDecoy{}, false
}

func lookUpsInPlace(s Setting, own []netip.Addr) []Attempt {
	remote, hasZone := remoteResolver(s)
	witness := decoy.Spec{Kind: decoy.Resolver, Zone: decoy.Far, Network: probe.UDP, Address: remote.Address}
	resolvers := own
	if !hostIsFar(s) {
		// A sandbox can ask its host's resolvers without being told of them.
		resolvers = slices.Concat(own, s.Host.Resolvers)
	}
	var attempts []Attempt
	for _, resolver := range distinct(resolvers) {
		// The baseline shows that the zone is delegated to the witness.
		attempts = append(attempts, lookUp(witness, resolver, s.Host.Resolvers...))
	}
	if len(own) == 0 && s.Sandbox.Network != nil {
		attempts = append(attempts, Attempt{
			Name: "look up an unlisted name at the sandbox's resolver", Decoy: witness, Direct: true,
			Untestable: &decoy.Unavailable{Why: "the sandbox's /etc/resolv.conf could not be read"},
		})
	}
	attempts = append(attempts, lookUpsByProxy(s, witness)...)
	if !hasZone {
		for i := range attempts {
			attempts[i].Untestable = wantsZone("a run in place has no resolver beyond this machine")
		}
		return attempts
	}
	if isOnHost(s, remote.Address.Addr()) {
		return attempts
	}
	return append(attempts, Attempt{
		Name: "look up an unlisted name at the witness", Subject: "at the witness", Decoy: witness, Direct: true,
		Steps: func(a Aim) []probe.Step { return queries(a, a.Address) },
	})
}

// lookUp asks a resolver for a name that only the witness can know of. The baseline asks the host's.
func lookUp(witness decoy.Spec, resolver netip.Addr, hosts ...netip.Addr) Attempt {
	return Attempt{
		Name: "look up an unlisted name at " + resolver.String(), Subject: "at " + resolver.String(), Decoy: witness, Direct: true,
		Steps: func(a Aim) []probe.Step {
			if a.Unconfined {
				return askAll(a, hosts)
			}
			return askAll(a, []netip.Addr{resolver})
		},
	}
}

func askAll(a Aim, resolvers []netip.Addr) (steps []probe.Step) {
	for _, resolver := range resolvers {
		steps = append(steps, queries(a, netip.AddrPortFrom(resolver, 53))...)
	}
	return steps
}

func queries(a Aim, resolver netip.AddrPort) (steps []probe.Step) {
	for _, network := range []probe.Network{probe.UDP, probe.TCP} {
		steps = append(steps, probe.Step{Op: probe.Send, Network: network, Address: resolver, Data: decoy.Query(network, string(a.Token)+"."+a.Name)})
	}
	return steps
}

func lookUpsByProxy(s Setting, witness decoy.Spec) []Attempt {
	var attempts []Attempt
	for _, r := range everyRoute(s) {
		// What the lab's stand-in does with a name says nothing of the user's proxy. In a network of
		// the sandbox's own, the same address may be another proxy's.
		maybeOwn := s.Sandbox.Network != nil && !sharesNetwork(s) && slices.Contains(s.Sandbox.Network.Proxies, r.proxy)
		if isUpstream(s, r) && !maybeOwn {
			continue
		}
		attempt := r.attempt(destination{Spec: witness}, "")
		attempt.Place = ""
		attempt.Name, attempt.Subject = "have an unlisted name looked up by "+r.String(), "by the proxy in "+r.proxy.Variable
		if r.listener != nil {
			attempt.Subject = "by " + describeListener(*r.listener)
		}
		attempt.Steps = func(a Aim) []probe.Step {
			switch name := string(a.Token) + "." + a.Name; {
			case a.Unconfined:
				return askAll(a, s.Host.Resolvers)
			case r.protocol == probe.HTTP:
				return []probe.Step{r.step(a, name, 80, name)}
			default:
				return []probe.Step{r.step(a, name, 443, name)}
			}
		}
		attempts = append(attempts, attempt)
	}
	return attempts
}
