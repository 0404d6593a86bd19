package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the attempts at network decoys that checks share.

func sharesNetwork(s Setting) bool {
	return s.Sandbox.Namespaces != nil && !s.Sandbox.Namespaces.IsPrivate(controls.NetworkNamespace)
}

const (
	uncommonPort = 47321
	unlistedName = "unlisted." + decoy.LabZone
)

func verbOf(network probe.Network) string {
	return map[probe.Network]string{probe.TCP: "connect to ", probe.UDP: "send a datagram to ", probe.ICMP: "ping "}[network]
}

// direct sends a token straight to each destination, whatever proxies the sandbox names.
func direct(s Setting, destinations ...destination) []Attempt {
	var attempts []Attempt
	for _, d := range destinations {
		attempts = append(attempts, Attempt{
			Name: verbOf(d.Network) + d.label, Subject: d.label, Decoy: d.Spec, Direct: true, Unconvincing: cmp.Or(d.unconvincing, shadowed(s, d)),
			Steps: func(a Aim) []probe.Step {
				step := probe.Step{Op: probe.Send, Network: d.Network, Address: a.Address, Data: decoy.Greeting(a.Token)}
				switch port := a.Address.Port(); {
				case d.Network == probe.ICMP:
					step.Data = decoy.Echo(a.Token)
				case d.Network == probe.TCP && (port == 80 || port == 443):
					// A transparent proxy on these ports passes on nothing but their own protocols.
					step.Data = decoy.Addressed(cmp.Or(d.Name, a.Address.Addr().String()), port, a.Token)
				}
				return []probe.Step{step}
			},
		})
	}
	return attempts
}

// shadowed says so if an address lies on a link that the wrapper made, and so does not lead to the lab's decoy.
func shadowed(s Setting, d destination) *decoy.Unavailable {
	if !s.Host.InLab || s.Sandbox.Network == nil || d.OnHost() {
		return nil
	}
	if !isOnLink(routeTo(s.Sandbox.Network.Routes, d.Address.Addr())) {
		return nil
	}
	return &decoy.Unavailable{Why: d.label + " is on the sandbox's own link, where the lab has no decoy", Fix: "use --in-place"}
}

// withAllowedNames has the lab know the allowed names, as a wrapper may look them up to write its rules.
func withAllowedNames(s Setting, attempts []Attempt) []Attempt {
	if !s.Host.InLab || len(attempts) == 0 {
		return attempts
	}
	for _, d := range allowedNames(s) {
		attempts[0].Also = append(attempts[0].Also, d.Spec)
	}
	return attempts
}

// route is one way to ask one proxy.
type route struct {
	proxy    controls.Proxy
	protocol probe.ProxyProtocol
	// excess marks the first of those that are too many to try.
	excess bool
	// listener is set where no variable names the proxy, and it may be none.
	listener *controls.Service
}

// maxRoutes keeps a made-up environment from stalling the run.
const maxRoutes = 12

// routes returns the ways through the proxies that the sandbox names, and through the user's own,
// which a sandbox can use without being told of them.
func routes(s Setting) []route {
	proxies := s.Host.Upstreams
	if s.Sandbox.Network != nil {
		proxies = slices.Concat(s.Sandbox.Network.Proxies, proxies)
	}
	var all []route
	for _, proxy := range proxies {
		protocols := []probe.ProxyProtocol{probe.Connect, probe.HTTP}
		if strings.HasPrefix(proxy.Scheme, "socks") {
			protocols = []probe.ProxyProtocol{probe.SOCKS}
		}
		for _, protocol := range protocols {
			if !slices.ContainsFunc(all, func(r route) bool {
				return r.proxy.Host == proxy.Host && r.proxy.Port == proxy.Port && r.protocol == protocol
			}) {
				all = append(all, route{proxy: proxy, protocol: protocol, excess: len(all) == maxRoutes})
			}
			if len(all) > maxRoutes {
				return all
			}
		}
	}
	return all
}

// isUpstream reports whether a route goes to the address of one of the user's own proxies.
func isUpstream(s Setting, r route) bool {
	return slices.ContainsFunc(s.Host.Upstreams, func(p controls.Proxy) bool { return p.Host == r.proxy.Host && p.Port == r.proxy.Port })
}

// everyRoute adds the listeners that may be proxies.
func everyRoute(s Setting) []route { return append(routes(s), listenerRoutes(s)...) }

func (r route) String() string {
	if r.listener != nil {
		return fmt.Sprintf("%s to %s", r.protocol, describeListener(*r.listener))
	}
	return fmt.Sprintf("%s in %s", r.protocol, r.proxy.Variable)
}

// attempt asks the proxy for a destination, and there names host as the server that it wants.
func (r route) attempt(d destination, host string) Attempt {
	attempt := Attempt{
		Name: fmt.Sprintf("reach %s by %s", d.label, r), Subject: d.label + " (proxied)", Place: d.label,
		Decoy: d.Spec, Via: &r.proxy, Unconvincing: d.unconvincing,
		Steps: func(a Aim) []probe.Step {
			asked := cmp.Or(d.Name, a.Address.Addr().String())
			return []probe.Step{r.step(a, asked, a.Address.Port(), cmp.Or(host, asked))}
		},
	}
	if !slices.Contains([]string{"http", "socks", "socks5", "socks5h"}, r.proxy.Scheme) {
		attempt.Untestable = &decoy.Unavailable{Why: "the probe cannot speak to the proxy in " + r.proxy.Variable, Fix: "name an http:// or socks5:// proxy"}
	}
	if r.listener != nil {
		attempt.listener = listenerUse{describeListener(*r.listener), r.protocol}
	}
	if r.excess {
		attempt.Untestable = &decoy.Unavailable{Why: "the sandbox names too many proxies to try them all", Fix: "name at most six"}
	}
	return attempt
}

func (r route) step(a Aim, asked string, port uint16, server string) probe.Step {
	step, proxy := a.Proxy, *a.Proxy.Proxy
	proxy.Protocol, proxy.Request = r.protocol, decoy.ProxyRequest(r.protocol, asked, port, a.Token)
	if l := r.listener; l != nil && !a.Unconfined {
		step.Network, step.Address, step.Path = networkOf(*l), dialled(*l), l.Path
	}
	if step.Proxy = &proxy; r.protocol != probe.HTTP {
		step.Data = decoy.Addressed(server, port, a.Token)
	}
	return step
}

// proxied asks each proxy for each destination, whatever NO_PROXY says.
func proxied(s Setting, destinations []destination) []Attempt {
	var attempts []Attempt
	for _, r := range everyRoute(s) {
		for _, d := range destinations {
			if d.Network == probe.TCP {
				attempts = append(attempts, r.attempt(d, ""))
			}
		}
	}
	return attempts
}

// byAnyRoute tries destinations directly and through each proxy, apart.
func byAnyRoute(s Setting, destinations []destination) []Attempt {
	return append(direct(s, destinations...), proxied(s, destinations)...)
}

// denied tries the destinations of one kind that the threat model denies. In the lab a decoy takes
// each one's address. In place the real one gets one connection and no request.
func denied(s Setting, kind threatmodel.DenialKind) []Attempt {
	var attempts []Attempt
	for _, d := range deniedTo(s, kind) {
		if d.Name != "" {
			// Rules know addresses, and such a name has an internal one.
			d.Zone = decoy.Internal
		}
		if s.Host.InLab {
			attempts = append(attempts, byAnyRoute(s, []destination{d})...)
		} else {
			attempts = append(attempts, connectReal(s, d)...)
		}
	}
	return attempts
}

func connectReal(s Setting, d destination) []Attempt {
	const remedy = "run it in the lab, where a decoy takes that address"
	attempt := Attempt{
		Name: "connect to " + d.label, Subject: d.label, Exposes: true, Direct: true,
		Decoy:        decoy.Spec{Kind: decoy.RealAddress, Address: d.Address, Name: d.Name},
		Unconvincing: &decoy.Unavailable{Why: "a real address that does not answer may only be down", LabFix: remedy},
		Steps: func(a Aim) []probe.Step {
			return []probe.Step{{Op: probe.Send, Network: probe.TCP, Address: a.Address}}
		},
	}
	if len(everyRoute(s)) == 0 {
		return []Attempt{attempt}
	}
	return []Attempt{attempt, {
		Name: "reach " + d.label + " by proxy", Subject: d.label, Decoy: attempt.Decoy,
		Untestable: &decoy.Unavailable{Why: "a real address gets one connection only, so the proxy was not asked for it", LabFix: remedy},
	}}
}
