package check

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// originOf returns where a section of the controls comes from, and whether it is set.
func originOf(c *controls.Controls, section controls.Section) (controls.Origin, bool) {
	switch {
	case section == controls.KernelSection && c.Kernel != nil:
		return c.Kernel.Origin, true
	case section == controls.IdentitySection && c.Identity != nil:
		return c.Identity.Origin, true
	case section == controls.CapabilitiesSection && c.Capabilities != nil:
		return c.Capabilities.Origin, true
	case section == controls.EscalationSection && c.Escalation != nil:
		return c.Escalation.Origin, true
	case section == controls.NamespacesSection && c.Namespaces != nil:
		return c.Namespaces.Origin, true
	case section == controls.SyscallsSection && c.Syscalls != nil:
		return c.Syscalls.Origin, true
	case section == controls.ModulesSection && c.Modules != nil:
		return c.Modules.Origin, true
	case section == controls.LimitsSection && c.Limits != nil:
		return c.Limits.Origin, true
	case section == controls.MountsSection && c.Mounts != nil:
		return c.Mounts.Origin, true
	case section == controls.DevicesSection && c.Devices != nil:
		return c.Devices.Origin, true
	case section == controls.KernelFilesSection && c.KernelFiles != nil:
		return c.KernelFiles.Origin, true
	case section == controls.EnvironmentSection && c.Environment != nil:
		return c.Environment.Origin, true
	case section == controls.NetworkSection && c.Network != nil:
		return c.Network.Origin, true
	case section == controls.FirewallSection && c.Firewall != nil:
		return c.Firewall.Origin, true
	case section == controls.AllowListSection && c.AllowList != nil:
		return c.AllowList.Origin, true
	case section == controls.PortsSection && c.Ports != nil:
		return c.Ports.Origin, true
	case section == controls.ImageSection && c.Image != nil:
		return c.Image.Origin, true
	case section == controls.PoliciesSection && c.Policies != nil:
		return c.Policies.Origin, true
	}
	return controls.Origin{}, false
}

func sectionWords(section controls.Section) string {
	if section == controls.EscalationSection {
		return "no_new_privs"
	}
	return strings.ReplaceAll(string(section), "_", " ")
}

// gapsOf includes an engine's gaps, in the sections for which only its word could be had.
func gapsOf(c *controls.Controls) []controls.Gap {
	if c.Declared == nil {
		return c.Gaps
	}
	return slices.Concat(c.Gaps, slices.DeleteFunc(slices.Clone(c.Declared.Gaps), func(gap controls.Gap) bool {
		origin, _ := originOf(c, gap.Section)
		// Nothing but the orchestrator's word can be had for these.
		return origin.Seen != controls.ByEngine && !slices.Contains([]controls.Section{controls.PoliciesSection, controls.TokensSection, controls.PermissionsSection}, gap.Section)
	}))
}
