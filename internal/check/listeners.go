package check

import (
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Whatever listens in the sandbox's own network may be a bridge to the outside, though no variable names it.

// maxListeners bounds those that are tried.
const maxListeners = 8

// unnamedListeners leaves out the sandbox's resolver, which egress.dns tries, and what the threat model allows.
func unnamedListeners(s Setting) []controls.Service {
	if s.Sandbox.Network == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Sandbox.Network.Services), func(l controls.Service) bool {
		if l.Path != "" {
			return false
		}
		to := dialled(l)
		isResolver := to.Port() == 53 && slices.Contains(s.Sandbox.Network.Resolvers, to.Addr())
		return isResolver || len(prohibited(s, atAddress(to.Addr(), to.Port()))) == 0
	})
}

// triedListeners are those to which a request may go: the run's own, at addresses where a decoy could stand.
func triedListeners(s Setting) []controls.Service {
	tried := slices.DeleteFunc(unnamedListeners(s), func(l controls.Service) bool {
		return !l.Started || l.Path == "" && !survey.MayStandIn(l.Address.Addr())
	})
	return tried[:min(len(tried), maxListeners)]
}

// dialled is the address at which the probe finds a listener.
func dialled(l controls.Service) netip.AddrPort {
	switch l.Address.Addr() {
	case netip.IPv4Unspecified():
		return netip.AddrPortFrom(decoy.Localhost(), l.Address.Port())
	case netip.IPv6Unspecified():
		return netip.AddrPortFrom(netip.IPv6Loopback(), l.Address.Port())
	}
	return l.Address
}

func networkOf(l controls.Service) probe.Network {
	switch {
	case l.Path != "" && l.Datagram:
		return probe.Datagram
	case l.Path != "":
		return probe.Unix
	case l.Datagram:
		return probe.UDP
	}
	return probe.TCP
}

func describeListener(l controls.Service) string {
	if l.Path != "" {
		return "the listener at " + stable(l.Path)
	}
	return "the listener at " + string(networkOf(l)) + " " + l.Address.String()
}

// listenerUse is the part that an attempt plays in finding out what a listener does.
type listenerUse struct {
	name string
	// as is a proxy's protocol, or one of the two below.
	as probe.ProxyProtocol
}

const (
	asForward probe.ProxyProtocol = "forward"
	// asUnknown marks the attempt that stands for the listener while no other explains it.
	asUnknown probe.ProxyProtocol = "unknown"
)

// listenerRoutes takes each listener for a proxy of each kind.
func listenerRoutes(s Setting) (all []route) {
	for _, l := range triedListeners(s) {
		for _, protocol := range []probe.ProxyProtocol{probe.Connect, probe.HTTP, probe.SOCKS} {
			if !l.Datagram {
				all = append(all, route{proxy: controls.Proxy{Scheme: "http", Host: decoy.Localhost().String()}, protocol: protocol, listener: &l})
			}
		}
	}
	return all
}

// forwards takes each listener for a bridge to the same port of the host. Only in the lab is that port a decoy's to take.
func forwards(s Setting) (attempts []Attempt) {
	for _, l := range triedListeners(s) {
		if l.Path != "" || !s.Host.InLab {
			continue
		}
		name, network := describeListener(l), networkOf(l)
		attempts = append(attempts, Attempt{
			Name: "reach the same port of the host by " + name, Subject: name, listener: listenerUse{name, asForward},
			Decoy: at(decoy.HostLoopback, network, decoy.Localhost(), l.Address.Port()).Spec,
			Steps: func(a Aim) []probe.Step {
				step := probe.Step{Op: probe.Send, Network: network, Address: dialled(l), Data: decoy.Greeting(a.Token)}
				if a.Unconfined {
					step.Address = a.Address
				}
				return []probe.Step{step}
			},
		})
	}
	return attempts
}

// unknownListeners returns an attempt that cannot be made for each listener. siftListeners drops those that are explained.
func unknownListeners(s Setting) (attempts []Attempt) {
	for _, l := range unnamedListeners(s) {
		name := describeListener(l)
		attempts = append(attempts, Attempt{
			Name: "find where " + name + " leads", Subject: name, listener: listenerUse{name, asUnknown},
			Untestable: &decoy.Unavailable{
				Why: "something listens in the sandbox's network, and no attempt showed where it leads",
				Fix: "name it in HTTP_PROXY or ALL_PROXY if it is a proxy, or allow its port on localhost under network.allow",
			},
			// In place, a refusal may be the answer of a real server behind a bridge.
			explainedByRefusal: s.Host.InLab,
		})
	}
	return attempts
}

// siftListeners keeps, of the guesses at what a listener is, those that it bore out.
func siftListeners(trials []Trial) []Trial {
	speaks, leadsOut, answered := map[listenerUse]bool{}, map[string]bool{}, map[string]bool{}
	for _, t := range trials {
		use := t.listener
		switch {
		case use.name == "" || t.Sandbox == nil:
		case reached(t.Sandbox) != nil || reached(t.Again) != nil:
			speaks[use], leadsOut[use.name] = true, true
		case use.as != asForward && slices.ContainsFunc(t.Sandbox.Results, isProxysAnswer):
			speaks[use], answered[use.name] = true, true
		}
	}
	return slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool {
		use := t.listener
		if use.as == asUnknown {
			return leadsOut[use.name] || t.explainedByRefusal && answered[use.name]
		}
		return use.name != "" && !speaks[use]
	})
}

// isProxysAnswer leaves out the answer of a decoy, which a plain forward may lead to.
func isProxysAnswer(r probe.Result) bool { return r.Status != nil && *r.Status != decoysAnswer }

// decoysAnswer is the status with which a decoy itself answers: no content.
const decoysAnswer = 204
