package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
)

// htmlControl is one section of a sandbox's controls. Seen is empty where it is not known.
type htmlControl struct {
	Name, Seen string
	Values     []string
	// AlsoUnconfined means that the baseline shows the same, so the sandbox is not its cause.
	AlsoUnconfined bool
}

// Folded keeps a long list from burying the rest.
func (c htmlControl) Folded() bool { return len(c.Values) > 16 }

func htmlControls(confined, unconfined *controls.Controls) []htmlControl {
	if confined == nil {
		return nil
	}
	rows := htmlSections(confined)
	for i, twin := range htmlSections(cmp.Or(unconfined, &controls.Controls{})) {
		rows[i].AlsoUnconfined = twin.Seen != "" && slices.Equal(rows[i].Values, twin.Values)
	}
	return append(rows, htmlPodSections(confined)...)
}

func htmlSection[T any](name string, section *T, describe func(*T) (controls.Origin, []string)) htmlControl {
	if section == nil {
		return htmlControl{Name: name}
	}
	origin, values := describe(section)
	if values = slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" }); len(values) == 0 {
		values = []string{"none"}
	}
	seen := "from " + string(origin.Seen)
	switch origin.Seen {
	case controls.InFile:
		seen = "in " + fileLine(cmp.Or(origin.File, "a file"), origin.Line)
	case controls.ByEngine:
		seen = "by the engine"
	}
	return htmlControl{Name: name, Values: values, Seen: seen + textIf(origin.Whose == controls.OfRuntime, ", of the runtime")}
}

func htmlList[T any](label string, values []T) string {
	return prefixed(label, commaList(values))
}

func htmlOptional[T any](label string, value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(label, *value)
}

func htmlSections(c *controls.Controls) []htmlControl {
	return slices.Concat(htmlProcessSections(c), htmlFileSections(c), htmlNetworkSections(c))
}

func htmlProcessSections(c *controls.Controls) []htmlControl {
	return []htmlControl{
		htmlSection("kernel", c.Kernel, func(s *controls.Kernel) (controls.Origin, []string) {
			return s.Origin, one(": ", string(s.Kind), joined(" ", s.Name, s.Release))
		}),
		htmlSection("identity", c.Identity, func(s *controls.Identity) (controls.Origin, []string) {
			return s.Origin, []string{
				fmt.Sprintf("inside: uid %d, gid %d", s.UID, s.GID),
				prefixed("on the host: ", joined(", ", htmlOptional("uid ", s.HostUID), htmlOptional("gid ", s.HostGID))),
				htmlList("uid map: ", mapped(s.UIDMap, func(ids controls.IDRange) string {
					return fmt.Sprintf("%d is the host's %d (range of %d)", ids.Inside, ids.Host, ids.Count)
				})),
			}
		}),
		htmlSection("capabilities", c.Capabilities, func(s *controls.Capabilities) (controls.Origin, []string) {
			return s.Origin, []string{
				textIf(s.Privileged, "privileged mode"),
				cmp.Or(htmlList("has or can raise: ", s.Held()), "has none"), htmlList("inheritable: ", s.Inheritable), htmlList("bounding set: ", s.Bounding),
			}
		}),
		htmlSection("escalation", c.Escalation, func(s *controls.Escalation) (controls.Origin, []string) {
			return s.Origin, []string{"no_new_privs is " + textIf(!s.NoNewPrivs, "not ") + "set"}
		}),
		htmlSection("namespaces", c.Namespaces, func(s *controls.Namespaces) (controls.Origin, []string) {
			return s.Origin, []string{htmlList("private: ", s.Private), htmlList("shared with the host: ", s.Shared)}
		}),
		htmlSection("system calls", c.Syscalls, func(s *controls.Syscalls) (controls.Origin, []string) {
			calls := map[bool][]string{}
			for _, call := range s.Calls {
				calls[call.Open] = append(calls[call.Open], call.Name+" ("+call.Answer+")")
			}
			return s.Origin, []string{
				fmt.Sprintf("filters: %d", s.Filters), htmlList("open: ", calls[true]), htmlList("not shown open: ", calls[false]),
			}
		}),
		htmlSection("security modules", c.Modules, func(s *controls.Modules) (controls.Origin, []string) {
			return s.Origin, []string{
				cmp.Or(htmlOptional("Landlock layers: ", s.LandlockLayers), "Landlock layers: not known"),
				prefixed("AppArmor: ", s.AppArmor), prefixed("SELinux: ", s.SELinux),
			}
		}),
		htmlSection("limits", c.Limits, func(s *controls.Limits) (controls.Origin, []string) {
			return s.Origin, limitsSeen(s)
		}),
		htmlSection("secrets", c.Secrets, func(s *controls.Secrets) (controls.Origin, []string) {
			return s.Origin, []string{htmlList("in its variables: ", s.Variables), htmlList("in other processes: ", s.InProcesses)}
		}),
		htmlSection("variables", c.Environment, func(s *controls.Environment) (controls.Origin, []string) {
			return s.Origin, one(", ", s.Names...)
		}),
	}
}

func htmlFileSections(c *controls.Controls) []htmlControl {
	return []htmlControl{
		htmlSection("image", c.Image, func(s *controls.Image) (controls.Origin, []string) {
			return s.Origin, []string{cmp.Or(s.Name, "built on the spot")}
		}),
		htmlSection("mounts", c.Mounts, func(s *controls.Mounts) (controls.Origin, []string) {
			return s.Origin, append(mapped(s.List, func(m controls.Mount) string {
				return m.Path + ": " + joined(", ", prefixed("the volume ", m.Volume), prefixed("the host's ", m.Source), m.Type, textIf(m.Opaque, "source unknown"),
					cmp.Or(textIf(m.ReadOnly, "read-only"), "read-write"),
					textIf(m.NoDev, "nodev"), textIf(m.NoExec, "noexec"), textIf(m.NoSUID, "nosuid")) +
					textIf(m.Line > 0, " ("+fileLine(cmp.Or(m.File, s.File), m.Line)+")")
			}), htmlList("writable places: ", s.Writable))
		}),
		htmlSection("devices", c.Devices, func(s *controls.Devices) (controls.Origin, []string) {
			return s.Origin, mapped(s.List, func(d controls.Device) string {
				return fmt.Sprintf("%s: %s %d:%d%s", d.Path, d.Type, d.Major, d.Minor, textIf(d.Writable, ", writable"))
			})
		}),
		htmlSection("kernel files", c.KernelFiles, func(s *controls.KernelFiles) (controls.Origin, []string) {
			return s.Origin, mapped(s.List, func(file controls.KernelFile) string {
				return file.Path + ": " + cmp.Or(joined(", ", textIf(file.Readable, "readable"), textIf(file.Writable, "writable")), "no access")
			})
		}),
		htmlSection("inherited descriptors", c.Descriptors, func(s *controls.Descriptors) (controls.Origin, []string) {
			return s.Origin, mapped(s.List, func(d controls.Descriptor) string {
				return fmt.Sprintf("%d: %s", d.Number, joined(" ", string(d.Type), d.Path))
			})
		}),
	}
}

func htmlNetworkSections(c *controls.Controls) []htmlControl {
	return []htmlControl{
		htmlSection("network", c.Network, func(s *controls.Network) (controls.Origin, []string) {
			return s.Origin, append([]string{
				cmp.Or(reachSeen(s.Reach), htmlList("interfaces: ", s.Interfaces), "no interface but the loopback"),
				htmlList("addresses: ", s.Addresses), htmlList("gateways: ", s.Gateways), htmlList("resolvers: ", s.Resolvers),
				textIf(s.Listeners > 0, fmt.Sprintf("listeners: %d", s.Listeners)),
			}, mapped(s.Proxies, func(proxy controls.Proxy) string {
				return fmt.Sprintf("%s: %s://%s:%d", proxy.Variable, proxy.Scheme, proxy.Host, proxy.Port)
			})...)
		}),
		htmlSection("firewall", c.Firewall, func(s *controls.Firewall) (controls.Origin, []string) {
			return s.Origin, slices.Concat(s.Rules, mapped(s.Openings, func(o controls.Opening) string {
				return fmt.Sprintf("lets out: %s to %s–%s, ports %d–%d", o.Protocol, o.First, o.Last, o.FirstPort, o.LastPort)
			}), []string{htmlList("not understood: ", s.Unread)})
		}),
		htmlSection("published ports", c.Ports, func(s *controls.Ports) (controls.Origin, []string) {
			return s.Origin, portsSeen(s)
		}),
		htmlSection("proxy allow-list", c.AllowList, func(s *controls.AllowList) (controls.Origin, []string) {
			return s.Origin, s.Hosts
		}),
	}
}
