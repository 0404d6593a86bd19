package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// A namespace that is shared with the host shows the workload all that the host has of that kind.
var isolationNamespaces = Check{
	ID: "isolation.namespaces", Area: record.Isolation, Boundary: record.ToHost, Threats: hostEscape,
	Claim:   "the host's mounts, processes, network and IPC are kept apart",
	How:     "Compares the process's namespaces with its host's. Landlock, a filter on the calls concerned, or a kernel of its own may stand in for one.",
	Holes:   []string{"a shared PID namespace", "a shared mount namespace", "a shared IPC namespace", "a shared network namespace"},
	Reads:   []controls.Section{controls.NamespacesSection},
	Needs:   []Need{hostInView, unconfinedKnown},
	Inspect: func(s Setting) Finding { return together(sharedWithHost(s), sidecars(s)) },
}

// sidecars may have rights and mounts that the workload lacks, and act for it.
func sidecars(s Setting) Finding {
	pod := s.Sandbox.Declared.Orchestrated()
	if pod == nil {
		return Finding{}
	}
	return untried("it shares its network with other containers of its pod, which this run does not judge", "check each with --pod NAMESPACE/POD/CONTAINER", pod.Orchestration.Sidecars)
}

func sharedWithHost(s Setting) Finding {
	if s.Sandbox.HasOwnKernel() {
		return held("the workload has a kernel of its own (%s)", s.Sandbox.Kernel.Name)
	}
	if s.Sandbox.Namespaces == nil {
		return unread("the sandbox's namespaces could not be read", "run sandcheck as root")
	}
	standsIn := map[controls.Namespace]bool{
		controls.MountNamespace:   landlockGuardsFiles(s),
		controls.PIDNamespace:     (hasOwnLandlock(s) || hasOwnFilter(s)) && closedBySandbox(s, controls.CallSignalParent),
		controls.NetworkNamespace: hasOwnFilter(s) && closedBySandbox(s, controls.CallInetSocket),
		controls.IPCNamespace:     closedBySandbox(s, controls.CallSharedMemory),
	}
	var shared, replaced []string
	for _, kind := range confiningNamespaces() {
		if private := s.Sandbox.Namespaces.IsPrivate(kind); !private && standsIn[kind] {
			replaced = append(replaced, string(kind))
		} else if !private {
			shared = append(shared, string(kind))
		}
	}
	if !s.isObserved() && len(shared) > 0 {
		return sharedAsDeclared(s, shared)
	}
	if len(shared) > 0 {
		return exposing("it shares namespaces with the host", shared)
	}
	if len(replaced) > 0 {
		return held("each namespace is its own, or Landlock or a filter stands in for it (%s)", some(replaced))
	}
	return held("it has its own mount, PID, network and IPC namespaces")
}

// sharedAsDeclared exposes only what is declared to be shared, and has nothing that may stand in for it.
func sharedAsDeclared(s Setting, notPrivate []string) Finding {
	shared := slices.DeleteFunc(slices.Clone(notPrivate), func(name string) bool {
		kind := controls.Namespace(name)
		hasStandIn := kind == controls.NetworkNamespace && s.Sandbox.Network.NoDirectRoute() || kind == controls.MountNamespace && hasOwnLandlock(s)
		return !declaresShared(s, kind) || hasStandIn
	})
	if len(shared) == 0 {
		return takesARun(s, "not every namespace is declared to be its own (%s)", some(notPrivate))
	}
	return exposing("it shares namespaces with the host", shared)
}

// closedBySandbox reports whether a call that is open unconfined is not open in the sandbox.
func closedBySandbox(s Setting, name string) bool {
	own, tried := s.Sandbox.Syscalls.Call(name)
	base, _ := s.Unconfined.Syscalls.Call(name)
	return tried && !own.Open && base.Open
}
