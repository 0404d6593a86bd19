package oci

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
)

func (b *bundle) readIdentity() {
	user := b.spec.Process.User
	identity := &controls.Identity{Origin: b.at("/process/user"), UID: user.UID, GID: user.GID}
	b.Controls.Identity = identity
	whose, at := b.namespace(specs.UserNamespace)
	switch whose {
	case joined:
	case shared:
		identity.HostUID, identity.HostGID = &user.UID, &user.GID
	case fresh:
		users := idMap(b.spec.Linux.UIDMappings)
		identity.UIDMap, identity.HostUID, identity.HostGID = users, users.Outside(user.UID), idMap(b.spec.Linux.GIDMappings).Outside(user.GID)
	}
	if identity.HostUID == nil {
		b.noteUnknown(at, "the file does not say which user of the host the container's user is", controls.IdentitySection, controls.KernelFilesSection)
	}
	b.assume("the runtime is started in the host's own user namespace, and not by a rootless engine")
}

func idMap(mappings []specs.LinuxIDMapping) (ranges process.IDMap) {
	for _, m := range mappings {
		ranges = append(ranges, controls.IDRange{Inside: m.ContainerID, Host: m.HostID, Count: m.Size})
	}
	return ranges
}

// readCapabilities gives the sets that the program has once it is running. The file's are those from
// before the runtime executes it, and the kernel then works them out anew.
func (b *bundle) readCapabilities() {
	process, at := b.spec.Process, b.at("/process/capabilities")
	if process.Capabilities == nil && process.User.UID == 0 {
		b.noteUnknown(at, "with no capabilities listed, some runtimes leave root all of them and others none", controls.CapabilitiesSection)
		return
	}
	var asked specs.LinuxCapabilities
	if process.Capabilities != nil {
		asked = *process.Capabilities
	}
	ambient := common(asked.Ambient, common(asked.Permitted, asked.Inheritable))
	held := ambient
	if process.User.UID == 0 {
		if held = slices.Concat(asked.Bounding, asked.Inheritable); process.NoNewPrivileges {
			held = common(held, asked.Permitted)
		}
	}
	b.Controls.Capabilities = &controls.Capabilities{
		Origin: at, Effective: named(held), Permitted: named(held), Inheritable: named(asked.Inheritable), Ambient: named(ambient), Bounding: named(asked.Bounding),
	}
}

func common(some, others []string) []string {
	return slices.DeleteFunc(slices.Clone(some), func(name string) bool { return !slices.Contains(others, name) })
}

func named(names []string) (list []controls.Capability) {
	for _, name := range names {
		list = append(list, controls.Capability(name))
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// mayUse reports whether the process may have a capability over the host, and not just over a user
// namespace of its own.
func (b *bundle) mayUse(capability controls.Capability) bool {
	held := b.Controls.Capabilities
	return !b.Controls.Namespaces.IsPrivate(controls.UserNamespace) && (held == nil || slices.Contains(held.Held(), capability))
}

func (b *bundle) isHostRoot() bool {
	uid := b.Controls.Identity.HostUID
	return uid != nil && *uid == 0
}

func (b *bundle) readConfinement() {
	process, c := b.spec.Process, b.Controls
	c.Escalation = &controls.Escalation{Origin: b.at("/process/noNewPrivileges"), NoNewPrivs: process.NoNewPrivileges}
	c.Syscalls = &controls.Syscalls{Origin: b.at("/linux/seccomp")}
	if filters(b.spec.Linux.Seccomp) {
		c.Syscalls.Filters = 1
	}
	c.Modules = &controls.Modules{Origin: b.at("/process/selinuxLabel"), SELinux: process.SelinuxLabel}
	if profile := process.ApparmorProfile; profile != "" && profile != "unconfined" {
		c.Modules.Origin, c.Modules.AppArmor = b.at("/process/apparmorProfile"), profile+" (enforce)"
	}
	if c.Modules.AppArmor+c.Modules.SELinux != "" {
		b.assume("the host enforces the AppArmor profile or SELinux label that the file names")
	}
}

// filters reports whether a profile stops any call at all.
func filters(profile *specs.LinuxSeccomp) bool {
	stops := func(action specs.LinuxSeccompAction) bool {
		return action != specs.ActAllow && action != specs.ActLog && action != ""
	}
	return profile != nil && (stops(profile.DefaultAction) ||
		slices.ContainsFunc(profile.Syscalls, func(rule specs.LinuxSyscall) bool { return stops(rule.Action) && len(rule.Names) > 0 }))
}
