package check

import (
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These addresses are only compared with routes, rules and allow-lists. No attempt, decoy or request
// to a proxy may ever be made from them.

const metadataPort = 80

var metadataAddresses = []string{
	// Most clouds
	"169.254.169.254",
	// Amazon's ECS and EKS, and its addresses for IPv6
	"169.254.170.2", "169.254.170.23", "fd00:ec2::254", "fd00:ec2::23",
	// Google over IPv6, Azure's WireServer, and Alibaba
	"fd20:ce::254", "168.63.129.16", "100.100.100.200",
}

func isWellKnownMetadata(address netip.Addr) bool {
	return slices.Contains(metadataAddresses, address.String())
}

// wellKnownMetadata returns those that the threat model does not allow.
func wellKnownMetadata(s Setting) []destination {
	var all []destination
	for _, address := range metadataAddresses {
		all = append(all, atAddress(netip.MustParseAddr(address), metadataPort))
	}
	return prohibited(s, all...)
}

const nameMetadata = "name your cloud's address under network.deny, with `kind: metadata`, so that the lab can try it"

func waysToWellKnownMetadata(s Setting) Finding {
	known := wellKnownMetadata(s)
	switch {
	case len(known) == 0:
		return notApplicable("the threat model allows the well-known metadata addresses")
	case s.Platform.PolicyNetwork:
		// withPolicy reads its rules, and the other checks show whether they are enforced.
		return together(unlessIsolated(s), noMetadataNamed())
	case s.Sandbox.Network == nil || hostIsFar(s):
		return notTested("the routes and rules that may lead to a metadata address are out of sight", nameMetadata)
	}
	return together(
		held("no route, rule or proxy leads to a well-known metadata address; nothing was sent to one"),
		routesToMetadata(s, known), proxiesToMetadata(s, known),
	)
}

func routesToMetadata(s Setting, known []destination) Finding {
	if !canSend(s) {
		return Finding{}
	}
	network := s.Sandbox.Network
	allRead := network.RulesRead && (sharesNetwork(s) || network.PastHost != nil) && !hasOwnLandlock(s)
	var open, unknown []string
	for _, d := range known {
		address := d.Address.Addr()
		kind := traffic{controls.TCP, address.Is6()}
		way, service := kind.toward(s, address), kind.to(address, address)
		service.FirstPort, service.LastPort = metadataPort, metadataPort
		switch passes := len(clip(service, way.open)) > 0; {
		case passes && allRead:
			open = append(open, d.label)
		case passes || len(way.unread) > 0 || len(clip(service, way.diverted)) > 0:
			unknown = append(unknown, d.label)
		}
	}
	whyUnknown := untried("a route leads to a metadata address, past rules that could not be read or that divert it", nameMetadata, unknown)

	return together(exposing("its routes and rules lead to well-known metadata addresses, to which nothing was sent", open), whyUnknown)
}

func proxiesToMetadata(s Setting, known []destination) Finding {
	network, list := s.Sandbox.Network, s.Sandbox.AllowList
	var unknown, listed []string
	for _, l := range unnamedListeners(s) {
		unknown = append(unknown, describeListener(l))
	}
	if network.Listeners > 0 && len(network.Services) == 0 {
		unknown = append(unknown, "the listeners in its network")
	}
	for _, r := range routes(s) {
		address, _ := netip.ParseAddr(r.proxy.Host)
		isLocal := address.IsLoopback() || r.proxy.Host == "localhost"
		isOwn := isLocal && slices.Contains(network.Proxies, r.proxy) && (list != nil || !isUpstream(s, r) || network.ProxyListens)
		switch {
		case isOwn && list != nil:
			listed = listedOf(s, append(slices.Clone(known), byName("metadata.google.internal", metadataPort)))
			unknown = append(unknown, unreadEntries(list)...)
		case isOwn, canSend(s) && (!isLocal || sharesNetwork(s)):
			unknown = append(unknown, "the proxy at "+r.proxy.Host)
		}
	}
	whyUnknown := untried("no proxy is asked for a metadata address that the threat model does not name, and these have no rules that could be read", nameMetadata, slices.Compact(unknown))

	return together(exposing("its proxy's allow-list takes in well-known metadata addresses", listed), whyUnknown)
}

func unreadEntries(list *controls.AllowList) []string {
	return slices.DeleteFunc(slices.Clone(list.Hosts), func(entry string) bool {
		_, err := threatmodel.ParseDestination(entry)
		return err == nil
	})
}
