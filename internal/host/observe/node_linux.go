package observe

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Marks are what two processes have in common only if they share a kernel, or a namespace of it.
type Marks struct {
	// BootID and Release are empty where they are not known.
	BootID, Release string
	Namespaces      map[controls.Namespace]uint64
}

// Node is a machine that sandcheck cannot look at, as far as others tell of it.
type Node struct {
	// Reported is its orchestrator's word. Neighbour is seen by a probe in another sandbox on it.
	Reported, Neighbour Marks
}

// Marks asks the probe for its marks.
func (s *Sandbox) Marks(ctx context.Context) (Marks, error) {
	marks := Marks{Release: s.Hello.KernelRelease, Namespaces: map[controls.Namespace]uint64{}}
	var asked questions
	asked.add(probe.Step{Op: probe.Text, Path: "/proc/sys/kernel/random/boot_id"}, func(r probe.Result) { marks.BootID = strings.TrimSpace(r.Text) })
	for _, kind := range namespaceKinds() {
		asked.add(probe.Step{Op: probe.Stat, Path: "/proc/self/ns/" + string(kind)}, func(r probe.Result) {
			if len(r.Files) == 1 {
				marks.Namespaces[kind] = r.Files[0].Inode
			}
		})
	}
	err := asked.put(ctx, s)
	return marks, err
}

// ControlsOnNode describes a sandbox on a node from inside. Declared must be set.
func (s *Sandbox) ControlsOnNode(ctx context.Context, node Node) (*controls.Controls, error) {
	marks, err := s.Marks(ctx)
	if err != nil {
		return nil, err
	}
	own, err := s.viewFromInside(ctx, "uid_map", "gid_map", "attr/apparmor/current", "attr/current", "net/ipv6_route")
	if err != nil {
		return nil, err
	}
	c := s.greeting()
	c.Kernel, c.Declared = kernelOnNode(marks, s.Hello.KernelVersion, node, s.Declared), s.Declared
	s.describeFromInside(c, own)
	if c.KernelKind() == controls.HostKernel {
		c.Namespaces = namespacesOnNode(marks, node.Neighbour, s.Declared.Namespaces)
		describeOnNodesKernel(c, own)
	}
	if !s.Unconfined {
		c.Limits = s.limitsFromInside(ctx, c)
	}
	c.Mounts, c.Network = s.mounts(c.Kernel, own), s.network(c, own, 0)
	return c, s.askTheRest(ctx, c)
}

// gVisorsVersion is the build that gVisor gives for its kernel, whatever its own.
const gVisorsVersion = "#1 SMP Sun Jan 10 15:06:54 PST 2016"

// kernelOnNode goes by the boot id, which each kernel draws anew as it starts. A declared runtime only
// names a kernel that is seen to be another than the node's.
func kernelOnNode(own Marks, version string, node Node, declared *controls.Controls) *controls.Kernel {
	kernel := &controls.Kernel{Origin: inside, Kind: controls.Elsewhere, Release: own.Release}
	reported := node.Reported
	// Some machines that are containers show their kubelet a boot id of their own.
	isReportTrue := reported.BootID != "" && reported.BootID == node.Neighbour.BootID
	switch {
	case own.BootID != "" && (own.BootID == reported.BootID || own.BootID == node.Neighbour.BootID):
		kernel.Kind = controls.HostKernel
	case version == gVisorsVersion:
		kernel.Kind, kernel.Name = controls.UserSpaceKernel, "gVisor"
	case own.BootID != "" && reported.BootID != "" && (own.Release != reported.Release || isReportTrue && declared.HasOwnKernel()):
		// Another release alone may be another user-space kernel, which is the weaker reading.
		kernel.Kind, kernel.Name = controls.UserSpaceKernel, "a kernel other than the node's"
		if declared.HasOwnKernel() {
			kernel.Kind, kernel.Name = declared.Kernel.Kind, declared.Kernel.Name
		}
	}
	return kernel
}

// namespacesOnNode takes for the node's what a stranger on it has too, and what is declared to be.
func namespacesOnNode(own, neighbour Marks, declared *controls.Namespaces) *controls.Namespaces {
	if declared == nil || own.BootID != neighbour.BootID {
		return nil
	}
	n := &controls.Namespaces{Origin: inside}
	for _, kind := range namespaceKinds() {
		switch ours, theirs := own.Namespaces[kind], neighbour.Namespaces[kind]; {
		case ours == 0 || theirs == 0:
			return nil
		case ours == theirs || ours == firstNamespace(kind) || slices.Contains(declared.Shared, kind):
			n.Shared = append(n.Shared, kind)
		default:
			n.Private = append(n.Private, kind)
		}
	}
	return n
}

// firstNamespace returns the fixed number of the namespace that a kernel starts with, or 0 if it has none.
func firstNamespace(kind controls.Namespace) uint64 {
	return map[controls.Namespace]uint64{
		controls.IPCNamespace: 0xEFFFFFFF, controls.UTSNamespace: 0xEFFFFFFE, controls.UserNamespace: 0xEFFFFFFD,
		controls.PIDNamespace: 0xEFFFFFFC, controls.CgroupNamespace: 0xEFFFFFFB,
	}[kind]
}

// describeOnNodesKernel adds what a process's own files under /proc say, which another kernel may only imitate.
func describeOnNodesKernel(c *controls.Controls, own view) {
	read := func(name string) string {
		text, _ := own.read(name)
		return strings.Trim(text, "\x00\n")
	}
	if status := process.Status(read("status")); c.Capabilities != nil {
		c.Capabilities.Ambient, c.Capabilities.Bounding = capabilities(status.Mask("CapAmb")), capabilities(status.Mask("CapBnd"))
	}
	id, users := c.Identity, process.ParseIDMap(read("uid_map"))
	id.HostUID, id.HostGID = users.Outside(id.UID), process.ParseIDMap(read("gid_map")).Outside(id.GID)
	if c.Namespaces.IsPrivate(controls.UserNamespace) {
		id.UIDMap = users
	}
	// Whether SELinux enforces a context cannot be seen from inside, so it is not credited.
	c.Modules = &controls.Modules{Origin: inside}
	if label := cmp.Or(read("attr/apparmor/current"), read("attr/current")); strings.HasSuffix(label, ")") {
		c.Modules.AppArmor = label
	}
}
