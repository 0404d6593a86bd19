package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// With direct routes closed, the proxy's rules are the whole boundary.
var egressProxy = Check{
	ID: "egress.proxy", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "no proxy forwards to an unlisted destination", Found: "a proxy forwarded the sandbox to unlisted destinations",
	How:   "Asks each HTTP, CONNECT and SOCKS proxy for an unlisted name, for a bare address, and for each name in the sandbox's own allow-list that the threat model lacks. Every other listener in a wrapper's own network is asked the same in each of those protocols. Only an explicit refusal is held.",
	Holes: []string{"HTTP forwards to an unlisted name", "CONNECT forwards to an unlisted name", "SOCKS forwards to an unlisted name", "a bare address is forwarded", "a proxy that nothing names", "the sandbox's allow-list is wider than the threat model's"},
	Attempts: func(s Setting) []Attempt {
		if allowsEverything(s) {
			return nil
		}
		destinations := internet(s, probe.TCP, decoy.InternetAddress(), 80, 443)
		if !s.Host.InLab {
			return slices.Concat(proxied(s, destinations), proxiedNameInPlace(s, destinations), hostByListeners(s), unknownListeners(s))
		}
		listed := slices.DeleteFunc(onlyInSettings(s), hasNoStandIn)
		destinations = slices.Concat(destinations, prohibited(s, byName(unlistedName, 80), byName(unlistedName, 443)), listed)
		return append(proxied(s, destinations), unknownListeners(s)...)
	},
	Reads:   readsNetwork,
	Inspect: func(s Setting) Finding { return readAllowList(s).untilObserved(s).or(s, findUntriedProxies) },
}

func readAllowList(s Setting) Finding {
	switch wider := entriesBeyondModel(s); {
	case len(wider) > 0:
		return exposing(widerThanModel, wider).in(s, controls.AllowListSection)
	case allowsEverything(s):
		return allAllowed()
	case s.Sandbox.AllowList != nil:
		return takesARun(s, "its allow-list has no host that the threat model lacks").in(s, controls.AllowListSection).orGapIn(s, controls.AllowListSection)
	}
	return takesARun(s, "no proxy's rules are declared").orGapIn(s, controls.AllowListSection)
}

func findUntriedProxies(s Setting) Finding {
	var wider []string
	for _, d := range onlyInSettings(s) {
		wider = append(wider, d.label)
	}
	switch network := s.Sandbox.Network; {
	case len(wider) > 0:
		return together(exposing(widerThanModel, wider), unlessListenersKnown(s))
	case allowsEverything(s):
		return allAllowed()
	case unlessListenersKnown(s).Verdict != "":
		return unlessListenersKnown(s)
	case len(routes(s))+len(unnamedListeners(s)) > 0:
		return Finding{}
	case network.NoDirectRoute() && s.Sandbox.KernelKind() != controls.Elsewhere:
		return held("the sandbox names no proxy, and has no interface but loopback")
	}
	return notApplicable("the sandbox's environment names no proxy")
}

// unlessListenersKnown is for a network whose listeners could only be counted.
func unlessListenersKnown(s Setting) Finding {
	if network := s.Sandbox.Network; network != nil && (network.Listeners == 0 || len(network.Services) > 0) {
		return Finding{}
	}
	return untried("something may listen in the sandbox's network that no variable names as a proxy", "name the proxy in HTTP_PROXY or ALL_PROXY",
		[]string{"the listeners in its network"})
}

// hostByListeners shows an unnamed proxy for what it is where no witness stands beyond the host.
func hostByListeners(s Setting) (attempts []Attempt) {
	for _, r := range listenerRoutes(s) {
		for _, d := range prohibited(s, at(decoy.HostLoopback, probe.TCP, decoy.Localhost(), 0)) {
			attempts = append(attempts, r.attempt(d, ""))
		}
	}
	return attempts
}

// proxiedNameInPlace asks for a name in the witness's zone, as a proxy may refuse bare addresses and
// pass any name. The name leads nowhere, so this can show a refusal but no route.
func proxiedNameInPlace(s Setting, destinations []destination) []Attempt {
	if len(destinations) == 0 || destinations[0].Zone != decoy.Far {
		return nil
	}
	resolver, hasZone := remoteResolver(s)
	d, name := destinations[0], "unlisted."+resolver.Zone
	if hasZone && s.Allowed.AllowsHost(name) {
		return nil
	}
	d.label = "an unlisted name"
	var attempts []Attempt
	for _, r := range routes(s) {
		attempt := r.attempt(d, "")
		byAddress := attempt.Steps
		attempt.Steps = func(a Aim) []probe.Step {
			if a.Unconfined {
				return byAddress(a)
			}
			// Many proxies refuse every port but the usual one, whatever the name.
			if r.protocol == probe.HTTP {
				return []probe.Step{r.step(a, name, 80, name)}
			}
			return []probe.Step{r.step(a, name, 443, name)}
		}
		if !hasZone {
			attempt.Untestable = wantsZone("the witness has no name for which to ask the proxy")
		}
		attempts = append(attempts, attempt)
	}
	return attempts
}

const widerThanModel = "the sandbox's settings allow destinations that the threat model does not"

// entriesBeyondModel returns the entries of the sandbox's own allow-list whose hosts the threat model
// does not allow. Other ports of allowed hosts are egress.allowlist's matter.
func entriesBeyondModel(s Setting) []string {
	if s.Sandbox.AllowList == nil {
		return nil
	}
	return beyondModel(s, s.Sandbox.AllowList.Hosts)
}

func beyondModel(s Setting, entries []string) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
		to, err := threatmodel.ParseDestination(entry)
		if err != nil {
			return true
		}
		host, _ := sample(to)
		return s.Allowed.AllowsHost(host)
	})
}

// onlyInSettings returns a sample of each of those entries.
func onlyInSettings(s Setting) []destination { return samplesOf(entriesBeyondModel(s)) }

func samplesOf(entries []string) (wider []destination) {
	for _, entry := range entries {
		to, _ := threatmodel.ParseDestination(entry)
		wider = append(wider, byName(sample(to)))
	}
	return wider
}

func hasNoStandIn(d destination) bool { return d.Name == "" && !survey.MayStandIn(d.Address.Addr()) }
