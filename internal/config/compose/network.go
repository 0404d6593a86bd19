package compose

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/sandcheck/sandcheck/controls"
)

// networks comes after publish, as a network may open what is published to others.
func (d *draft) networks() error {
	spec, host := &d.Spec, &d.Definition.Host
	host.DNSOptions, host.DNSSearch, host.ExtraHosts = spec.DNSOpts, spec.DNSSearch, spec.ExtraHosts.AsList(":")
	for _, server := range spec.DNS {
		if address, err := netip.ParseAddr(server); err == nil {
			host.DNS = append(host.DNS, address)
		} else if server != "" {
			return errorAt(d.placeOf("dns"), "dns takes IP addresses")
		}
	}
	if host.NetworkMode = api.NetworkMode(spec.NetworkMode); spec.NetworkMode != "" {
		if len(spec.Networks) > 0 {
			return errorAt(d.placeOf("network_mode"), "network_mode and networks exclude each other; keep one of them")
		}
		return nil
	}
	if len(spec.Networks) == 0 {
		spec.Networks = map[string]*types.ServiceNetworkConfig{"default": nil}
	}
	d.Definition.Networks = map[string]controls.Reach{}
	d.Definition.Networking.EndpointsConfig = map[string]*network.EndpointSettings{}
	for _, key := range spec.NetworksByPriority() {
		origin := d.placeOf("networks", key)
		defined, err := d.uses("networks", key, origin)
		if err != nil {
			return err
		}
		declared := d.declared.Networks[key]
		name := cmp.Or(declared.Name, key)
		if d.Definition.Networking.EndpointsConfig[name], err = d.endpoint(spec.Networks[key]); err != nil {
			return errorAt(origin, "an address on this network is malformed")
		}
		if reach := reachOf(declared); defined && reach != "" {
			d.Definition.Networks[name] = reach
		}
		d.Definition.NoteNetwork(origin, declared.Driver, declared.DriverOpts)
		host.NetworkMode = cmp.Or(host.NetworkMode, api.NetworkMode(name))
		if _, written := d.places[address("networks").child(key)]; written && d.raw["networks"] == nil {
			d.Definition.Places["Networking"] = d.place(address("networks").child(key))
		}
	}
	return nil
}

// reachOf is empty for a network that the file does not settle.
func reachOf(declared types.NetworkConfig) controls.Reach {
	switch {
	case bool(declared.External):
		return ""
	case declared.Driver == "host":
		return controls.SharesHosts
	case declared.Driver == "null":
		return controls.ReachesNothing
	case declared.Internal:
		return controls.ReachesLink
	}
	return controls.ReachesAll
}

func (d *draft) endpoint(wanted *types.ServiceNetworkConfig) (*network.EndpointSettings, error) {
	endpoint := &network.EndpointSettings{}
	if wanted.ServiceNameAliasEnabled() {
		endpoint.Aliases = []string{d.Name}
	}
	if d.Spec.ContainerName != "" {
		endpoint.Aliases = append(endpoint.Aliases, d.Spec.ContainerName)
	}
	wanted = cmp.Or(wanted, &types.ServiceNetworkConfig{})
	endpoint.Aliases = append(endpoint.Aliases, wanted.Aliases...)
	endpoint.DriverOpts, endpoint.GwPriority = wanted.DriverOpts, wanted.GatewayPriority
	if written := cmp.Or(wanted.MacAddress, d.Spec.MacAddress); written != "" {
		hardware, err := net.ParseMAC(written)
		if err != nil {
			return nil, err
		}
		endpoint.MacAddress = network.HardwareAddr(hardware)
	}
	if wanted.Ipv4Address+wanted.Ipv6Address == "" {
		return endpoint, nil
	}
	endpoint.IPAMConfig = &network.EndpointIPAMConfig{}
	return endpoint, errors.Join(
		endpoint.IPAMConfig.IPv4Address.UnmarshalText([]byte(wanted.Ipv4Address)),
		endpoint.IPAMConfig.IPv6Address.UnmarshalText([]byte(wanted.Ipv6Address)))
}

func parsePorts(entry any) ([]types.ServicePortConfig, error) {
	if _, long := entry.(mapping); !long {
		return types.ParsePortConfig(fmt.Sprint(entry))
	}
	ports := make([]types.ServicePortConfig, 1)
	return ports, loader.Transform(entry, &ports[0])
}

func (d *draft) publish() error {
	entries, _ := d.raw["ports"].([]any)
	for _, entry := range entries {
		origin := d.place(d.at.child("ports").entry(fmt.Sprint(entry)))
		ports, err := parsePorts(entry)
		if d.published += len(ports); d.published > maxPorts {
			return errorAt(origin, "the project is past the limit of %d published ports", maxPorts)
		}
		for _, port := range ports {
			written := fmt.Sprintf("%s:%s:%d/%s", port.HostIP, port.Published, port.Target, strings.ToLower(cmp.Or(port.Protocol, "tcp")))
			err = cmp.Or(err, d.Definition.Publish(written, origin))
		}
		if err != nil {
			return errorAt(origin, "this port has a malformed address or number")
		}
	}
	// `expose` is left out: it only documents, and opens nothing.
	d.Definition.Config.ExposedPorts = network.PortSet{}
	for port := range d.Definition.Host.PortBindings {
		d.Definition.Config.ExposedPorts[port] = struct{}{}
	}
	return nil
}
