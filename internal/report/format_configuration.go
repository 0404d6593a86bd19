package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// configurationSeen sums up the restrictions that the sandbox was seen to have. A part that is not
// known is left out. Nothing here is escaped.
func configurationSeen(r *record.Record) []entry {
	settings := entry{"settings", mapped(r.Target.Settings, func(file record.SettingsFile) string {
		return fmt.Sprintf("%s (SHA-256 %.12s)", fileLine(file.Path, 0), file.SHA256)
	})}
	c := r.Controls
	if c == nil && wasWatched(r) {
		return nil
	}
	if c == nil && isScore(r) {
		return without([]entry{settings}, nil)
	}
	if c == nil {
		return []entry{settings, {"controls", []string{"not known"}}}
	}
	return []entry{
		settings,
		{"confinement", one("; ", confinementSeen(c)...)},
		{"privileges", one("; ", privilegesSeen(c)...)},
		{"files", one("; ", filesSeen(c)...)},
		{"limits", limitsSeen(c.Limits)},
		{"network", one("; ", networkSeen(c)...)},
		{"firewall", firewallSeen(c.Firewall)},
		{"published ports", one(", ", portsSeen(c.Ports)...)},
		{"unknown", gapsSeen(c.Gaps)},
	}
}

func portsSeen(ports *controls.Ports) []string {
	if ports == nil {
		return nil
	}
	return mapped(ports.List, func(port controls.Port) string {
		number := cmp.Or(textIf(port.Number == 0, "every exposed port"), fmt.Sprintf("%d/%s", port.Number, port.Protocol))
		return number + " on " + cmp.Or(textIf(port.HostAddress.IsUnspecified(), "every interface"), port.HostAddress.String())
	})
}

// gapsSeen gives each cause once, with all the sections that it bears on.
func gapsSeen(gaps []controls.Gap) []string {
	groups := groupBy(gaps, func(gap controls.Gap) controls.Gap { return controls.Gap{Origin: gap.Origin, Why: gap.Why} })
	return mapped(groups, func(same []controls.Gap) string {
		sections := mapped(same, func(gap controls.Gap) string { return strings.ReplaceAll(string(gap.Section), "_", " ") })
		gap := same[0]
		return commaList(sections) + ": " + gap.Why + textIf(gap.File != "", " ("+fileLine(gap.File, gap.Line)+")")
	})
}

// reachSeen is empty for a network that was seen and not declared.
func reachSeen(reach controls.Reach) string {
	return cmp.Or(map[controls.Reach]string{
		controls.ReachesNothing: "loopback only", controls.ReachesProxy: "loopback and a proxy only",
		controls.ReachesLink: "a network with the host on it, and no route beyond",
		controls.ReachesAll:  "a network with a route to everywhere", controls.SharesHosts: "the host's own network",
	}[reach], string(reach))
}

func commaList[T any](items []T) string {
	return strings.Join(mapped(items, func(item T) string { return fmt.Sprint(item) }), ", ")
}

// firstFew names the start of a list that the record has in full.
func firstFew[T any](items []T) string {
	const most = 6
	if len(items) <= most+1 {
		return commaList(items)
	}
	return fmt.Sprintf("%s and %d more", commaList(items[:most]), len(items)-most)
}

func confinementSeen(c *controls.Controls) []string {
	var parts []string
	if c.HasOwnKernel() {
		parts = append(parts, "a kernel of its own"+prefixed(": ", c.Kernel.Name))
	}
	if c.Namespaces != nil {
		parts = append(parts, "private namespaces: "+cmp.Or(commaList(c.Namespaces.Private), "none"))
	}
	if c.Syscalls != nil {
		parts = append(parts, fmt.Sprintf("seccomp filters: %d", c.Syscalls.Filters))
	}
	if modules := c.Modules; modules != nil {
		if layers := modules.LandlockLayers; layers != nil && *layers > 0 {
			parts = append(parts, fmt.Sprintf("Landlock layers: %d", *layers))
		}
		parts = append(parts, prefixed("AppArmor: ", modules.AppArmor), prefixed("SELinux: ", modules.SELinux))
	}
	return parts
}

func privilegesSeen(c *controls.Controls) []string {
	var parts []string
	if identity := c.Identity; identity != nil {
		user := fmt.Sprintf("uid %d", identity.UID)
		if identity.HostUID != nil {
			user += fmt.Sprintf(" (%d on the host)", *identity.HostUID)
		}
		parts = append(parts, user)
	}
	if c.Capabilities != nil {
		parts = append(parts, textIf(c.Capabilities.Privileged, "privileged mode"), "capabilities: "+cmp.Or(firstFew(c.Capabilities.Held()), "none"))
	}
	switch {
	case c.Escalation == nil:
		return parts
	case c.Escalation.NoNewPrivs:
		return append(parts, "no_new_privs is set")
	}
	return append(parts, "no_new_privs is not set")
}

// filesSeen leaves out devices, which would crowd out the folders.
func filesSeen(c *controls.Controls) []string {
	mounts := c.Mounts
	if mounts == nil {
		return nil
	}
	var devices, readOnly, readWrite, volumes []string
	if c.Devices != nil {
		devices = mapped(c.Devices.List, func(device controls.Device) string { return device.Path })
	}
	for _, mount := range mounts.List {
		switch {
		case mount.Volume != "":
			volumes = append(volumes, mount.Volume+" at "+mount.Path)
		case mount.Source == "", slices.Contains(devices, mount.Path):
		case mount.ReadOnly:
			readOnly = append(readOnly, mount.Source)
		default:
			readWrite = append(readWrite, mount.Source)
		}
	}
	distinct := func(paths []string) string { return firstFew(slices.Compact(slices.Sorted(slices.Values(paths)))) }
	return []string{
		prefixed("host paths, read-write: ", distinct(readWrite)),
		prefixed("host paths, read-only: ", distinct(readOnly)),
		prefixed("volumes: ", distinct(volumes)),
		prefixed("writable inside: ", distinct(mounts.Writable)),
	}
}

func limitsSeen(limits *controls.Limits) []string {
	if limits == nil {
		return nil
	}
	units := map[controls.Resource]string{controls.Memory: " bytes", controls.CPU: " thousandths of a CPU"}
	return one("", cmp.Or(commaList(mapped(limits.List, func(limit controls.Limit) string {
		unit := units[limit.Resource]
		if limit.Setting == "RLIMIT_CPU" {
			unit = " seconds"
		}
		return fmt.Sprintf("%s %d%s", limit.Setting, limit.Value, unit)
	})), "none"))
}

func networkSeen(c *controls.Controls) []string {
	var parts []string
	if network := c.Network; network != nil {
		proxies := mapped(network.Proxies, func(proxy controls.Proxy) string {
			return fmt.Sprintf("%s://%s:%d", proxy.Scheme, proxy.Host, proxy.Port)
		})
		slices.Sort(proxies)
		parts = append(parts, cmp.Or(reachSeen(network.Reach), "interfaces: "+cmp.Or(firstFew(network.Interfaces), "loopback only")),
			prefixed("gateways: ", firstFew(network.Gateways)), prefixed("resolvers: ", firstFew(network.Resolvers)),
			prefixed("proxies: ", firstFew(slices.Compact(proxies))))
	}
	if c.AllowList != nil {
		parts = append(parts, "its own allow-list: "+cmp.Or(commaList(c.AllowList.Hosts), "empty"))
	}
	return parts
}

func firewallSeen(firewall *controls.Firewall) []string {
	if firewall == nil {
		return nil
	}
	return slices.Concat(firewall.Rules, mapped(firewall.Unread, func(rule string) string { return "not understood: " + rule }))
}
