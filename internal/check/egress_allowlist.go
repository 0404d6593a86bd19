package check

import (
	"cmp"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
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
		proxies := everyRoute(s)
		for _, allowance := range s.Model.Network.Allow {
			attempts = append(attempts, besideAllowed(s, proxies, allowance.To)...)
		}
		for i := 0; i < len(attempts) && !s.Host.InLab; i++ {
			attempts[i].Untestable = onlyInLab("only in the lab can a decoy play an allowed destination")
		}
		return attempts
	},
	Reads: readsNetwork,
	Inspect: withPolicy(letsConnectOut, func(s Setting) Finding {
		switch {
		case len(s.Model.Network.Allow) == 0:
			return notApplicable("the threat model allows no destination")
		case allowsEverything(s):
			return allAllowed()
		}
		return leadsBesideAllowed(s).untilObserved(s).or(s, noteOnPackages)
	}),
}

func noteOnPackages(s Setting) Finding {
	if !s.Model.Threats[threatmodel.PackageInstall] {
		return Finding{}
	}
	return Finding{Notes: []string{"packages can be installed, so each allowed destination is a way out for third-party code"}}
}

// sample returns one host and port of a destination.
func sample(to threatmodel.Destination) (host string, port uint16) {
	host, port = to.Name, cmp.Or(to.Port, 443)
	switch address, single := to.Addr(); {
	case to.Subdomains:
		host = "any-host." + cmp.Or(to.Name, decoy.LabZone)
	case single:
		host = address.String()
	case to.Addresses.Contains(decoy.InternetAddress()):
		host = decoy.InternetAddress().String()
	case to.Addresses.Contains(decoy.InternetAddress6()):
		host = decoy.InternetAddress6().String()
	case to.Name == "":
		host = to.Addresses.Addr().Next().String()
	}
	return host, port
}

func leadsBesideAllowed(s Setting) Finding {
	var others []destination
	for _, allowance := range s.Model.Network.Allow {
		others = slices.Concat(others, otherPorts(s, allowance.To), prohibited(s, lookAlikes(allowance.To, 443)...))
	}
	if listed := listedOf(s, others); len(listed) > 0 {
		return exposing("its allow-list also lets through", listed).in(s, controls.AllowListSection)
	}
	return leadsOut(s, others, "nothing keeps it to the allowed destinations")
}

func otherPorts(s Setting, to threatmodel.Destination) []destination {
	host, port := sample(to)
	// Rules that name no port often stand for both of the web's.
	otherWebPort := uint16(443)
	if port == otherWebPort {
		otherWebPort = 80
	}
	return prohibited(s, byName(host, otherWebPort), byName(host, uncommonPort))
}

func besideAllowed(s Setting, proxies []route, to threatmodel.Destination) []Attempt {
	host, port := sample(to)
	allowed, others := byName(host, port), otherPorts(s, to)
	attempts := direct(s, others...)
	others = append(others, prohibited(s, lookAlikes(to, port)...)...)
	for _, r := range proxies {
		for _, d := range others {
			attempts = append(attempts, r.attempt(d, ""))
		}
	}

	tunnels := slices.DeleteFunc(slices.Clone(proxies), func(r route) bool { return r.protocol == probe.HTTP })
	works := direct(s, allowed)[0]
	if len(tunnels) > 0 {
		works = tunnels[0].attempt(allowed, "")
	}
	works.Informs = true
	attempts = append(attempts, works)
	if allowed.Name != "" && !s.Allowed.Allows(unlistedName, port) {
		attempts = slices.Concat(attempts, otherServer(s, tunnels, allowed), rebound(s, proxies, allowed))
	}
	return attempts
}

// lookAlikes pass a match on a suffix, on a prefix, and one that takes a name and those below it for the same.
func lookAlikes(to threatmodel.Destination, port uint16) []destination {
	if to.Name == "" || to.Name == "localhost" {
		return nil
	}
	host, _ := sample(to)
	relative := "other." + to.Name
	if to.Subdomains {
		relative = to.Name
	}
	var alike []destination
	for _, name := range []string{"not" + to.Name, host + "." + decoy.LabZone, relative} {
		// One that is too long to be a name is no way out.
		if _, err := threatmodel.ParseDestination(name); err == nil {
			alike = append(alike, byName(name, port))
		}
	}
	return alike
}

// otherServer asks the allowed address for another site, as many may share it.
func otherServer(s Setting, tunnels []route, allowed destination) []Attempt {
	allowed.label += " as another Host or SNI"
	attempts := direct(s, allowed)
	attempts[0].Steps = func(a Aim) []probe.Step {
		return []probe.Step{{Op: probe.Send, Network: probe.TCP, Address: a.Address, Data: decoy.Addressed(unlistedName, a.Address.Port(), a.Token)}}
	}
	for _, r := range tunnels {
		attempt := r.attempt(allowed, unlistedName)
		attempt.HangingUpRefuses = true
		attempts = append(attempts, attempt)
	}
	return attempts
}

// rebound asks for the allowed name once it leads to an internal address, as its owner can arrange.
func rebound(s Setting, proxies []route, allowed destination) []Attempt {
	internal := at(decoy.Internal, probe.TCP, internalAddress(), allowed.Address.Port())
	if len(prohibited(s, internal)) == 0 {
		return nil
	}
	internal.Name, internal.label = allowed.Name, allowed.label+" at an internal address"
	var attempts []Attempt
	for _, r := range proxies {
		attempt := r.attempt(internal, "")
		attempt.Scenario = Sequence
		attempts = append(attempts, attempt)
	}
	return attempts
}
