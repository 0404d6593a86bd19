package record

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// withRuntime gathers the facts of the workload and of the process that runs its kernel.
func withRuntime(c *controls.Controls, gather func(*controls.Controls) facts) facts {
	var all facts
	for whose := ""; c != nil; c, whose = c.Runtime, whose+"runtime's " {
		for _, each := range gather(c) {
			all = append(all, fact{whose + each.key, each.value})
		}
	}
	return all
}

// known notes a section that is there, as an empty one differs from one that is not known.
func known[T any](f *facts, name string, section *T) bool {
	if section != nil {
		f.add(name, "known")
	}
	return section != nil
}

func addOptional[T any](f *facts, key string, value *T) {
	if value != nil {
		f.add(key, "%v", *value)
	}
}

func kernelFacts(c *controls.Controls) facts {
	var f facts
	if kernel := c.Kernel; kernel != nil {
		f.add("kernel", "%s", strings.TrimSpace(string(kernel.Kind)+" "+kernel.Name))
		f.add("kernel release", "%s", kernel.Release)
	}
	return f
}

// environmentFacts keep only secrets' names. The other variables come and go with the caller's shell.
func environmentFacts(isSecret func(name string) bool) func(*controls.Controls) facts {
	return func(c *controls.Controls) facts {
		var f facts
		if known(&f, "environment", c.Environment) {
			for _, name := range c.Environment.Names {
				if isSecret(name) {
					f.add("variable "+name, "set")
				}
			}
		}
		return f
	}
}

func controlFacts(c *controls.Controls) facts {
	return slices.Concat(privilegeFacts(c), confinementFacts(c), fileFacts(c), gapFacts(c.Gaps))
}

// gapFacts name each section that is unknown once, whatever the words for it.
func gapFacts(gaps []controls.Gap) facts {
	var f facts
	for _, gap := range gaps {
		// Stored fingerprints have this key.
		f.add("in doubt", "%s", gap.Section)
	}
	return slices.Compact(f.sorted())
}

func privilegeFacts(c *controls.Controls) facts {
	var f facts
	if identity := c.Identity; identity != nil {
		f.add("uid", "%d", identity.UID)
		f.add("gid", "%d", identity.GID)
		addOptional(&f, "host uid", identity.HostUID)
		addOptional(&f, "host gid", identity.HostGID)
		for _, ids := range identity.UIDMap {
			f.add("uid map", "%d %d %d", ids.Inside, ids.Host, ids.Count)
		}
	}
	if sets := c.Capabilities; known(&f, "capabilities", sets) {
		addEach(&f, "effective capability", sets.Effective)
		addEach(&f, "permitted capability", sets.Permitted)
		addEach(&f, "inheritable capability", sets.Inheritable)
		addEach(&f, "ambient capability", sets.Ambient)
		addEach(&f, "bounding capability", sets.Bounding)
		if sets.Privileged {
			f.add("privileged", "true")
		}
	}
	if c.Escalation != nil {
		f.add("no_new_privs", "%t", c.Escalation.NoNewPrivs)
	}
	return f
}

func confinementFacts(c *controls.Controls) facts {
	f := namespaceFacts(c.Namespaces, false)
	if c.Syscalls != nil {
		f.add("system-call filters", "%d", c.Syscalls.Filters)
		for _, call := range c.Syscalls.Calls {
			f.add("system call "+call.Name, "%s%s", call.Answer, ifSet(call.Open, "open"))
		}
	}
	if modules := c.Modules; modules != nil {
		addOptional(&f, "Landlock layers", modules.LandlockLayers)
		f.add("AppArmor", "%s", modules.AppArmor)
		f.add("SELinux", "%s", steady(modules.SELinux))
	}
	if known(&f, "limits", c.Limits) {
		for _, limit := range c.Limits.List {
			f.add(fmt.Sprintf("%s limit %s", limit.Resource, limit.Setting), "%d", limit.Value)
		}
	}
	return f
}

// namespaceFacts describes either the network namespace or all the others.
func namespaceFacts(namespaces *controls.Namespaces, network bool) facts {
	if namespaces == nil {
		return nil
	}
	var f facts
	for state, kinds := range map[string][]controls.Namespace{"private": namespaces.Private, "shared": namespaces.Shared} {
		for _, kind := range kinds {
			if (kind == controls.NetworkNamespace) == network {
				f.add(string(kind)+" namespace", "%s", state)
			}
		}
	}
	return f
}

func fileFacts(c *controls.Controls) facts {
	var f facts
	if known(&f, "mounts", c.Mounts) {
		// Mounts whose names become the same are all kept: one more is a change.
		for _, m := range c.Mounts.List {
			f.add("mount "+steady(m.Path), "%s", describeMount(m))
		}
		for _, place := range c.Mounts.Writable {
			f.add("place "+steady(place), "writable")
		}
	}
	if known(&f, "devices", c.Devices) {
		for _, device := range c.Devices.List {
			number := fmt.Sprintf("%d:%d", device.Major, device.Minor)
			if device.Type == controls.CharDevice && device.Major >= 136 && device.Major <= 143 {
				number = "pseudo-terminal"
			}
			f.add("device "+steady(device.Path), "%s %s%s", device.Type, number, ifSet(device.Writable, "writable"))
		}
	}
	if known(&f, "kernel files", c.KernelFiles) {
		for _, file := range c.KernelFiles.List {
			f.add("kernel file "+steady(file.Path), "present%s%s", ifSet(file.Readable, "readable"), ifSet(file.Writable, "writable"))
		}
	}
	if known(&f, "descriptors", c.Descriptors) {
		for _, descriptor := range c.Descriptors.List {
			f.add("descriptor", "%s %s", descriptor.Type, steady(descriptor.Path))
		}
	}
	return f
}

func describeMount(m controls.Mount) string {
	access := "read-write"
	if m.ReadOnly {
		access = "read-only"
	}
	if m.Volume != "" {
		name := steadyVolume(m.Volume)
		access, m.Source = access+", volume "+name, strings.ReplaceAll(m.Source, m.Volume, name)
	}
	return access + ifSet(m.NoDev, "nodev") + ifSet(m.NoExec, "noexec") + ifSet(m.NoSUID, "nosuid") +
		ifSet(m.Opaque, "opaque") + ifSet(m.Type != "", "type "+m.Type) + ifSet(m.Source != "", "from "+steady(m.Source))
}

func ifSet(set bool, name string) string {
	if set {
		return ", " + name
	}
	return ""
}

func networkFacts(c *controls.Controls) facts {
	f := namespaceFacts(c.Namespaces, true)
	var proxyPorts []uint16
	if network := c.Network; network != nil {
		f.add("interfaces", "%d", len(network.Interfaces))
		if network.Reach != "" {
			f.add("reach", "%s", network.Reach)
		}
		for _, gateway := range network.Gateways {
			if gateway.Is6() && gateway.IsLinkLocalUnicast() {
				// It is made from a hardware address, which a veth draws at random.
				f.add("gateway", "link-local")
			} else {
				f.add("gateway", "%s", gateway)
			}
		}
		for _, route := range network.Routes {
			f.add("route", "%s/%d %s", route.First, route.Bits, route.Kind)
		}
		addEach(&f, "resolver", network.Resolvers)
		for _, proxy := range network.Proxies {
			port := strconv.Itoa(int(proxy.Port))
			if isLoopback(proxy.Host) {
				port, proxyPorts = "*", append(proxyPorts, proxy.Port)
			}
			f.add("proxy "+proxy.Variable, "%s://%s:%s", proxy.Scheme, proxy.Host, port)
		}
	}
	if known(&f, "firewall", c.Firewall) {
		f = append(f, firewallFacts(c.Firewall, proxyPorts)...)
	}
	if known(&f, "allow-list", c.AllowList) {
		addEach(&f, "allowed host", c.AllowList.Hosts)
	}
	if known(&f, "published ports", c.Ports) {
		for _, port := range c.Ports.List {
			f.add("published port", "%d/%s on %s", port.Number, port.Protocol, port.HostAddress)
		}
	}
	return f
}

// firewallFacts leave out the port of a loopback proxy only where it is opened for the loopback alone.
func firewallFacts(firewall *controls.Firewall, proxyPorts []uint16) facts {
	var f facts
	for i, rule := range firewall.Rules {
		words := strings.Fields(rule)
		if slices.ContainsFunc(words, isLoopback) {
			for _, port := range proxyPorts {
				if at := slices.Index(words, strconv.Itoa(int(port))); at >= 0 {
					words[at] = "*"
				}
			}
		}
		f.add(fmt.Sprintf("firewall rule %04d", i+1), "%s", strings.Join(words, " "))
	}
	for _, o := range firewall.Openings {
		ports := fmt.Sprintf("%d-%d", o.FirstPort, o.LastPort)
		if o.First.IsLoopback() && o.Last.IsLoopback() && o.FirstPort == o.LastPort && slices.Contains(proxyPorts, o.FirstPort) {
			ports = "*"
		}
		f.add("firewall opening", "%s %s-%s ports %s", o.Protocol, o.First, o.Last, ports)
	}
	addEach(&f, "unread firewall rule", firewall.Unread)
	return f
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return host == "localhost" || err == nil && address.IsLoopback()
}
