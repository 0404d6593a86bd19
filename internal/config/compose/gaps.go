package compose

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

func sections(list ...controls.Section) []controls.Section { return list }

// restrictions are the sections in which to say nothing is to be lax.
func restrictions() []controls.Section {
	return sections(controls.KernelSection, controls.IdentitySection, controls.CapabilitiesSection, controls.EscalationSection,
		controls.SyscallsSection, controls.LimitsSection, controls.NetworkSection)
}

func allSections() []controls.Section {
	return append(restrictions(), controls.NamespacesSection, controls.ModulesSection, controls.MountsSection, controls.DevicesSection,
		controls.KernelFilesSection, controls.EnvironmentSection, controls.PortsSection, controls.ImageSection)
}

// bearing returns the sections that a key of a service bears on, and those among them in which the
// engine's default would mislead if the key's value were missing.
func bearing(key string) (unconfirmed, unknown []controls.Section) {
	switch key {
	case "image":
		unknown = sections(controls.ImageSection)
	case "user", "userns_mode":
		return sections(controls.IdentitySection, controls.NamespacesSection), sections(controls.IdentitySection)
	case "group_add":
		return sections(controls.IdentitySection), nil
	case "runtime":
		unknown = sections(controls.KernelSection)
	case "cap_add":
		return sections(controls.CapabilitiesSection), nil
	case "cap_drop":
		unknown = sections(controls.CapabilitiesSection)
	case "privileged":
		return sections(controls.CapabilitiesSection, controls.SyscallsSection, controls.ModulesSection, controls.DevicesSection, controls.KernelFilesSection), nil
	case "security_opt":
		return sections(controls.EscalationSection, controls.SyscallsSection, controls.ModulesSection, controls.KernelFilesSection), sections(controls.EscalationSection)
	case "pid", "uts", "cgroup":
		return sections(controls.NamespacesSection), nil
	case "ipc":
		return sections(controls.NamespacesSection, controls.MountsSection), nil
	case "network_mode":
		return sections(controls.NetworkSection, controls.NamespacesSection, controls.PortsSection), sections(controls.NetworkSection)
	case "networks":
		unknown = sections(controls.NetworkSection)
	case "ports":
		return sections(controls.PortsSection), nil
	case "volumes", "volumes_from", "tmpfs", "secrets", "configs", "use_api_socket", "read_only":
		return sections(controls.MountsSection), nil
	case "devices", "device_cgroup_rules", "gpus":
		return sections(controls.DevicesSection), nil
	case "environment", "env_file":
		return sections(controls.EnvironmentSection), nil
	case "cpus", "cpu_quota", "cpu_period", "cpuset", "mem_limit", "memswap_limit", "pids_limit", "ulimits", "storage_opt", "deploy":
		unknown = sections(controls.LimitsSection)
	case "extends":
		return allSections(), restrictions()
	}
	return unknown, unknown
}

// noteUnknown records that a value of the service, below a key, is not settled.
func (s *Service) noteUnknown(key string, d unsettled) {
	unconfirmed, unknown := bearing(key)
	if key == "deploy" && !strings.Contains(string(d.at), "/resources/limits") {
		unconfirmed, unknown = nil, nil
		if strings.Contains(string(d.at), "/devices") {
			unconfirmed = sections(controls.DevicesSection)
		}
	}
	s.Definition.NoteUnknown(d.origin, d.why, unconfirmed...)
	if d.guessed {
		return
	}
	s.Unknown = append(s.Unknown, unknown...)
	if d.required || len(unconfirmed) > 0 && key != "environment" {
		s.Obstacles = append(s.Obstacles, errorAt(d.origin, "%s", d.why))
	} else if len(unconfirmed) == 0 || key == "environment" {
		s.Assumptions = append(s.Assumptions, errorAt(d.origin, "%s, so %s goes without it.", d.why, key).Error())
	}
}

// inherit takes over what is unknown about some sections of another service.
func (s *Service) inherit(other *Service, shared ...controls.Section) {
	for _, gap := range other.Definition.Gaps {
		if slices.Contains(shared, gap.Section) {
			s.Definition.NoteUnknown(gap.Origin, gap.Why, gap.Section)
		}
	}
	for _, section := range other.Unknown {
		if slices.Contains(shared, section) {
			s.Unknown = append(s.Unknown, section)
		}
	}
}
