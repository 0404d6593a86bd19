package check

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// A runtime class is only a name for a handler, and a handler only a name in each node's settings.

// promisedKernel returns the kernel that a pod's runtime class, or its handler, is named after.
func promisedKernel(s Setting) (kind controls.KernelKind, restriction string) {
	o := specOf(s).Orchestration
	if o == nil {
		return "", ""
	}
	names := strings.ToLower(o.RuntimeClass + " " + o.Handler)
	switch restriction = "RuntimeClass " + o.RuntimeClass; {
	case strings.Contains(names, "kata"):
		return controls.GuestKernel, restriction + " (a VM)"
	case strings.Contains(names, "gvisor") || strings.Contains(names, "runsc"):
		return controls.UserSpaceKernel, restriction + " (gVisor)"
	}
	return "", ""
}

// auditRuntimeClass reports whether the pod has a class that promises a kernel.
func auditRuntimeClass(a *audit, s Setting) bool {
	promised, restriction := promisedKernel(s)
	a.unapplied[restriction] = EmptyRuntimeClass
	switch kind := s.Sandbox.KernelKind(); {
	case promised == "":
		return false
	case kind == "" || kind == controls.Elsewhere:
		a.unseen = append(a.unseen, restriction)
	case kind == controls.HostKernel:
		a.note(restriction, false, record.LayerOrchestration, "it runs on its node's kernel")
	default:
		a.note(restriction, kind == promised || kind == controls.GuestKernel, record.LayerOrchestration, "it runs on "+s.Sandbox.Kernel.Name)
	}
	return true
}

// misnamedClass is the one difference that a manifest shows by itself.
func misnamedClass(s Setting) Finding {
	promised, restriction := promisedKernel(s)
	o := specOf(s).Orchestration
	if promised == "" || !slices.Contains([]string{"runc", "crun", "youki"}, o.Handler) {
		return Finding{}
	}
	finding := exposed("it declares %s, but that class has the handler %s, which shares the node's kernel", restriction, o.Handler).at(o.Origin)
	return finding.aboutUnapplied(restriction, EmptyRuntimeClass)
}
