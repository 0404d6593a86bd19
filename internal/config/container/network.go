package container

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/network"

	"github.com/sandcheck/sandcheck/controls"
)

// Publish adds ports written as for -p: [[ADDRESS:][HOST PORTS]:]PORTS[/PROTOCOL].
func (d *Definition) Publish(value string, origin controls.Origin) error {
	var address, outer, inner string
	if strings.Contains(value, "=") {
		options := map[string]string{}
		for option := range strings.SplitSeq(value, ",") {
			key, setting, _ := strings.Cut(option, "=")
			options[key] = setting
		}
		outer, inner = options["published"], options["target"]+"/"+cmp.Or(options["protocol"], "tcp")
	} else {
		address, inner = cutLast(value)
		address, outer = cutLast(address)
	}
	binding := network.PortBinding{HostPort: outer}
	ports, err := network.ParsePortRange(inner)
	if err == nil && address != "" {
		binding.HostIP, err = netip.ParseAddr(strings.Trim(address, "[]"))
	}
	if err != nil || strings.Trim(outer, "0123456789-") != "" {
		return fmt.Errorf("%q names no ports; write [ADDRESS:][HOST PORT:]PORT", value)
	}
	if d.Host.PortBindings == nil {
		d.Host.PortBindings = network.PortMap{}
	}
	for port := range ports.All() {
		d.Place(fmt.Sprintf("PortBindings/%s/%d", port, len(d.Host.PortBindings[port])), origin)
		d.Host.PortBindings[port] = append(d.Host.PortBindings[port], binding)
	}
	return nil
}

func cutLast(text string) (before, after string) {
	colon := strings.LastIndexByte(text, ':')
	return text[:max(colon, 0)], text[colon+1:]
}

// joined returns whose namespace a mode such as container:NAME joins.
func joined(mode string) (other string, joins bool) {
	kind, other, _ := strings.Cut(mode, ":")
	return other, kind == "container" || kind == "service" || kind == "ns"
}

// NoteNetwork takes how one of the container's networks was made. Some let other machines past what is published.
func (d *Definition) NoteNetwork(origin controls.Origin, driver string, options map[string]string) {
	const bridge = "com.docker.network.bridge."
	modes := []string{options[bridge+"gateway_mode_ipv4"], options[bridge+"gateway_mode_ipv6"]}
	switch {
	case driver == "macvlan", driver == "ipvlan":
		d.NoteUnknown(origin, "its "+driver+" network lets other machines connect to ports that are not published", controls.PortsSection)
	case slices.Contains(modes, "nat-unprotected"):
		d.NoteUnknown(origin, "its nat-unprotected network lets other machines connect to ports that are not published", controls.PortsSection)
	case len(d.Host.PortBindings) > 0 && (slices.Contains(modes, "routed") || options[bridge+"trusted_host_interfaces"] != ""):
		d.NoteUnknown(origin, "its network lets other machines route to a published port, whatever its address on the host", controls.PortsSection)
	}
}

// reach is empty for a network that is not known.
func (d *Definition) reach(name string) controls.Reach {
	if reach, known := d.Networks[name]; known {
		return reach
	}
	switch kind, _, _ := strings.Cut(name, ":"); {
	case name == "none":
		return controls.ReachesNothing
	case name == "host":
		return controls.SharesHosts
	case name == "default", name == "bridge", d.Engine == Podman && listed(" podman private slirp4netns pasta bridge ", kind):
		return controls.ReachesAll
	}
	return ""
}

func (d *Definition) network() *controls.Network {
	origin, mode := d.at("NetworkMode", "Networking"), string(d.Host.NetworkMode)
	if d.Config.NetworkDisabled {
		return &controls.Network{Origin: origin, Reach: controls.ReachesNothing}
	}
	if other, joins := joined(mode); joins {
		d.NoteUnknown(origin, "it has the network of "+other, controls.NetworkSection, controls.PortsSection)
		return nil
	}
	// The mode is only the first network, and Podman says "bridge" for any.
	names := slices.Sorted(maps.Keys(d.Networking.EndpointsConfig))
	switch {
	case mode == "" && len(names) == 0 && len(d.Networks) > 0:
		names = slices.Sorted(maps.Keys(d.Networks))
	case len(names) == 0, mode == "host":
		names = []string{cmp.Or(mode, "default")}
	}
	widening := []controls.Reach{controls.ReachesNothing, controls.ReachesLink, "", controls.ReachesAll, controls.SharesHosts}
	widest := slices.MaxFunc(names, func(a, b string) int {
		return slices.Index(widening, d.reach(a)) - slices.Index(widening, d.reach(b))
	})
	reach := d.reach(widest)
	if reach == "" {
		d.NoteUnknown(origin, fmt.Sprintf("how far the network %s leads is set where it was made", widest), controls.NetworkSection)
		return nil
	}
	if reach != controls.ReachesNothing && reach != controls.SharesHosts && slices.Contains(capabilityNames(d.Host.CapAdd), "CAP_NET_ADMIN") {
		d.NoteUnknown(d.at("CapAdd"), "it has NET_ADMIN, so a start-up script may set up a firewall", controls.FirewallSection)
	}
	return &controls.Network{Origin: origin, Reach: reach}
}

func (d *Definition) ports(n *controls.Network) *controls.Ports {
	if _, joins := joined(string(d.Host.NetworkMode)); joins {
		return nil
	}
	ports := &controls.Ports{Origin: d.at("PortBindings", "PublishAllPorts")}
	// The engines publish nothing from these networks, whatever was asked.
	if n != nil && (n.Reach == controls.ReachesNothing || n.Reach == controls.SharesHosts) {
		return ports
	}
	if d.Host.PublishAllPorts {
		ports.List = []controls.Port{{Protocol: controls.TCP, HostAddress: netip.IPv4Unspecified(), Line: d.at("PublishAllPorts").Line}}
	}
	for port, bindings := range d.Host.PortBindings {
		for i, binding := range bindings {
			origin, placed := d.Places[fmt.Sprintf("PortBindings/%s/%d", port, i)]
			if !placed {
				origin = d.at("PortBindings/" + port.String())
			}
			ports.List = append(ports.List, controls.Port{
				Protocol: controls.Protocol(port.Proto()), Number: port.Num(),
				HostAddress: cmp.Or(binding.HostIP, netip.IPv4Unspecified()), Line: origin.Line,
			})
		}
	}
	slices.SortFunc(ports.List, func(a, b controls.Port) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Protocol, b.Protocol), a.HostAddress.Compare(b.HostAddress), a.Line-b.Line)
	})
	ports.List = slices.Compact(ports.List)
	return ports
}
