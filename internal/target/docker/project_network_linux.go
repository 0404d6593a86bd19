package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/internal/config/compose"
)

// copiedNetwork stands in for a network of the file.
type copiedNetwork struct {
	name string
	// moved says that it could not have the file's subnets.
	moved bool
	// first is the copy that made it, which alone has the file's fixed addresses on it.
	first *projectCopy
}

// join returns the network that stands for one of the file, and a container's settings on it.
func (c *projectCopy) join(ctx context.Context, name string, wanted *network.EndpointSettings) (string, *network.EndpointSettings, error) {
	declared := c.declared.Networks[name]
	if declared.External {
		// With a name or an address of the user's own service, the copy would get its traffic.
		c.run.Deviate("on the external network %s, the copy had no aliases or fixed addresses", name)
		return name, &network.EndpointSettings{DriverOpts: wanted.DriverOpts, GwPriority: wanted.GwPriority}, nil
	}
	copied, made := c.networks[name]
	if !made {
		var err error
		if copied, err = c.makeNetwork(ctx, declared); err != nil {
			return "", nil, failure(fmt.Sprintf("a copy of the network %s could not be made: %v", c.usersName(name), err), "")
		}
		c.networks[name] = copied
	}
	if copied.moved || copied.first != c {
		wanted.IPAMConfig, wanted.MacAddress = nil, nil
	}
	return copied.name, wanted, nil
}

// usersName is what the user's own project calls a network or volume of the copy.
func (c *projectCopy) usersName(name string) string {
	return strings.ReplaceAll(name, c.name, c.project.name)
}

func (c *projectCopy) makeNetwork(ctx context.Context, declared types.NetworkConfig) (copiedNetwork, error) {
	const bridgeOption = "com.docker.network.bridge.name"
	copied := copiedNetwork{name: c.run.scratchName("network " + declared.Name), first: c}
	options := client.NetworkCreateOptions{
		Driver: declared.Driver, Options: maps.Clone(declared.DriverOpts), Internal: declared.Internal, Attachable: declared.Attachable,
		EnableIPv4: declared.EnableIPv4, EnableIPv6: declared.EnableIPv6, Labels: c.labels(c.owns(declared.Name)),
	}
	if bridge := options.Options[bridgeOption]; bridge != "" {
		if _, absent := net.InterfaceByName(bridge); absent == nil || !c.run.engine.local {
			delete(options.Options, bridgeOption)
			c.run.Deviate("a copy's bridge was not called %s, which was taken, so the host's rules for that name did not apply", bridge)
		}
	}
	var err error
	if options.IPAM, err = addressing(declared.Ipam); err != nil {
		return copied, errors.New("its ipam has a malformed address")
	}
	if _, err = c.run.engine.NetworkCreate(ctx, copied.name, options); err == nil || len(declared.Ipam.Config) == 0 {
		return copied, err
	}
	// The user's own project, or the first tenant, has the subnets.
	options.IPAM.Config, copied.moved = nil, true
	if _, again := c.run.engine.NetworkCreate(ctx, copied.name, options); again != nil {
		return copied, err
	}
	c.run.Deviate("a copy of the network %s had another subnet and no fixed addresses, as the file's were taken", c.usersName(declared.Name))
	return copied, nil
}

func addressing(declared types.IPAMConfig) (*network.IPAM, error) {
	ipam := &network.IPAM{Driver: declared.Driver, Options: declared.Options}
	var problems []error
	for _, pool := range declared.Config {
		config := network.IPAMConfig{AuxAddress: map[string]netip.Addr{}}
		problems = append(problems, config.Subnet.UnmarshalText([]byte(pool.Subnet)), config.IPRange.UnmarshalText([]byte(pool.IPRange)), config.Gateway.UnmarshalText([]byte(pool.Gateway)))
		for name, written := range pool.AuxiliaryAddresses {
			address, err := netip.ParseAddr(written)
			config.AuxAddress[name], problems = address, append(problems, err)
		}
		ipam.Config = append(ipam.Config, config)
	}
	return ipam, errors.Join(problems...)
}

// freePorts publishes the ports of the agent's network on free ones of the host, and no others.
func (c *projectCopy) freePorts(s *compose.Service) network.PortMap {
	owner := c.agent
	for strings.HasPrefix(owner.Spec.NetworkMode, servicePrefix) {
		owner = c.declared.Service(strings.TrimPrefix(owner.Spec.NetworkMode, servicePrefix))
	}
	ports := s.Definition.Host.PortBindings
	if s != owner && len(ports) > 0 {
		c.run.Deviate("the ports of the service %s were not published", s.Name)
		return nil
	}
	for _, bindings := range ports {
		for i := range bindings {
			if bindings[i].HostPort != "" {
				bindings[i].HostPort = ""
				c.run.Deviate("ports were published on free ports of the host, in place of the fixed ones")
			}
		}
	}
	return ports
}
