package container

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

const (
	podmanDefaults = "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
	dockerExtras   = "AUDIT_WRITE MKNOD NET_RAW"
	dockerDefaults = podmanDefaults + " " + dockerExtras
	everything     = dockerDefaults + " AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_LOCK" +
		" IPC_OWNER LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST PERFMON SYSLOG SYS_ADMIN SYS_BOOT" +
		" SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM"

	all controls.Capability = "CAP_ALL"
)

func capabilityNames(written []string) (names []controls.Capability) {
	for _, name := range written {
		names = append(names, controls.Capability("CAP_"+strings.TrimPrefix(strings.ToUpper(name), "CAP_")))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func capabilitySet(names string) []controls.Capability { return capabilityNames(strings.Fields(names)) }

func without(set, others []controls.Capability) []controls.Capability {
	return slices.DeleteFunc(slices.Clone(set), func(c controls.Capability) bool { return slices.Contains(others, c) })
}

func (d *Definition) bounding() []controls.Capability {
	added, dropped := capabilityNames(d.Host.CapAdd), capabilityNames(d.Host.CapDrop)
	defaults := dockerDefaults
	if d.Engine == Podman {
		defaults = podmanDefaults
	}
	switch {
	case d.Host.Privileged:
		return capabilitySet(everything)
	case slices.Contains(added, all):
		return without(capabilitySet(everything), dropped)
	case slices.Contains(dropped, all):
		return added
	}
	// What is both added and dropped stays.
	set := append(without(capabilitySet(defaults), dropped), added...)
	slices.Sort(set)
	return slices.Compact(set)
}

func (d *Definition) capabilities(user *controls.Identity) *controls.Capabilities {
	c := &controls.Capabilities{Origin: d.at("CapAdd", "CapDrop"), Bounding: d.bounding(), Privileged: d.Host.Privileged}
	if c.Privileged {
		c.Origin = d.at("Privileged")
	}
	switch added := capabilityNames(d.Host.CapAdd); {
	case user != nil && user.UID == 0:
		c.Effective = c.Bounding
	case d.Engine == Podman && slices.Contains(added, all):
		c.Effective = c.Bounding
	case d.Engine == Podman:
		// Podman hands what was added to any user. Docker leaves that to root.
		c.Effective = added
	}
	c.Permitted = c.Effective
	if user == nil && len(c.Effective) < len(c.Bounding) {
		d.NoteUnknown(d.at("User"), "it holds its whole bounding set if its user is root, which only the image tells", controls.CapabilitiesSection)
	}
	return c
}
