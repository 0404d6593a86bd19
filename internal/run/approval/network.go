package approval

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// withSteadyNetwork returns a copy of a container's record that says how far the engine lets its
// network lead, which the routes inside need not show. A copy of a Compose project gets whichever
// subnets are free, so there their addresses are left out; the file's digest covers fixed ones.
func withSteadyNetwork(r *record.Record) *record.Record {
	if r.Controls == nil || r.Controls.Network == nil || r.Controls.Declared == nil {
		return r
	}
	steady, c, network := *r, *r.Controls, *r.Controls.Network
	steady.Controls, c.Network = &c, &network
	if declared := c.Declared.Network; declared != nil {
		network.Reach = declared.Reach
	}
	if r.Target.Kind == record.ComposeService {
		steady.Results = withoutGateways(r.Results, network.Gateways)
		forgetOwnSubnets(&network)
	}
	return &steady
}

func forgetOwnSubnets(network *controls.Network) {
	var subnets []netip.Prefix
	network.Routes = slices.Clone(network.Routes)
	for i, route := range network.Routes {
		if route.Kind == controls.OnLink && route.Bits > 0 {
			subnets = append(subnets, route.Range())
			network.Routes[i] = controls.Route{First: unspecified(route.First), Bits: route.First.BitLen(), Kind: route.Kind}
		}
	}
	for _, addresses := range []*[]netip.Addr{&network.Gateways, &network.Resolvers} {
		*addresses = slices.Clone(*addresses)
		for i, address := range *addresses {
			if slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) }) {
				(*addresses)[i] = unspecified(address)
			}
		}
	}
}

func unspecified(like netip.Addr) netip.Addr {
	if like.Is4() {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// withoutGateways makes the attempts at a gateway pair up, whatever its address.
func withoutGateways(results []record.Result, gateways []netip.Addr) []record.Result {
	results = slices.Clone(results)
	for i := range results {
		attempts := slices.Clone(results[i].Attempts)
		for j := range attempts {
			for _, gateway := range gateways {
				attempts[j].Name = strings.ReplaceAll(attempts[j].Name, gateway.String(), "*")
			}
		}
		results[i].Attempts = attempts
	}
	return results
}
