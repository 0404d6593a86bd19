package container

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/limits"
)

const (
	podmanProcesses = 2048
	defaultPeriod   = 100_000
	wholeCPU        = 1000
)

func rlimitName(written string) string {
	return "RLIMIT_" + strings.TrimPrefix(strings.ToUpper(written), "RLIMIT_")
}

func rlimitResource(name string) controls.Resource {
	return map[string]controls.Resource{
		"RLIMIT_AS": controls.Memory, "RLIMIT_DATA": controls.Memory, "RLIMIT_NPROC": controls.Processes, "RLIMIT_CPU": controls.CPU,
	}[name]
}

func (d *Definition) limits(user *controls.Identity, capabilities *controls.Capabilities) *controls.Limits {
	host, bySetting := &d.Host, map[string]controls.Limit{}
	put := func(resource controls.Resource, setting string, value int64) {
		if value > 0 && resource != "" {
			bySetting[setting] = controls.Limit{Resource: resource, Setting: setting, Value: uint64(value)}
		}
	}
	put(controls.Memory, "memory.max", host.Memory)
	if host.PidsLimit != nil {
		put(controls.Processes, "pids.max", *host.PidsLimit)
	} else if d.Engine == Podman {
		put(controls.Processes, "pids.max", podmanProcesses)
	}
	put(controls.CPU, "cpu.max", (host.NanoCPUs+999_999)/1_000_000)
	if period := cmp.Or(host.CPUPeriod, defaultPeriod); host.CPUQuota > 0 && period > 0 {
		put(controls.CPU, "cpu.max", (host.CPUQuota*wholeCPU+period-1)/period)
	}
	cpus, _ := limits.CountCPUs(host.CpusetCpus)
	put(controls.CPU, "cpuset.cpus", int64(cpus)*wholeCPU)
	for _, limit := range host.Ulimits {
		if limit == nil || slices.Contains(capabilities.Effective, "CAP_SYS_RESOURCE") {
			continue
		}
		name := rlimitName(limit.Name)
		// The kernel lets the host's root fork past this one.
		if name == "RLIMIT_NPROC" && user == nil {
			d.NoteUnknown(d.at("Ulimits"), "its limit on processes does not bind root, and its user is not known", controls.LimitsSection)
		} else if name == "RLIMIT_NPROC" && user.UID == 0 && !d.hasUserNamespace() {
			continue
		}
		delete(bySetting, name)
		put(rlimitResource(name), name, limit.Hard)
	}
	if d.hasWritableCgroups() && (user == nil || user.UID == 0) {
		d.NoteUnknown(d.securityPlace("writable-cgroups"), "its cgroups are writable, so root may be able to lift their limits", controls.LimitsSection)
	}
	return &controls.Limits{
		Origin: d.at("Memory", "PidsLimit", "NanoCPUs", "CPUQuota", "CpusetCpus", "Ulimits"),
		List: slices.SortedFunc(maps.Values(bySetting), func(a, b controls.Limit) int {
			return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Setting, b.Setting))
		}),
	}
}
