package oci

import (
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/controls"
)

// namespace finds the entry for a kind of namespace, and its place.
func (b *bundle) namespace(kind specs.LinuxNamespaceType) (standing, controls.Origin) {
	i := slices.IndexFunc(b.spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == kind })
	if i < 0 {
		return shared, b.at("/linux/namespaces")
	}
	at := b.at("/linux/namespaces/%d", i)
	switch name := b.spec.Linux.Namespaces[i].Path; {
	case name == "":
		return fresh, at
	case path.Dir(name) == "/proc/1/ns" || path.Dir(name) == "/proc/self/ns":
		return shared, at
	}
	return joined, at
}

// standing is whose a namespace is.
type standing int

const (
	shared standing = iota
	fresh
	// joined is someone else's, who may be the host.
	joined
)

func (b *bundle) readNamespaces() error {
	kinds := []struct {
		written specs.LinuxNamespaceType
		kind    controls.Namespace
	}{
		{specs.UserNamespace, controls.UserNamespace}, {specs.MountNamespace, controls.MountNamespace},
		{specs.PIDNamespace, controls.PIDNamespace}, {specs.NetworkNamespace, controls.NetworkNamespace},
		{specs.IPCNamespace, controls.IPCNamespace}, {specs.UTSNamespace, controls.UTSNamespace},
		{specs.CgroupNamespace, controls.CgroupNamespace},
	}
	unused := map[specs.LinuxNamespaceType]bool{specs.TimeNamespace: true}
	namespaces := &controls.Namespaces{Origin: b.at("/linux/namespaces")}
	for _, k := range kinds {
		unused[k.written] = true
		switch whose, at := b.namespace(k.written); whose {
		case fresh:
			namespaces.Private = append(namespaces.Private, k.kind)
		case shared:
			namespaces.Shared = append(namespaces.Shared, k.kind)
		case joined:
			b.noteUnknown(at, "it joins a "+string(k.written)+" namespace, and the file does not say whose that is", controls.NamespacesSection)
		}
	}
	for i, namespace := range b.spec.Linux.Namespaces {
		if !unused[namespace.Type] {
			return b.source.Errorf(b.json.Line("/linux/namespaces/%d", i),
				"the namespace %q is unknown or given twice: use each of pid, network, mount, ipc, uts, user, cgroup and time once at most", namespace.Type)
		}
		unused[namespace.Type] = false
	}
	b.Controls.Namespaces = namespaces
	return nil
}

func (b *bundle) readNetwork() {
	whose, at := b.namespace(specs.NetworkNamespace)
	unknown := []controls.Section{controls.NetworkSection, controls.PortsSection}
	switch {
	case whose == shared:
		b.Controls.Network = &controls.Network{Origin: at, Reach: controls.SharesHosts}
	case whose == joined:
		b.noteUnknown(at, "it joins a network that is set up elsewhere", unknown...)
	case len(b.spec.Linux.NetDevices) > 0:
		b.noteUnknown(b.at("/linux/netDevices"), "it is given interfaces of the host, and the file does not say where they lead", unknown...)
	case b.hasStartHooks():
		b.noteUnknown(b.at("/hooks"), "a hook may set up a network", unknown...)
	default:
		b.Controls.Network = &controls.Network{Origin: at, Reach: controls.ReachesNothing}
		b.assume("nothing connects the new network namespace later, as an engine or a CNI plugin would")
	}
	if b.Controls.Network != nil {
		b.Controls.Ports = &controls.Ports{Origin: at}
	}
	if b.hasStartHooks() {
		b.assume("the hooks add no mounts and no devices")
	}
}

func (b *bundle) hasStartHooks() bool {
	h := b.spec.Hooks
	//nolint:staticcheck // Prestart is deprecated, and Docker still sets up its networks by it.
	return h != nil && len(slices.Concat(h.Prestart, h.CreateRuntime, h.CreateContainer, h.StartContainer, h.Poststart)) > 0
}
