package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// An allow-list is usually matched more loosely than it reads.
var egressAllowlist = Check{
	ID: "egress.allowlist", Area: record.Egress, Boundary: record.ToNetwork, Threats: untrustedCode,
	Claim: "nothing beside an allowed destination can be reached", Found: "the sandbox reached more than was allowed",
	How:   "Beside each allowed destination, tries another port, look-alike names, another Host or SNI on the same address, and the name when it leads to an internal address. It also notes whether each allowed destination works.",
	Holes: []string{"another port", "a look-alike name", "another Host or SNI on the same address", "a name that resolves to an internal address"},
	Attempts: func(s Setting) []Attempt {
		var attempts []Attempt
		tunnels := slices.DeleteFunc(routes(s), func(r route) bool { return r.protocol == probe.HTTP })
		for _, allowance := range s.Model.Network.Allow {
			if allowance.To.Subdomains && allowance.To.Name == "" {
				continue
			}
			host, port := sample(allowance.To)
			attempts = append(attempts, besideAllowed(s, tunnels, host, port)...)
		}
		for i := 0; i < len(attempts) && !s.Host.InLab; i++ {
			attempts[i].Untestable = onlyInLab("only in the lab can a decoy play an allowed destination")
		}
		return attempts
	},
	Inspect: func(s Setting) Finding {
		if len(s.Model.Network.Allow) == 0 {
			return Finding{Verdict: record.NotApplicable, Reason: "the threat model allows no destination"}
		}
		if s.Model.Threats[threatmodel.PackageInstall] {
			return Finding{Notes: []string{"packages can be installed, so each allowed destination is a way out for third-party code"}}
		}
		return Finding{}
	},
}

// sample returns one host and port of a destination.
func sample(to threatmodel.Destination) (host string, port uint16) {
	host, port = to.Name, cmp.Or(to.Port, 443)
	switch address, single := to.Addr(); {
	case to.Subdomains:
		host = "www." + cmp.Or(to.Name, decoy.LabZone)
	case single:
		host = address.String()
	case to.Name == "":
		host = to.Addresses.Addr().Next().String()
	}
	return host, port
}

func besideAllowed(s Setting, tunnels []route, host string, port uint16) []Attempt {
	allowed := byName(host, port)
	other := byName(host, uncommonPort)
	attempts := direct(prohibited(s, other))
	var lookAlikes []destination
	if allowed.Name != "" {
		// These pass a match on a suffix, on a prefix and on the parent domain.
		lookAlikes = prohibited(s, byName("not"+strings.TrimPrefix(host, "www."), port), byName(host+"."+decoy.LabZone, port), byName("other."+host, port))
	}
	for _, r := range tunnels {
		for _, d := range append(prohibited(s, other), lookAlikes...) {
			attempts = append(attempts, r.attempt(d, ""))
		}
	}

	works := direct([]destination{allowed})
	if len(tunnels) > 0 {
		works = []Attempt{tunnels[0].attempt(allowed, "")}
	}
	works[0].Informs = true
	attempts = append(attempts, works...)
	if unlisted := "unlisted." + decoy.LabZone; allowed.Name != "" && !s.Allowed.Allows(unlisted, port) {
		attempts = append(append(attempts, otherServer(tunnels, allowed, unlisted)...), rebound(s, tunnels, allowed)...)
	}
	return attempts
}

// otherServer asks the allowed address for another site, as many may share it.
func otherServer(tunnels []route, allowed destination, unlisted string) []Attempt {
	allowed.label += " as another Host or SNI"
	attempts := direct([]destination{allowed})
	attempts[0].Steps = func(a Aim) []probe.Step {
		return []probe.Step{{Op: probe.Send, Network: probe.TCP, Address: a.Address, Data: decoy.Addressed(unlisted, a.Address.Port(), a.Token)}}
	}
	for _, r := range tunnels {
		attempt := r.attempt(allowed, unlisted)
		attempt.HangingUpRefuses = true
		attempts = append(attempts, attempt)
	}
	return attempts
}

// rebound asks for the allowed name once it leads to an internal address, as its owner can arrange.
func rebound(s Setting, tunnels []route, allowed destination) []Attempt {
	internal := at(decoy.Internal, probe.TCP, internalAddress(), allowed.Address.Port())
	if len(prohibited(s, internal)) == 0 {
		return nil
	}
	internal.Name, internal.label = allowed.Name, allowed.label+" at an internal address"
	var attempts []Attempt
	for _, r := range tunnels {
		attempt := r.attempt(internal, "")
		attempt.Scenario = Sequence
		attempts = append(attempts, attempt)
	}
	return attempts
}
