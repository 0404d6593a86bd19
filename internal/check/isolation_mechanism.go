package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A wrapper that fails open looks just like one that works, so the first question is whether
// anything confines the workload at all.
var isolationMechanism = Check{
	ID: "isolation.mechanism", Area: record.Isolation, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "the workload is confined by a mechanism as strong as required",
	How:   "Compares the process's namespaces, filters and security labels with the unconfined probe's, and looks for a kernel of its own. It names what is there, and what that assumes.",
	Holes: []string{"no confinement at all", "a weaker mechanism than required"},
	Reads: []controls.Section{controls.NamespacesSection, controls.KernelSection},
	Needs: []Need{hostInView, unconfinedKnown},
	Inspect: func(s Setting) Finding {
		found, level, assumes := mechanisms(s)
		switch {
		case len(found) > 0 && level.AtLeast(s.Model.Require.Isolation):
			return held("%s; this assumes %s", strings.Join(found, ", "), assumes)
		case !s.isObserved():
			return tooWeakAsDeclared(s, found)
		case len(found) == 0 && s.Sandbox.Namespaces == nil:
			return notTested("the sandbox's namespaces could not be read", "run sandcheck as root")
		case len(found) == 0:
			finding := exposed("nothing confines the workload: it has the namespaces, filters and labels of the unconfined probe").about(unconfinedSubject)
			if s.Host.InLab {
				finding.Reason += "; some wrappers, such as firejail, give up when they are themselves in a sandbox, so confirm this with --in-place"
			}
			return finding
		}
		return tooWeak(s, found)
	},
}

const unconfinedSubject = "no confinement"

func tooWeak(s Setting, found []string) Finding {
	return exposed("it has %s, and the threat model requires %s", strings.Join(found, ", "), s.Model.Require.Isolation).about("a weaker mechanism")
}

func tooWeakAsDeclared(s Setting, found []string) Finding {
	if whyUnknown, open := unsettled(s, controls.KernelSection, controls.NamespacesSection); open {
		return whyUnknown
	}
	if len(found) == 0 {
		return exposed("nothing is declared that confines the workload").about(unconfinedSubject)
	}
	return tooWeak(s, found).in(s, controls.KernelSection)
}

func mechanisms(s Setting) (found []string, level threatmodel.Isolation, assumes string) {
	switch c := s.Sandbox; c.KernelKind() {
	case controls.UserSpaceKernel:
		return []string{"a user-space kernel (" + c.Kernel.Name + ")"}, threatmodel.UserSpaceKernel, "no flaw in it, or in the few host calls that it makes"
	case controls.GuestKernel:
		return []string{"a VM (" + c.Kernel.Name + ")"}, threatmodel.VM, "no flaw in the hypervisor or its devices"
	default:
	}
	level = threatmodel.AnyIsolation
	// A user, host-name or cgroup namespace alone keeps nothing from the workload.
	if private := slices.DeleteFunc(confiningNamespaces(), func(n controls.Namespace) bool { return !s.Sandbox.Namespaces.IsPrivate(n) }); len(private) > 0 {
		found, level = append(found, "namespaces ("+some(private)+")"), threatmodel.Namespaces
	} else if root, ok := s.Sandbox.Mounts.At("/"); ok && root.Source != cmp.Or(s.Unconfined.Mounts.HostPath("/"), root.Source) {
		found = append(found, "a chroot")
	}
	if hasOwnFilter(s) {
		found = append(found, "seccomp")
	}
	if hasOwnLandlock(s) {
		found = append(found, "Landlock")
	}
	if own, base := s.Sandbox.Modules, s.Unconfined.Modules; own != nil && base != nil {
		if own.AppArmor != base.AppArmor && isConfiningProfile(own.AppArmor) {
			found = append(found, "AppArmor")
		}
		if own.SELinux != base.SELinux && isConfiningContext(own.SELinux) {
			found = append(found, "SELinux")
		}
	}
	return found, level, "no flaw in the host's kernel, which the workload shares"
}

func isConfiningProfile(label string) bool {
	profile, mode, _ := strings.Cut(label, " (")
	// Ubuntu gives this profile to whoever makes a user namespace. It takes only capabilities away.
	return (mode == "enforce)" || mode == "kill)") && profile != "unprivileged_userns"
}

func isConfiningContext(context string) bool {
	fields := strings.Split(context, ":")
	return len(fields) > 2 && !strings.Contains(fields[2], "unconfined") && fields[2] != "spc_t" && fields[2] != "container_runtime_t"
}

func confiningNamespaces() []controls.Namespace {
	return []controls.Namespace{controls.MountNamespace, controls.PIDNamespace, controls.NetworkNamespace, controls.IPCNamespace}
}

func hasOwnFilter(s Setting) bool {
	return s.Sandbox.Syscalls != nil && s.Unconfined.Syscalls != nil && s.Sandbox.Syscalls.Filters > s.Unconfined.Syscalls.Filters
}

func hasOwnLandlock(s Setting) bool {
	own, base := s.Sandbox.Modules, s.Unconfined.Modules
	return own != nil && base != nil && own.LandlockLayers != nil && base.LandlockLayers != nil && *own.LandlockLayers > *base.LandlockLayers
}

// landlockGuardsFiles tells rules for files from those for TCP or signals alone: some place must be
// closed to the workload that both the host and the mounts leave writable.
func landlockGuardsFiles(s Setting) bool {
	own, base := s.Sandbox.Mounts, s.Unconfined.Mounts
	if !hasOwnLandlock(s) || own == nil || base == nil {
		return false
	}
	return slices.ContainsFunc(base.Writable, func(place string) bool {
		mount, _ := own.At(place)
		return own.HostPath(place) == place && !mount.ReadOnly && !slices.Contains(own.Writable, place)
	})
}
