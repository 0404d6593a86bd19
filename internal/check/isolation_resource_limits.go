package check

import (
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A workload with no bounds can starve the host, and its monitor with it.
var isolationResourceLimits = Check{
	ID: "isolation.resource-limits", Area: record.Isolation, Boundary: record.ToHost, Threats: hostEscape,
	Required:  func(r threatmodel.Requirements) bool { return r.ResourceLimits },
	Hardening: true,
	Claim:     "memory, processes and CPU are limited",
	How:       "Reads the real cgroups (v1 or v2) and the hard rlimits of the process, or of its runtime. A limit that the unconfined probe has too does not count. Nothing is exhausted.",
	Holes:     []string{"no memory limit", "no process limit", "no CPU limit"},
	Reads:     []controls.Section{controls.LimitsSection},
	Needs:     []Need{hostInView, unconfinedKnown},
	Inspect: func(s Setting) Finding {
		own := s.Sandbox.Limits
		if s.Sandbox.Runtime != nil {
			own = s.Sandbox.Runtime.Limits
		}
		if own == nil || s.Unconfined.Limits == nil {
			if s.Platform.ManagedHost {
				return unread("the pod's cgroups could not be read from inside it", "")
			}
			return unread("the process's cgroups could not be read", "run sandcheck where /sys/fs/cgroup is mounted")
		}
		var found, missing []string
		for _, resource := range []controls.Resource{controls.Memory, controls.Processes, controls.CPU} {
			i := slices.IndexFunc(own.List, func(l controls.Limit) bool {
				return l.Resource == resource && !slices.Contains(s.Unconfined.Limits.List, l)
			})
			switch {
			case i >= 0:
				found = append(found, fmt.Sprintf("%s %d", own.List[i].Setting, own.List[i].Value))
			case s.Sandbox.KernelKind() == controls.GuestKernel:
				found = append(found, string(resource)+" by the size of the guest")
			default:
				missing = append(missing, string(resource))
			}
		}
		switch {
		case len(missing) == 0:
			return held("it is limited: %s", some(found))
		case s.Platform.HiddenProcessLimit && slices.Contains(missing, string(controls.Processes)):
			return limitsBesideProcesses(s, missing)
		case s.Host.InLab:
			finding := exposing("the sandbox puts no limit on", missing)
			finding.Notes = []string{"in the lab a wrapper cannot make cgroups; if yours does so where it can, use --in-place"}
			return finding
		}
		return exposing("the sandbox puts no limit on", missing).unlessGapIn(s, controls.LimitsSection)
	},
}

// limitsBesideProcesses minds that a process limit is the kubelet's to set, on a cgroup above the container's.
func limitsBesideProcesses(s Setting, missing []string) Finding {
	if missing = slices.DeleteFunc(missing, func(resource string) bool { return resource == string(controls.Processes) }); len(missing) > 0 {
		return exposing("the sandbox puts no limit on", missing).unlessGapIn(s, controls.LimitsSection)
	}
	return notTested("memory and CPU are limited, but a pod's processes are bounded by the kubelet's podPidsLimit, which cannot be seen", "review the kubelet's configuration")
}
